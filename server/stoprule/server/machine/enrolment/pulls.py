"""Handing out pulls whose arms the server draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from stoprule.policies.core.errors import InvalidArgumentError, check_integer
from stoprule.server.machine.context import ENTERING, Context
from stoprule.server.machine.enrolment.records import SERVER_DRAWN
from stoprule.server.machine.enrolment.register import RETRY_AFTER, Register
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.epochs.periods import Timekeeper
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.inputs import check_columns, check_units
from stoprule.server.machine.pull_records import Given, PullState, locate
from stoprule.wire.types.failures import FailedPreconditionError
from stoprule.wire.types.replies import MAX_BATCH, Batch, Wait, WaitReason

_EXCLUDED = Wait(WaitReason.EXCLUDED, "Only a share of the traffic enters this experiment.", RETRY_AFTER)
_OVERRIDDEN = Wait(WaitReason.OVERRIDDEN, "The unit has an override.", RETRY_AFTER)
Drawn = tuple[Batch, Wait | None]
"""The pulls, and why they are too few if every pull that could enter was issued."""


@dataclass(frozen=True)
class Issuer:
    context: Context
    planner: Planner
    timekeeper: Timekeeper
    register: Register
    audience: Audience

    def anonymous(self, count: int, now: int, given: Given) -> Drawn:
        """These pulls have no unit to hash, so each enters the traffic by chance."""
        if layer := self.context.settings.layer:
            raise InvalidArgumentError(
                "unit", f"is required, as the layer {layer.name!r} keeps experiments apart by it"
            )
        check_integer("count", count, at_least=1, at_most=MAX_BATCH)
        check_columns("pulls", range(count), covariates=given.get("covariate"))
        if (traffic := self.context.traffic) < 1:
            count = int(self.context.rng(ENTERING, now, self.context.progress.pulls.issued).binomial(count, traffic))
        ids, names = self._issue(count, now, given, stream=0)
        return Batch(ids, names), _EXCLUDED if len(ids) == count else None

    def for_units(self, units: Sequence[str], now: int, given: Given) -> Drawn:
        """Each unit's one pull. An enrolled unit keeps its arm until the result, even when no new pull is issued."""
        check_columns("units", units, covariates=given.get("covariate"))
        check_units("units", units)
        if not (overrides := self.audience.overridden_arms(units)):
            return self._for_counted(units, now, given)
        counted = [unit not in overrides for unit in units]
        given = {name: column[counted] for name, column in given.items()}
        batch, targeted = self._for_counted(list(compress(units, counted)), now, given)
        return replace(batch, overrides=overrides), targeted if len(batch) < sum(counted) else _OVERRIDDEN

    def reply(self, drawn: Drawn, wanted: int, now: int) -> Batch:
        """The batch with the result, if there is one by now, and with what to serve and why if it is short."""
        context, (batch, targeted) = self.context, drawn
        if len(batch) == wanted:
            return replace(batch, result=context.result) if context.result else batch
        wait = targeted if targeted and not context.is_closed else self.register.reason_to_wait(now)
        return replace(batch, fallback_arm=context.fallback_arm, wait=wait, result=context.result)

    def _for_counted(self, units: Sequence[str], now: int, given: Given) -> Drawn:
        context, roots = self.context, self.audience.roots(units)
        known = {} if context.is_closed else self._enrolled(roots)
        strangers, excluded = [root for root in dict.fromkeys(roots) if root not in known], 0
        if context.traffic < 1 or context.settings.layer:
            inside = self.audience.may_enter(strangers).tolist()
            strangers, excluded = list(compress(strangers, inside)), inside.count(False)
        if last := context.last_abandoned:  # Those from before a rollout get its arm, uncounted.
            known = {unit: pull for unit, pull in known.items() if pull[0] > last}
        if given and len(strangers) < len(units):
            firsts = dict(zip(reversed(roots), reversed(range(len(roots))), strict=True))
            places = [firsts[unit] for unit in strangers]
            given = {name: column[places] for name, column in given.items()}
        # Units that pass through several experiments must be split independently, even if those share a seed.
        ids, names = self._issue(len(strangers), now, given, stream=int(context.salt[:8], 16) + 1)
        new = strangers[: len(ids)]
        context.ledger.units.add(new, ids)
        if len(new) == len(units):  # As is usual, each was new and came once.
            return Batch(ids, names, units=list(units), is_new=[True] * len(new)), None
        known.update(zip(new, zip(ids, names, strict=True), strict=True))
        served, unseen = [root for root in roots if root in known], dict.fromkeys(new, True)
        batch = Batch(
            ids=[known[unit][0] for unit in served],
            arms=[known[unit][1] for unit in served],
            units=[unit for unit, root in zip(units, roots, strict=True) if root in known],
            is_new=[unseen.pop(unit, False) for unit in served],
        )
        return batch, _EXCLUDED if excluded and len(new) == len(strangers) else None

    def _enrolled(self, units: Sequence[str]) -> dict[str, tuple[int, str]]:
        """The id of each enrolled unit's pull, and the arm to serve.

        A unit leaves a retired arm only once its pull is resolved: until then another arm would taint its reward. A
        withdrawn arm's pulls are left out, so its units leave at once.
        """
        context, steering = self.context, self.context.progress.steering
        if not np.count_nonzero(ids := context.ledger.units.ids(units)):
            return {}
        pulls = context.ledger.pulls.find(ids)
        names = [context.settings.arms[arm] for arm in pulls["arm"].tolist()]
        if steering.retired:
            resolved = np.isin(pulls["arm"], steering.retired) & (pulls["state"] != PullState.PENDING)
            fallback = context.fallback_arm
            for place in (resolved | np.isin(pulls["arm"], steering.withdrawn)).nonzero()[0]:
                names[place] = fallback
        found = zip(units, ids.tolist(), locate(pulls["id"], ids).tolist(), strict=True)
        return {unit: (pull_id, names[place]) for unit, pull_id, place in found if place >= 0}

    def _issue(self, count: int, now: int, given: Given, stream: int) -> tuple[list[int], list[str]]:
        """Anonymous pulls are drawn from stream 0."""
        context, epochs = self.context, self.context.progress.epochs
        if context.settings.lease:
            raise FailedPreconditionError(
                f"name: experiment {context.identity.name!r} has a lease, so its units are assigned locally"
            )
        if context.timetable.period or context.timetable.stretch or not context.progress.pulls.issued:
            self._keep_time(count, now, people=stream > 0)
        ids, arms, count = list[int](), list[int](), self.register.room(count, now)
        self.timekeeper.note_pulls(count, now)
        while len(ids) < count:
            if SERVER_DRAWN not in epochs.filling:  # A new epoch opens at once, however many older ones are pending.
                if not (plan := self.planner.next_plan()):
                    break
                epochs.start_filling(SERVER_DRAWN, self.planner.open(plan))
            epoch = epochs.filled_by(SERVER_DRAWN)
            drawn = self.planner.draws(epoch, stream)[epoch.drawn : epoch.drawn + count - len(ids)]
            columns = {name: column[len(ids) : len(ids) + len(drawn)] for name, column in given.items()}
            ids += self.register.enrol(SERVER_DRAWN, drawn, now, **columns)
            arms += drawn.tolist()
        return ids, list(map(context.settings.arms.__getitem__, arms))

    def _keep_time(self, count: int, now: int, *, people: bool) -> None:
        context, calendar = self.context, self.context.progress.clock.calendar
        if calendar and calendar.cohorts is not None and not context.is_closed:
            if not context.settings.period_is_default:
                raise FailedPreconditionError(
                    f"name: the periods of {context.identity.name!r} are made of cohorts, so it issues no pulls"
                )
            if self.register.room(count, now):  # From here on the clock ends the weeks.
                self.timekeeper.restart(calendar, now)
        if not context.progress.pulls.issued and not calendar and self.register.room(count, now):
            self.timekeeper.start(now, people=people)
        self.timekeeper.keep_time(now)
