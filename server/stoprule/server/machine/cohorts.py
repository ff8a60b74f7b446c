"""Taking the sums of a cohort that was randomised elsewhere. It becomes an epoch of its own."""

import hashlib
from collections import Counter
from collections.abc import Mapping

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.details import NO_DETAIL
from stoprule.policies.core.epochs import Epoch, Plan, Tally
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.design.sums import CovariateSums, Sums, centred
from stoprule.policies.summaries import with_covariate_sums, with_ratio_sums
from stoprule.server.machine.cohort_dates import begin_cohort, check_place, end_cohort
from stoprule.server.machine.controls import check_steerable
from stoprule.server.machine.events import Issued, Reported
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.periods import keep_time, start_clock
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import ConflictError
from stoprule.wire.types.replies import Fate
from stoprule.wire.types.settings import Settings


def report_cohort(
    experiment: Experiment,
    cohort: str,
    weights: Mapping[str, float],
    sums: Mapping[str, Sums],
    now: int,
    time: int | None = None,
    metrics: Mapping[str, Mapping[str, Sums]] | None = None,
    covariates: Mapping[str, CovariateSums] | None = None,
) -> Fate:
    """`time` is when the cohort began. Only a period needs it."""
    check_text("cohort", cohort, longest=MAX_NAME)
    check_steerable(experiment, "cohort")
    epoch = _epoch(experiment, weights, sums, metrics or {})
    if covariates:
        epoch = with_covariate_sums(experiment.settings, epoch, covariates)
    progress, units = experiment.progress, int(epoch.tally.count.sum())
    further = [(name, _listed(own)) for name, own in sorted((metrics or {}).items())]
    known_before = [(arm, own[:5], own.products) for arm, own in sorted((covariates or {}).items())]
    content = _listed(sums), sorted(weights.items()), *further, *known_before
    period, dated = experiment.timetable.period, experiment.identity.settings.period
    digest = hashlib.blake2b(repr((content, time) if dated else content).encode(), digest_size=8).digest()
    if known := experiment.ledger.epochs.cohort(cohort):
        if known != digest:
            other = "other numbers or another time" if dated else "other numbers"
            raise ConflictError(f"cohort: {cohort!r} was already reported with {other}, which stand")
        return Fate.DUPLICATE
    if period and experiment.is_enrolling(now):
        check_place(experiment, time, epoch.shares, now)
    experiment.ledger.epochs.add_cohort(cohort, digest)
    if not experiment.is_enrolling(now):
        progress.count_rewards(late=units)
        experiment.announce(Reported(Counter({Fate.LATE: units})))
        return Fate.LATE
    if period and time is not None:
        begin_cohort(experiment, time)
    elif not progress.pulls:  # Cohorts trail their traffic, so the minimum duration starts when the first arrives.
        start_clock(experiment, now)
    keep_time(experiment, now)
    queued = experiment.add_epoch(Plan(epoch.shares, units))
    progress.fill_with_cohort(queued, now)
    for name, (tally, _) in epoch.metrics.items():
        progress.count_values(name, int(tally.count.sum()))
    experiment.ledger.epochs.save_cohort(queued.number, epoch)
    end_cohort(experiment)
    experiment.announce(Issued(units))
    experiment.announce(Reported(Counter({Fate.ACCEPTED: units})))
    advance(experiment, now)
    return Fate.ACCEPTED


def _listed(sums: Mapping[str, Sums]) -> list[tuple[object, ...]]:
    return [(arm, *given) for arm, given in sorted(sums.items()) if given.count]


def _epoch(
    experiment: Experiment,
    weights: Mapping[str, float],
    sums: Mapping[str, Sums],
    metrics: Mapping[str, Mapping[str, Sums]],
) -> Epoch:
    settings = experiment.settings
    shares = settings.shares(weights, experiment.progress.steering.retired)
    for needed in settings.deciding[1:]:
        if needed not in metrics:
            why = "has a guardrail" if settings.tracks[needed].guardrail else "is part of a Ratio"
            raise InvalidArgumentError("metrics", f"{needed!r} {why}, so every cohort needs its sums")
    for metric in metrics:
        settings.check_metric(metric, "metrics")
    epoch, given = Epoch.empty(shares), {None: sums} | dict(sorted(metrics.items()))
    fields = {name: "sums" if name is None else f"metrics[{name!r}]" for name in given}
    for name in sorted(given, key=lambda name: bool(settings.tracks[name].reward.terms)):  # A ratio needs its terms.
        if (model := settings.tracks[name].reward).terms:
            epoch = with_ratio_sums(settings, epoch, name, given[name], fields[name])
        else:
            tally = _tally(settings, model, shares, given[name], fields[name])
            epoch = epoch.with_metric(name, tally, epoch.missing, NO_DETAIL)
    if not (count := epoch.tally.count).any() and not settings.period:  # A period needs its days with no traffic too.
        raise InvalidArgumentError("sums", "hold no units")
    for name, (own, _) in epoch.metrics.items():
        if (track := settings.tracks[name]).guardrail and "discard" not in (track.missing, settings.missing):
            for arm in np.flatnonzero(own.count != count):
                problem = f"must be {count[arm]:,}, as for the main reward; count the units with no event too"
                raise InvalidArgumentError(f"{fields[name]}[{settings.arms[arm]!r}].count", problem)
    return epoch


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
