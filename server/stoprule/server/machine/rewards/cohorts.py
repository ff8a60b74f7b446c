"""Taking the sums of a cohort that was randomised elsewhere. It becomes an epoch of its own."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch, Plan, Tally
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import MAX_NAME
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.design.sums import CovariateSums, Sums, centred
from stoprule.policies.summaries import with_covariate_sums, with_ratio_sums, within_segments
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.periods import Timekeeper
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.events import Issued, Reported
from stoprule.server.machine.health.records import FirstValue
from stoprule.server.machine.rewards.segment_cohorts import SegmentCohorts
from stoprule.wire.types.failures import ConflictError, FailedPreconditionError
from stoprule.wire.types.replies import Fate
from stoprule.wire.types.settings import Settings


class Cohort(NamedTuple):
    name: str
    weights: Mapping[str, float]
    sums: Mapping[str, Sums]
    time: int | None
    """When it began."""
    metrics: Mapping[str, Mapping[str, Sums]]
    covariates: Mapping[str, CovariateSums]
    segments: Mapping[str, str]

    def digest(self, *, dated: bool) -> bytes:
        further = [(name, _listed(own)) for name, own in sorted(self.metrics.items())]
        known_before = [(arm, own[:5], own.products) for arm, own in sorted(self.covariates.items())]
        content = (
            _listed(self.sums),
            sorted(self.weights.items()),
            *further,
            *known_before,
            *sorted(self.segments.items()),
        )
        return hashlib.blake2b(repr((content, self.time) if dated else content).encode(), digest_size=8).digest()


@dataclass(frozen=True)
class Cohorts:
    context: Context
    planner: Planner
    timekeeper: Timekeeper
    dates: SegmentCohorts

    def take(self, cohort: Cohort, now: int) -> Fate:
        context, progress, stored = self.context, self.context.progress, self.context.ledger.epochs
        check_text("cohort", cohort.name, longest=MAX_NAME)
        context.identity.check_steerable("cohort")
        if layer := context.settings.layer:
            raise FailedPreconditionError(
                f"cohort: it names no units, so the layer {layer.name!r} cannot keep them apart"
            )
        epoch = _epoch(context.settings, cohort, progress.steering.retired)
        code = context.settings.segmentation.code(cohort.segments)
        if context.settings.segments and not progress.steering.rollout:
            epoch = within_segments(context.settings, epoch, code)
        units, dated = int(epoch.tally.count.sum()), bool(context.identity.settings.period)
        digest = cohort.digest(dated=dated)
        if known := stored.cohort(cohort.name):
            if known != digest:
                other = "other numbers or another time" if dated else "other numbers"
                raise ConflictError(f"cohort: {cohort.name!r} was already reported with {other}, which stand")
            return Fate.DUPLICATE
        if not context.is_enrolling(now):
            stored.add_cohort(cohort.name, digest)
            progress.rewards.count(late=units)
            context.announce(Reported({Fate.LATE: units}))
            return Fate.LATE
        self.dates.before(cohort.time, code, list(cohort.segments), epoch.shares, units, now)
        stored.add_cohort(cohort.name, digest)
        self.timekeeper.keep_time(now)
        stored.save_cohort(self.planner.open(Plan(epoch.shares, units), cohort=True).number, epoch)
        progress.pulls.add_cohort(units)
        progress.activity.note_pulls(now, progress.pulls.issued)
        progress.rewards.count(observed=units)
        for name in cohort.metrics:
            progress.rewards.count_values(name, int(epoch.of(Track(name)).tally.count.sum()))
        for metric in context.settings.guarded_places if units else ():
            places = context.settings.segmentation.places_of(np.array([code]))
            silent = progress.faults.silent_places(context.settings, metric)
            progress.faults.note_first_in_segments(metric, silent & places, FirstValue(0, 0))
        self.dates.after(now)
        context.announce(Issued(units))
        context.announce(Reported({Fate.ACCEPTED: units}))
        return Fate.ACCEPTED


def _listed(sums: Mapping[str, Sums]) -> list[tuple[object, ...]]:
    return [(arm, *given) for arm, given in sorted(sums.items()) if given.count]


def _epoch(settings: Settings, cohort: Cohort, retired: list[int]) -> Epoch:
    shares, sums, metrics = settings.shares(cohort.weights, retired), cohort.sums, cohort.metrics
    for needed in settings.deciding[1:]:
        if needed not in metrics:
            why = "has a guardrail" if settings.rules[needed].guardrail else "is part of a Ratio"
            raise InvalidArgumentError("metrics", f"{needed!r} {why}, so every cohort needs its sums")
    for metric in metrics:
        settings.check_metric(metric, "metrics")
    epoch, given = Epoch.empty(shares), {None: sums} | dict(sorted(metrics.items()))
    fields = {name: "sums" if name is None else f"metrics[{name!r}]" for name in given}
    for name in sorted(given, key=lambda name: bool(settings.rules[name].reward.terms)):  # A ratio needs its terms.
        if (model := settings.rules[name].reward).terms:
            epoch = with_ratio_sums(settings, epoch, name, given[name], fields[name])
        else:
            tally = _tally(settings, model, shares, given[name], fields[name])
            epoch = epoch.with_sums(Track(name), tally, epoch.missing)
    if not (count := epoch.tally.count).any() and not settings.period:  # A period needs its days with no traffic too.
        raise InvalidArgumentError("sums", "hold no units")
    for (name, _), (own, *_) in epoch.tracks.items():
        if (rules := settings.rules[name]).guardrail and "discard" not in (rules.missing, settings.missing):
            for arm in np.flatnonzero(own.count != count):
                problem = f"must be {count[arm]:,}, as for the main reward; count the units with no event too"
                raise InvalidArgumentError(f"{fields[name]}[{settings.arms[arm]!r}].count", problem)
    return with_covariate_sums(settings, epoch, cohort.covariates) if cohort.covariates else epoch


def _tally(settings: Settings, model: RewardModel, shares: Floats, sums: Mapping[str, Sums], field: str) -> Tally:
    tally = Tally.empty(len(settings.arms))
    if unknown := sums.keys() - set(settings.named_arms):
        raise InvalidArgumentError(field, f"{min(unknown)!r} is not an arm")
    for arm, name in enumerate(settings.named_arms):
        if given := sums.get(name):
            tally.mean[arm], tally.squares[arm] = centred(model, *given, field=f"{field}[{name!r}]")
            tally.count[arm] = given.count
        elif shares[arm]:
            problem = f"arm {name!r} has a weight and no sums; give a count of 0 if it had none"
            raise InvalidArgumentError(field, problem)
        if tally.count[arm] and not shares[arm]:
            raise InvalidArgumentError("weights", f"arm {name!r} has units, so its weight cannot have been 0")
    return tally
