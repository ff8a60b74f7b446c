"""Taking rewards, and holding those that overtake their units' exposures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.metrics import Combine
from stoprule.server.machine.context import Context
from stoprule.server.machine.enrolment.units import Audience
from stoprule.server.machine.events import Reported
from stoprule.server.machine.fates import CODES, gravest, named
from stoprule.server.machine.inputs import are_units, check_columns, check_unit, storable
from stoprule.server.machine.ledger import Held
from stoprule.server.machine.pull_records import PullRecords, PullState
from stoprule.server.machine.rewards.early import EarlyRewards
from stoprule.server.machine.rewards.judge import RewardJudge
from stoprule.wire.types.replies import Fate


class Rewards(NamedTuple):
    """For pulls by their ids, or else by their units."""

    ids: Sequence[int]
    units: Sequence[str]
    columns: Mapping[str | None, Sequence[float]]
    """Each is of a further metric, or under None of the main reward."""
    times: Sequence[int] = ()
    exposed: Sequence[bool] = ()


@dataclass(frozen=True)
class Intake:
    context: Context
    audience: Audience
    early: EarlyRewards

    def take_one(
        self, pull_id: int, unit: str | None, reward: float | None, time: int, now: int, metric: str | None
    ) -> Fate:
        """A refused call changes nothing but the count of refusals."""
        context = self.context
        if bool(pull_id) == (unit is not None):
            raise InvalidArgumentError("pull_id", "is required, or else a unit; but not both")
        if unit is not None:
            check_unit("unit", unit)
        if reward is None:
            raise InvalidArgumentError("reward", "is required")
        context.settings.check_reported(metric)
        ids = self.audience.counted_pull_ids([unit]) if unit else np.array([pull_id], dtype=np.int64)
        try:
            context.settings.rules[metric].event_model.check(reward)
        except InvalidArgumentError:
            if not context.is_closed and len(pulls := context.ledger.pulls.find(ids)):
                judge = RewardJudge(context, self.early, now, metric, by_unit=bool(unit))
                judge.refuse(pulls, np.array([reward], dtype=float), np.array([time]))
                context.progress.rewards.count_outliers(refused=1)
            raise
        return self._take(ids, Rewards((), [unit] if unit else (), {metric: [reward]}, [time]), now)[0]

    def take(self, rewards: Rewards, now: int) -> list[Fate]:
        """An item's fate is the gravest of its values' fates."""
        ids, units, columns, times, exposed = rewards
        for metric in columns:
            self.context.settings.check_reported(metric)
        if ids and units:
            raise InvalidArgumentError("units", "cannot be given together with pull_ids")
        by_field = {"rewards" if name is None else f"metrics[{name!r}]": values for name, values in columns.items()}
        check_columns("units" if units else "pull_ids", units or ids, **by_field, event_time_micros=times or None)
        check_columns("units", units, exposed=exposed or None)
        if not units:
            return self._take(np.array(ids, dtype=np.int64), rewards, now)
        units = storable(units, are_units(units))
        return self._take(self.audience.counted_pull_ids(units), Rewards((), units, columns, times, exposed), now)

    def take_in_turn(self, rewards: Rewards, now: int) -> list[Fate]:
        """Take as many of one column's first rewards as get the fates that `take_one` would give them in turn.

        It stops before one that is not valid. It also stops after one that may complete the oldest epoch, as the fold
        could bring the result, and that would make the next reward late.
        """
        context, [(metric, values)], units = self.context, rewards.columns.items(), rewards.units
        context.settings.check_reported(metric)
        valid = context.settings.rules[metric].event_model.admits_each(np.array(values, dtype=float))
        if units:
            valid &= are_units(units)
        if not (count := len(valid) if valid.all() else int(valid.argmin())):
            return []
        ids = self.audience.counted_pull_ids(units[:count]) if units else np.array(rewards.ids[:count], dtype=np.int64)
        if (epochs := context.progress.epochs.open) and 0 < (oldest := epochs[0]).pending < count:
            theirs = ((ids >= oldest.first_id) & (ids <= oldest.last_id)).cumsum()
            count = min(count, int(theirs.searchsorted(oldest.pending)) + 1)
        return self._take(ids[:count], Rewards((), units[:count], {metric: values[:count]}, rewards.times[:count]), now)

    def take_held(self, units: list[str], now: int) -> None:
        """Count the rewards that overtook these units' exposures, under any of their ids."""
        context = self.context
        if context.progress.units.aliases:
            roots = list(dict.fromkeys(self.audience.roots(units)))
            units = roots + context.ledger.units.aliases(roots)
        held = context.ledger.units.take_held(units)
        context.progress.rewards.count_unexposed(-sum(each.exposed for each in held))
        for metric in dict.fromkeys(each.metric for each in held):
            names, rewards, times, *_ = zip(*(each for each in held if each.metric == metric), strict=True)
            judge, ids = RewardJudge(context, self.early, now, metric, by_unit=True), self.audience.pull_ids(names)
            with context.ledger.pulls.editing(ids) as pulls:
                judge.finish(judge.take(pulls, ids, np.array(rewards, dtype=float), np.array(times)))

    def drop_held(self, now: int) -> None:
        """Forget the rewards whose exposures can no longer come."""
        if not self.context.expiry_is_held(now):
            self.context.ledger.units.drop_held(before=now - self.context.timetable.patience)

    def _take(self, ids: Ints, rewards: Rewards, now: int) -> list[Fate]:
        """A unit that is not valid has the empty name here."""
        context, (_, units, columns, times, exposed) = self.context, rewards
        with context.ledger.pulls.editing(ids) as pulls:
            if len(ids) == len(pulls) == 1 and not any(times) and self._take_plainly(pulls, rewards, now):
                return [Fate.ACCEPTED]
            happened = np.array(times, dtype=np.int64) if times else np.zeros(len(ids), dtype=np.int64)
            judges = {name: RewardJudge(context, self.early, now, name, by_unit=bool(units)) for name in columns}
            fates = {
                name: judge.take(pulls, ids, np.array(columns[name], dtype=float), happened)
                for name, judge in judges.items()
            }
        for metric, own in fates.items():
            if not all(units):
                own[[not unit for unit in units]] = CODES[Fate.INVALID]
            if units and len(unknown := (own == CODES[Fate.UNKNOWN]).nonzero()[0]):
                own[unknown] = self._unenrolled([units[at] for at in unknown.tolist()], now)
                due, values = exposed or [False] * len(units), columns[metric]
                held = [
                    Held(units[at], values[at], int(happened[at]) or now // 1_000, metric, int(due[at]))
                    for at in (own == CODES[Fate.HELD]).nonzero()[0].tolist()
                ]
                context.ledger.units.hold(held, now)
                context.progress.rewards.count_unexposed(sum(each.exposed for each in held))
            judges[metric].finish(own)
        return named(gravest(list(fates.values())))

    def _take_plainly(self, pull: PullRecords, rewards: Rewards, now: int) -> bool:
        """A short cut for the commonest call: the one reward that a pull waits for. False if this is another."""
        context, progress, record = self.context, self.context.progress, pull[0]
        rules = context.settings.rules[None]
        if context.settings.metrics or rules.combine != Combine.FIRST or rules.event_model is not rules.reward:
            return False
        if context.is_closed or progress.steering.rollout or record["state"] != PullState.PENDING:
            return False
        if not progress.rewards.observations or progress.faults.silent_places(context.settings, None):
            return False  # A first value is noted.
        reward = float(rewards.columns[None][0])
        if record["issued"] <= context.overdue(now) or not rules.reward.admits(reward):
            return False
        record["reward"], record["state"] = reward, PullState.REPORTED
        progress.settle(pull)
        if context.timetable.window:
            progress.faults.note_untimed()
        if context.baseline is not None:
            self.early.note(pull, np.array([np.nan]), now)
        progress.rewards.count(observed=1)
        progress.activity.note_reward(now)
        context.announce(Reported({Fate.ACCEPTED: 1}))
        return True

    def _unenrolled(self, units: Sequence[str], now: int) -> Ints:
        """The fates of rewards whose units have no pull. Under a lease they may have overtaken their exposures."""
        if self.context.settings.lease:
            inside = self.audience.may_be_exposed(units, now)
            fate = Fate.HELD if self.context.is_enrolling(now) or self.context.progress.epochs.awaited else Fate.LATE
        else:
            inside, fate = self.audience.may_enter(self.audience.roots(units)), Fate.UNKNOWN
        return np.where(inside & ~self.audience.are_overridden(units), CODES[fate], CODES[Fate.EXCLUDED])
