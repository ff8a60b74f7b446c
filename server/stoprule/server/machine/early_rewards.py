"""Rewards whose epochs have not folded. They steer, warn and are shown, and are never evidence.

The progress keeps a few sums for each arm, so neither a call nor a look at them reads any other pull.
"""

from collections.abc import Iterator

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.names import quoted
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.monitoring import broken_arms
from stoprule.policies.monitoring.maturity import Arrivals, at_equal_age, bands_of, parts_passed
from stoprule.server.machine.pull_records import PullRecords
from stoprule.server.machine.state import Experiment


def note_events(experiment: Experiment, pulls: PullRecords, before: Floats, now: int) -> None:
    """These pending pulls have just had main rewards. `before` is what each had until then, or NaN."""
    baseline, reward = experiment.baseline, experiment.settings.reward
    if baseline is None or not experiment.progress.early:
        return
    new, first = pulls["reward"].clip(reward.low, reward.high), np.isnan(before)
    old = np.where(first, baseline, before.clip(reward.low, reward.high))
    bands = bands_of((now - pulls["issued"]) / experiment.timetable.patience)
    changed = new != old
    columns = (column[changed].tolist() for column in (pulls["arm"], bands, old - baseline, new - baseline))
    experiment.progress.early.count_events(zip(*columns, strict=True))
    if experiment.settings.period or experiment.policy.follows_weights:
        quiet = reward.low if experiment.settings.tracks[None].counts_worst else baseline
        _bet(experiment, pulls, first * experiment.settings.goal.sign * (new - quiet))


def _bet(experiment: Experiment, pulls: PullRecords, merits: Floats) -> None:
    """A pull's first event is good or bad as its merit is above or below 0."""
    progress, arms = experiment.progress, len(experiment.settings.arms)
    if not (early := progress.early) or not (events := int(np.count_nonzero(merits))):
        return
    gained = np.zeros(arms)
    for number in set(pulls["epoch"][merits != 0].tolist()):
        own = merits * (pulls["epoch"] == number)
        good, bad = (np.bincount(pulls["arm"], chosen, arms).astype(float) for chosen in (own > 0, own < 0))
        gained += broken_arms.gains(experiment.plan_of(progress.epoch(number)).shares, good, bad)
    wealth = broken_arms.settled(np.array(early.suspicion), gained, early.bets, events)
    early.note_suspicion(wealth.tolist(), events)


def early_tally(experiment: Experiment, *, wary: bool = True) -> Tally | None:
    """What the open epochs show as of the latest activity, with the arms at equal age."""
    progress, baseline, identity = experiment.progress, experiment.baseline, experiment.identity
    epochs = [epoch for epoch in progress.open if epoch.first_id]
    if baseline is None or not (early := progress.early) or not epochs:
        return None
    issued = np.array([[identity.paced_time(pull) for pull in (epoch.first_id, epoch.last_id)] for epoch in epochs])
    oldest, youngest = (progress.last_activity - issued.T) / experiment.timetable.patience
    expected = np.array([experiment.plan_of(epoch).shares * epoch.drawn for epoch in epochs])
    # The shares tell when each arm's pulls came, and the count how many there really were.
    expected *= np.maximum(early.pulls, 0) / np.maximum(expected.sum(axis=0), 1e-9)
    expected[:, progress.steering.withdrawn] = 0
    columns = (np.array(column, dtype=float) for column in (early.folded, early.events, early.sums, early.squares))
    arrivals = Arrivals(expected.T @ parts_passed(oldest, youngest), *columns)
    return at_equal_age(arrivals, baseline, experiment.settings.reward, wary=wary)


def broken_arm_warnings(experiment: Experiment) -> Iterator[WarningDetail]:
    if not (early := experiment.progress.early) or experiment.baseline is None:
        return
    arms, retired = experiment.settings.arms, experiment.progress.steering.retired
    limit = broken_arms.threshold(len(arms))
    if found := [quoted(arms[arm]) for arm, own in enumerate(early.suspicion) if own >= limit and arm not in retired]:
        how = "over twice" if experiment.settings.goal.minimize else "less than half"
        yield WarningDetail(
            "arm_looks_broken",
            Severity.WARNING,
            f"Looks broken so far: {', '.join(found[:10])}{' and more' * (len(found) > 10)}. At equal age, rewards"
            f" come {how} as often as for the other arms. Chance alone ever raises"
            f" this in at most {broken_arms.FALSE_ALARMS:.0%} of experiments.",
            "Check the arm, and retire it if it is broken. If its rewards only come later, the warning will end.",
        )
