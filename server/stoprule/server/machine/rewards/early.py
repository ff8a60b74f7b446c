"""Rewards whose epochs have not folded. They steer, warn and are shown, and are never evidence.

The progress keeps a few sums for each arm, so neither a call nor a look at them reads any other pull.
"""

from dataclasses import dataclass

import numpy as np

from stoprule.policies.checks import broken_arms
from stoprule.policies.core.arrays import Floats
from stoprule.policies.estimation.maturity import bands_of
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.pull_records import PullRecords
from stoprule.server.machine.rewards.records import Early


@dataclass(frozen=True)
class EarlyRewards:
    context: Context
    planner: Planner

    def note(self, pulls: PullRecords, before: Floats, now: int) -> None:
        """These pending pulls have just had main rewards. `before` is what each had until then, or NaN."""
        context, settings, baseline = self.context, self.context.settings, self.context.baseline
        if baseline is None or not (early := context.progress.rewards.early):
            return
        low, high = settings.reward.low, settings.reward.high
        new, first = pulls["reward"].clip(low, high), np.isnan(before)
        old = np.where(first, baseline, before.clip(low, high))
        bands, changed = bands_of((now - pulls["issued"]) / context.timetable.patience), new != old
        columns = (column[changed].tolist() for column in (pulls["arm"], bands, old - baseline, new - baseline))
        early.count_events(zip(*columns, strict=True))
        if settings.period or context.identity.policy_class.follows_weights:
            quiet = low if settings.rules[None].counts_worst else baseline
            self._bet(early, pulls, first * settings.goal.sign * (new - quiet))

    def _bet(self, early: Early, pulls: PullRecords, merits: Floats) -> None:
        """A pull's first event is good or bad as its merit is above or below 0."""
        if not (events := int(np.count_nonzero(merits))):
            return
        gained = np.zeros(arms := len(self.context.settings.arms))
        for number in set(pulls["epoch"][merits != 0].tolist()):
            own, plan = merits * (pulls["epoch"] == number), self.planner.plan_of(number)
            good, bad = (np.bincount(pulls["arm"], chosen, arms).astype(float) for chosen in (own > 0, own < 0))
            gained += broken_arms.gains(plan.shares, good, bad)
        wealth = broken_arms.settled(np.array(early.suspicion), gained, early.bets, events)
        early.note_suspicion(wealth.tolist(), events)
