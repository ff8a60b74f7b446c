"""The series that are read from the store at each scrape, so that they go when their experiment does.

Every replica reports the same values. A query must combine them with `max`, never with `sum`.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stoprule.policies.core.readings import Standing
from stoprule.server.metrics.snapshot import Snapshot
from stoprule.server.runtime.writer import Writer
from stoprule.wire.types.scores import measured
from stoprule.wire.types.status import ArmStatus, State, Status

Labelled = tuple[tuple[str, ...], ArmStatus]

# Each is named for its field of `Status` or `ArmStatus`.
_COUNTERS = {
    "pulls": "Pulls issued.",
    "observations": "Pulls that have an accepted reward.",
    "expired": "Pulls that expired with no reward.",
    "late": "Rewards that came too late to count.",
}
_GAUGES = {
    "pending": "Pulls issued and not yet resolved.",
    "progress": "How far the evidence has come towards the nearest answer, from 0 to 1.",
    "pulls_left": "A rough estimate of the pulls still to be issued.",
    "sample_ratio_alarm": "1 if the arms' counts do not fit their weights.",
}
_ARM_GAUGES = {
    "share": "The arm's share of the traffic in the latest epoch.",
    "pending": "The arm's pulls that are not yet resolved.",
}
_ESTIMATES = {"mean": "the arm's mean", "lift": "the arm's lift over the control"}
_ENDS = {"value": ("", "The estimate"), "low": ("_low", "The lower bound"), "high": ("_high", "The upper bound")}

PER_EXPERIMENT = 3 + len(_COUNTERS) + len(_GAUGES)
PER_ARM = 1 + len(_ARM_GAUGES) + len(_ESTIMATES) * len(_ENDS)
PER_METRIC = 1 + len(_ESTIMATES) * len(_ENDS)
"""For each arm."""


async def scrape_store(writer: Writer, max_series: int) -> bytes:
    """The series of the experiments that the caller may see, as text."""
    snapshot = Snapshot(max_series, PER_EXPERIMENT, PER_ARM, PER_METRIC)
    await snapshot.read(writer)
    return await asyncio.to_thread(generate_latest, _Series(snapshot))


@dataclass(frozen=True)
class _Series(Collector):
    snapshot: Snapshot

    def collect(self) -> Iterator[Metric]:
        counts, statuses = self.snapshot.counts, list(self.snapshot.statuses.values())
        yield GaugeMetricFamily("stoprule_store_read", "1 if the store answered this scrape.", counts is not None)
        if counts is not None:
            yield from _totals(counts, statuses)
        yield from _experiments(statuses)
        yield _warnings(statuses)
        yield _outcomes(statuses)
        yield from _certified(statuses)
        yield from _arms(statuses)
        yield from _metrics(statuses)


def _totals(counts: Counter[State], statuses: list[Status]) -> Iterator[Metric]:
    stored = GaugeMetricFamily("stoprule_experiments", "Experiments in the store.", labels=["state"])
    left_out = GaugeMetricFamily("stoprule_experiments_left_out", "Experiments with no series.", labels=["state"])
    missing = counts - Counter(status.state for status in statuses)
    for state in State:
        stored.add_metric([state], counts[state])
        left_out.add_metric([state], missing[state])
    yield from (stored, left_out)
    arms = sum(len(status.settings.arms) for status in statuses if not status.arms)
    yield GaugeMetricFamily("stoprule_arms_left_out", "Arms with no series, in the experiments that have some.", arms)


def _experiments(statuses: list[Status]) -> Iterator[Metric]:
    labels = ["experiment", "state", "policy", "missing"]
    info = GaugeMetricFamily("stoprule_experiment_info", "Always 1. Its labels describe the experiment.", labels=labels)
    for status in statuses:
        missing = status.settings.missing
        treatment = "none" if missing is None else missing if isinstance(missing, str) else "number"
        info.add_metric([status.name, status.state, status.settings.policy, treatment], 1)
    yield info
    for kind, fields in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
        for field, meaning in fields.items():
            family = kind(f"stoprule_experiment_{field}", meaning, labels=["experiment"])
            for status in statuses:
                if (value := getattr(status, field)) is not None:
                    family.add_metric([status.name], value)
            yield family


def _outcomes(statuses: list[Status]) -> Metric:
    meaning, labels = "1 once the experiment has its result. Its labels say which.", ["experiment", "outcome", "arm"]
    family = GaugeMetricFamily("stoprule_experiment_outcome", meaning, labels=labels)
    for status in statuses:
        if result := status.result:
            family.add_metric([status.name, result.outcome, result.arm or ""], 1)
    return family


def _certified(statuses: list[Status]) -> Iterator[Metric]:
    counts = GaugeMetricFamily("stoprule_experiment_certified", "The arms certified so far.", labels=["experiment"])
    arms = GaugeMetricFamily("stoprule_arm_certified", "1 if the arm is certified.", labels=["experiment", "arm"])
    for status in statuses:
        counts.add_metric([status.name], len(certified := set(status.certified)))
        for arm in status.arms:
            arms.add_metric([status.name, arm.arm], arm.arm in certified)
    yield from (counts, arms)


def _arms(statuses: list[Status]) -> Iterator[Metric]:
    labels = ["experiment", "arm"]
    arms = [((status.name, arm.arm), arm) for status in statuses for arm in status.arms]
    for field, meaning in _ARM_GAUGES.items():
        family = GaugeMetricFamily(f"stoprule_arm_{field}", meaning, labels=labels)
        for names, arm in arms:
            family.add_metric(names, getattr(arm, field))
        yield family
    yield from _estimates("stoprule_arm", labels, arms)
    held_out = [((status.name, arm.arm), arm) for status in statuses if status.rollout for arm in status.rollout.arms]
    yield from _estimates("stoprule_rollout", labels, held_out, " since the rollout")


def _warnings(statuses: list[Status]) -> Metric:
    labels = ["experiment", "code", "severity"]
    family = GaugeMetricFamily("stoprule_experiment_warning", "1 for each warning that is in force.", labels=labels)
    for status in statuses:
        for code, severity in dict.fromkeys((each.code, each.severity) for each in status.warning_details):
            family.add_metric([status.name, code, severity], 1)
    return family


def _metrics(statuses: list[Status]) -> Iterator[Metric]:
    """A guardrail on the main reward has the empty name."""
    labels, arms = ["experiment", "metric", "arm"], list[Labelled]()
    meaning = "1 if the arm has passed the guardrail, -1 if it has failed, and 0 while that is open or in doubt."
    family = GaugeMetricFamily("stoprule_guardrail_standing", meaning, labels=labels)
    for status in statuses:
        for name, own in zip([*([""] if status.guardrail else []), *status.metrics], measured(status)[1:], strict=True):
            for arm in own.arms:
                arms.append((names := (status.name, name, arm.arm), arm))
                if standing := own.standing(arm):
                    family.add_metric(names, (standing == Standing.PASSED) - (standing == Standing.FAILED))
    yield family
    yield from _estimates("stoprule_metric", labels, arms, " on a further metric")


def _estimates(prefix: str, labels: list[str], arms: Sequence[Labelled], where: str = "") -> Iterator[Metric]:
    for field, subject in _ESTIMATES.items():
        for end, (suffix, what) in _ENDS.items():
            family = GaugeMetricFamily(f"{prefix}_{field}{suffix}", f"{what} of {subject}{where}.", labels=labels)
            for names, arm in arms:
                if (estimate := getattr(arm, field)) and (value := getattr(estimate, end)) is not None:
                    family.add_metric(names, value)
            yield family
