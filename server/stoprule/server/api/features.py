"""Keeping from a client the experiments that it would get wrong. Each caller declares the features that it knows."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum

from stoprule.server.machine.state import Experiment
from stoprule.wire.transport.channel import FEATURES_HEADER
from stoprule.wire.types.failures import FailedPreconditionError


class Use(IntEnum):
    """What a call does with an experiment. Each use needs all that the ones before it need."""

    REPORT = 0
    """It tells what has happened. No feature stands in its way: a refused reward would bias the answer."""
    READ = 1
    """It gets settings, arms or a result."""
    ASSIGN = 2
    """It leases weights, to assign units and check their rewards on the caller's side."""
    EXPORT = 3
    """It writes the record down, and would drop the fields that it does not know."""


@dataclass(frozen=True)
class Feature:
    name: str
    needed_to: Use
    applies: Callable[[Experiment], bool]
    """It runs in calls such as Next, so it must be quick."""


FEATURES: list[Feature] = [
    Feature("clip", Use.ASSIGN, lambda experiment: experiment.settings.reward.clip),
    Feature("period", Use.EXPORT, lambda experiment: bool(experiment.identity.settings.period)),
    Feature("on_mismatch", Use.EXPORT, lambda experiment: bool(experiment.settings.on_mismatch)),
    Feature(
        "metrics", Use.EXPORT, lambda experiment: bool(experiment.settings.metrics or experiment.settings.guardrail)
    ),
    Feature("covariates", Use.EXPORT, lambda experiment: bool(experiment.monitor.covariate_uses())),
    Feature("max_arms", Use.EXPORT, lambda experiment: bool(experiment.settings.max_arms)),
    Feature("ratio", Use.READ, lambda experiment: any(own.reward.terms for own in experiment.settings.tracks.values())),
    Feature("added_arms", Use.READ, lambda experiment: bool(experiment.progress.steering.added)),
    Feature("traffic", Use.ASSIGN, lambda experiment: min(experiment.traffic, experiment.settings.traffic) < 1),
    Feature("overrides", Use.ASSIGN, lambda experiment: bool(experiment.overrides)),
    Feature("retire_now", Use.ASSIGN, lambda experiment: bool(experiment.progress.steering.withdrawn)),
    Feature(
        "holdout", Use.ASSIGN, lambda experiment: bool(experiment.progress.rollout and experiment.progress.measuring)
    ),
]
"""Add a row here, its name to the SDK's `UNDERSTOOD`, and a line to docs/api.md, for what an earlier client gets wrong.

The first release's client raises on a new goal, reward model, outcome, guarantee, `combine` or `missing` rule, on
settings that its own checks refuse, and on an arm that the settings lack. Those are needed to READ. A change to which
units enter, which arm they get, or which rewards are valid is needed to ASSIGN. A field that a client can safely
overlook gets no row, since a row also shuts out generated stubs until they send the header.
"""

declared: ContextVar[frozenset[str]] = ContextVar("declared", default=frozenset())
"""The features that the caller being served knows. It is also set in the work that the call gives the writer."""


def undeclared(use: Use) -> list[Feature]:
    """The features that could stand in this caller's way."""
    return [feature for feature in FEATURES if feature.needed_to <= use and feature.name not in declared.get()]


def lacking(experiment: Experiment, use: Use) -> list[str]:
    return [feature.name for feature in undeclared(use) if feature.applies(experiment)]


def require(experiment: Experiment, use: Use) -> None:
    if names := ", ".join(lacking(experiment, use)):
        raise FailedPreconditionError(
            f"name: experiment {experiment.identity.name!r} uses {names}, which this client does not know; upgrade the"
            f" client, or, if your own code handles that, send the header `{FEATURES_HEADER}: {names}`"
        )
