"""Error rates when rewards come late or twice, or users have two ids. It drives the machine on a moved clock."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import count
from typing import Any, Self, TypeAlias

import numpy as np

from stoprule.policies import BeatsControl, Binary, Bounded, NoWorseThan
from tests.support.driver import Driver

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
_MICROS = timedelta(microseconds=1)
_STEP, _USERS_A_STEP, _BUYERS = 3 * HOUR, 300, 0.3

Visit: TypeAlias = Callable[["Shop", np.ndarray[Any, Any], np.ndarray[Any, Any]], None]
"""What a batch of users does, given their ids and their arms."""


class Shop:
    """Users come all day. The window is a day, and no reward counts as 0."""

    def __init__(self, new_driver: Callable[..., Any], *, seed: int, **settings: Any) -> None:
        self.driver = new_driver(arms=["old", "new"], window=DAY, missing=0, seed=seed, **settings)
        self.rng = np.random.default_rng(seed)
        self._due: list[tuple[int, int, Callable[[], object]]] = []
        self._numbers = count()

    def run(self, visit: Visit, days: int = 30) -> Self:
        for _ in range(days * DAY // _STEP):
            if self.driver.result:
                break
            batch = self.driver.next_for_units([str(next(self._numbers)) for _ in range(_USERS_A_STEP)])
            if batch.ids:
                visit(self, np.array(batch.units), np.array(batch.arms))
            end = self.driver.micros + _STEP // _MICROS
            while self._due and self._due[0][0] <= end:
                moment, _, send = heapq.heappop(self._due)
                self.driver.wait((moment - self.driver.micros) * _MICROS)
                send()
            self.driver.wait((end - self.driver.micros) * _MICROS)
        return self

    def send(
        self,
        units: Sequence[str] | np.ndarray[Any, Any],
        rewards: Sequence[float],
        *,
        metric: str | None = None,
        happens: timedelta | None = None,
        arrives: timedelta = timedelta(0),
    ) -> None:
        """Both spans are from now. Unless it says when it `happens`, a reward has no event time."""
        times = () if happens is None else [self.driver.micros + happens // _MICROS] * len(units)
        call = partial(self.driver.report_units, list(map(str, units)), list(rewards), times, metric)
        if len(units):
            heapq.heappush(self._due, (self.driver.micros + arrives // _MICROS, next(self._numbers), call))

    def some(self, arms: np.ndarray[Any, Any], chances: Mapping[str, float] | None) -> np.ndarray[Any, Any]:
        return self.rng.random(len(arms)) < [(chances or {}).get(arm, 0) for arm in arms]


def orders(
    amounts: Mapping[str, Sequence[float]],
    *,
    twice: Mapping[str, float] | None = None,
    instead: Mapping[str, tuple[float, float]] | None = None,
    timed: bool = False,
    metric: str | None = None,
) -> Visit:
    """A buyer places its arm's orders an hour apart. Some are sent `twice`, and some have another amount `instead`."""

    def visit(shop: Shop, units: np.ndarray[Any, Any], arms: np.ndarray[Any, Any]) -> None:
        buys = shop.rng.random(len(units)) < _BUYERS
        if metric:
            shop.send(units[buys], [1.0] * int(buys.sum()))
        for arm, own in amounts.items():
            buyers, (chance, other) = units[buys & (arms == arm)], (instead or {}).get(arm, (0, 0))
            for number, amount in enumerate(own):
                send = partial(
                    shop.send, metric=metric, happens=number * HOUR if timed else None, arrives=number * HOUR
                )
                send(buyers, np.where(shop.rng.random(len(buyers)) < chance, other, amount).tolist())
                again = buyers[shop.rng.random(len(buyers)) < (twice or {}).get(arm, 0)]
                send(again, [amount] * len(again))

    return visit


def late_conversions(
    rates: Mapping[str, float],
    *,
    late: Mapping[str, float] | None = None,
    arrival: timedelta = DAY,
    timed: bool = True,
    metric: str | None = None,
) -> Visit:
    """The share `late` of an arm's conversions happens in the window's last hour, and arrives after it."""

    def visit(shop: Shop, units: np.ndarray[Any, Any], arms: np.ndarray[Any, Any]) -> None:
        converts, is_late = shop.some(arms, rates), shop.some(arms, late)
        for chosen, happens, arrives in ((~is_late, 0 * HOUR, 0 * HOUR), (is_late, 23 * HOUR, arrival)):
            theirs = units[converts & chosen]
            shop.send(theirs, [1.0] * len(theirs), metric=metric, happens=happens if timed else None, arrives=arrives)

    return visit


def two_ids(rates: Mapping[str, float], share: float) -> Visit:
    """Some users are served again under another id, which is then aliased. They act on the arm that they saw last."""

    def visit(shop: Shop, units: np.ndarray[Any, Any], arms: np.ndarray[Any, Any]) -> None:
        again = shop.rng.random(len(units)) < share
        others = [f"{unit}-signed-in" for unit in units[again]]
        if others and len(batch := shop.driver.next_for_units(others)) == len(others):
            arms[again] = batch.arms
            shop.driver.alias(units[again].tolist(), others)
        buyers = units[shop.some(arms, rates)]
        shop.send(buyers, [1.0] * len(buyers))

    return visit


_SPEND = {"goal": BeatsControl("old", tolerance=1), "reward": Bounded(0, 200, clip=True)}
_BEATS = {"goal": BeatsControl("old", tolerance=0.01), "reward": Binary()}
_NO_WORSE = {"goal": NoWorseThan("old", 0.1), "reward": Binary()}
_EQUAL, _BETTER = {"old": 0.3, "new": 0.3}, {"old": 0.3, "new": 0.35}
CASES: dict[str, tuple[dict[str, Any], Visit, bool]] = {
    "Second orders": (_SPEND, orders({"old": [60], "new": [40, 45]}), True),
    "40% of one arm's orders sent twice": (_SPEND, orders({"old": [60], "new": [60]}, twice={"new": 0.4}), False),
    "35% of the control's an hour late": (
        _BEATS,
        late_conversions(_EQUAL, late={"old": 0.35}, arrival=25 * HOUR),
        False,
    ),
    "The same, four days late": (_BEATS, late_conversions(_EQUAL, late={"old": 0.35}, arrival=5 * DAY), False),
    "0.5% late": (_BEATS, late_conversions(_BETTER, late={"old": 0.005, "new": 0.005}, arrival=25 * HOUR), True),
    "Half the users have two ids": (_NO_WORSE, two_ids({"old": 0.5, "new": 0.395}, 0.5), False),
    "2% have two ids": (_NO_WORSE, two_ids({"old": 0.5, "new": 0.5}, 0.02), True),
}
"""Each case's settings and users, and whether "new" is the true answer."""


def certifies(case: str, rng: np.random.Generator) -> bool:
    """Whether "new" is certified within two weeks."""
    settings, visit, _ = CASES[case]
    shop = Shop(Driver, seed=int(rng.integers(2**32)), deadline=14 * DAY + HOUR, **settings)
    return bool(shop.run(visit).driver.result.arm == "new")
