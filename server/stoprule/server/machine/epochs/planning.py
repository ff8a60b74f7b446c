"""The plan that the next pulls follow, within the user's steering, and the plans of the epochs that are open."""

from dataclasses import replace

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Plan, Situation, Tally
from stoprule.policies.design.share_limits import Limits
from stoprule.policies.estimation.maturity import Arrivals, at_equal_age, parts_passed
from stoprule.server.machine.context import DRAWING, PLANNING, Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.ledger import OpenEpoch

LONGEST_EPOCH = 50_000
"""A fold reads all of an epoch's pulls, and other calls wait meanwhile."""
MOST_PENDING = 100_000_000


class Planner:
    def __init__(self, context: Context, evidence: Evidence) -> None:
        self._context, self._evidence = context, evidence
        self._plans: dict[int, Plan] = {}
        self._draws: dict[int, tuple[int, Ints]] = {}
        """For each stream of draws: the latest epoch's number, and its arms."""

    def open(self, plan: Plan, *, cohort: bool = False) -> OpenEpoch:
        epoch = self._context.progress.epochs.add(plan.length, cohort=cohort)
        self._plans[epoch.number] = plan
        self._context.ledger.epochs.add(epoch.number, plan)
        return epoch

    def plan_of(self, number: int) -> Plan:
        if number not in self._plans:
            self._plans[number] = self._context.ledger.epochs.plan(number)
        return self._plans[number]

    def draws(self, epoch: OpenEpoch, stream: int) -> Ints:
        """All the epoch's arms. They follow from the seed, so batches, single calls and restarts give the same."""
        plan = self.plan_of(epoch.number)
        if plan.order is not None:
            return plan.order
        if self._draws.get(stream, (None,))[0] != epoch.number:
            rng = self._context.rng(DRAWING, epoch.number, stream)
            self._draws[stream] = epoch.number, rng.choice(len(plan.shares), epoch.length, p=plan.shares)
        return self._draws[stream][1]

    @property
    def bytes_of_draws(self) -> int:
        return sum(drawn.nbytes for _, drawn in self._draws.values())

    def forget_folded(self, since: int) -> None:
        """Drop the plans of the epochs that have folded, from this number on."""
        for number in range(since, min(self._context.progress.epochs.folded, max(self._plans, default=0) + 1)):
            self._plans.pop(number, None)

    def forget_all(self) -> None:
        self._plans.clear()
        self._draws.clear()

    def next_plan(self) -> Plan | None:
        """It does not wait for the open epochs: it counts their pulls as pending."""
        context, progress, settings = self._context, self._context.progress, self._context.settings
        if progress.standing.blocked and progress.clock.calendar:
            return None  # The running period has a hole in it, so no later one can close.
        if progress.steering.rollout:
            return Plan(self.latest_shares, self.usual_length())
        policy, situation = self._evidence.policy, self.situation(context.rng(PLANNING, progress.epochs.opened))
        if progress.standing.answered:
            plan = self._plan_after_verdict(situation)
        else:
            early = None if policy.follows_weights else self.early_tally()
            plan = policy.plan(replace(situation, early=early))
        progress.standing.note_plan(found=plan is not None)
        if plan and (context.floors or context.caps):
            limits = Limits.of(settings.arms, context.floors, context.caps, context.idle_arms)
            if settings.period:  # One arm's floor must not push another below the share that its average needs.
                floors = np.maximum(limits.floors, np.minimum(settings.least_share * (plan.shares > 0), limits.caps))
                limits = (
                    replace(limits, floors=floors) if floors.sum() <= 1 or not settings.period_is_default else limits
                )
            return replace(plan, shares=limits.apply(plan.shares))
        return plan

    def check_blocked(self) -> None:
        """See whether retired arms have left the policy nothing to plan."""
        if not self.next_plan():
            self._context.progress.epochs.stop_filling(whole=False)

    def situation(self, rng: np.random.Generator) -> Situation:
        context, progress, settings = self._context, self._context.progress, self._context.settings
        retired = np.zeros(len(settings.arms), dtype=bool)
        retired[context.idle_arms] = True
        weights = settings.shares(context.weights, progress.steering.retired) if context.weights else None
        drawn = (self.plan_of(epoch.number).shares * epoch.drawn for epoch in progress.epochs.open)
        limit = min(LONGEST_EPOCH, context.budget_left or LONGEST_EPOCH)
        return Situation(rng, sum(drawn, np.zeros(len(retired))), limit, retired, weights)

    def usual_length(self) -> int:
        """For an epoch that the policy did not plan. However many periods have passed, each gets several."""
        progress, pulls = self._context.progress, self._context.progress.pulls.issued
        periods = calendar.ended + 1 if (calendar := progress.clock.calendar) else 1
        if progress.steering.rollout:
            pulls = int(self._evidence.learner.totals.count.sum()) + progress.pulls.pending
        return min(LONGEST_EPOCH, max(20, pulls // periods // 32))

    @property
    def latest_shares(self) -> Floats:
        progress, settings, stored = self._context.progress, self._context.settings, self._context.ledger.epochs
        shares = np.zeros(len(settings.arms))
        if rollout := progress.steering.rollout:
            shares[settings.shared_control or 0] = rollout.holdout
            shares[rollout.arm] = 1 - rollout.holdout
            return shares
        if progress.leases.version and (plan := stored.version(progress.leases.version)):
            return plan.shares
        if progress.epochs.open:
            return self.plan_of(progress.epochs.open[-1].number).shares
        return stored.summary(progress.epochs.folded - 1).shares if progress.epochs.folded else shares

    def early_tally(self, *, wary: bool = True) -> Tally | None:
        """What the open epochs show as of the latest activity, with the arms at equal age. It is never evidence."""
        context, progress = self._context, self._context.progress
        epochs = [epoch for epoch in progress.epochs.open if epoch.first_id]
        if context.baseline is None or not (early := progress.rewards.early) or not epochs:
            return None
        issued = context.identity.paced_time
        spans = np.array([[issued(epoch.first_id), issued(epoch.last_id)] for epoch in epochs])
        oldest, youngest = (progress.activity.latest - spans.T) / context.timetable.patience
        expected = np.array([self.plan_of(epoch.number).shares * epoch.drawn for epoch in epochs])
        # The shares tell when each arm's pulls came, and the count how many there really were.
        expected *= np.maximum(early.pulls, 0) / np.maximum(expected.sum(axis=0), 1e-9)
        expected[:, progress.steering.withdrawn] = 0
        columns = (np.array(own, dtype=float) for own in (early.folded, early.events, early.sums, early.squares))
        arrivals = Arrivals(expected.T @ parts_passed(oldest, youngest), *columns)
        return at_equal_age(arrivals, context.baseline, context.settings.reward, wary=wary)

    def _plan_after_verdict(self, situation: Situation) -> Plan | None:
        """The traffic goes on, for the minimum duration, to outweigh faults or to measure, and favours no arm."""
        shares = ~situation.retired * (1.0 if situation.weights is None else situation.weights)
        if not self._evidence.policy.follows_weights:
            doubted = withheld.arms if (withheld := self._context.progress.faults.withheld) else ()
            shares[[arm for arm in self._evidence.unsafe_arms() if arm not in doubted]] = 0
        certified = () if self._context.result else self._context.progress.standing.certified
        shares[[arm for arm in certified if arm != self._context.settings.shared_control]] = 0
        return Plan(shares / shares.sum(), min(situation.limit, self.usual_length())) if shares.any() else None
