"""Awkward covariates and ratios, for the audit. In each case the arms tie on average, but not for each kind of user.

With binary rewards the effect is positive for some users and negative for others, so a bet that weighed users by their
covariates would be caught.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from benchmarks.hardest import DELTA
from benchmarks.users import PERIOD, Arrivals, Population, Split, Users, run_design
from stoprule.policies import BeatsControl, BestArm, Binary, Bounded, Continuous, Ratio, RewardModel
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.design.design import Design

BUDGET = 5 * PERIOD
_UNEVEN = {"policy": "fixed", "weights": {"a": 4, "b": 1}}
_WEEKLY = {"period": timedelta(days=7)}
_RATIO = Ratio("numerator", "denominator")


@dataclass(frozen=True)
class Trial:
    name: str
    population: Population
    reward: RewardModel
    settings: dict[str, Any] = field(default_factory=dict)
    cohort: int = 0
    means: tuple[float, ...] = (1, 1)
    """The true ones, or any that make the same answers wrong."""
    split: Split | None = None


def is_wrong(trial: Trial, rng: np.random.Generator) -> bool:
    arms = tuple("abc"[: len(trial.means)])
    design = Design(arms=arms, reward=trial.reward, delta=DELTA, **{"goal": BeatsControl("a")} | trial.settings)
    end = run_design(design, Arrivals(trial.population, int(rng.integers(2**32))), BUDGET, trial.cohort, trial.split)
    return end.answered and design.is_wrong(np.array(trial.means), end.arm)


def _hits(rng: np.random.Generator, *chances: Floats) -> Floats:
    return 1.0 * (rng.random(np.shape(chances)) < chances)


def _weekend(places: Ints) -> Floats:
    return 1.0 * (places % PERIOD >= PERIOD * 5 // 7)


def skewed(rng: np.random.Generator, places: Ints) -> Users:
    """The covariate spans many orders of magnitude. "b" helps those with a high one as much as it harms the rest."""
    rank = rng.random(len(places))
    return Users((1 - rank) ** -2, _hits(rng, 0.05 + 0.5 * rank**3, 0.05 + 0.5 * rank**3 + 0.1 * (rank - 0.5)))


def drifting(rng: np.random.Generator, places: Ints) -> Users:
    """The covariate's mean climbs, its slope changes sign, and the level of all rewards swings."""
    known, time = rng.uniform(-1, 1, len(places)), places / 1_500
    chance = 0.5 + 0.15 * np.sin(2 * time) + 0.3 * np.cos(time) * known
    return Users(known + time, _hits(rng, chance, chance + 0.05 * known))


def by_segment(rng: np.random.Generator, places: Ints, lead: float = 0, weekly: float = 0) -> Users:
    """A quarter are newcomers, who have no covariate and like "b". With a `lead`, "a" is so far ahead of two arms."""
    known, new = rng.random(len(places)), rng.random(len(places)) < 0.25
    chance = np.where(new, 0.15, 0.1 + 0.7 * known)
    effect = 0.12 * (new - 0.25) + weekly * (2 / 7 - _weekend(places)) - lead
    return Users(np.where(new, np.nan, known), _hits(rng, chance, *[chance + effect] * (2 if lead else 1)))


def spend(rng: np.random.Generator, places: Ints, gaps: bool = False, factor: float = 1, cap: float = np.inf) -> Users:
    """Lognormal spend, with last month's as the covariate. With `gaps`, it is lost for long stretches."""
    habit = rng.normal(size=len(places))
    before, *now = np.exp(habit + 0.5 * rng.normal(size=(3, len(places))))
    lost = gaps & (places // 1_000 % 3 == 2)
    return Users(np.where(lost, np.nan, before), np.minimum(now, cap) * [[1], [factor]])


def sessions(means: tuple[float, float], rng: np.random.Generator, places: Ints, known: bool = False) -> Users:
    """Active users have more sessions, and earn more in each. The arms differ only in their numbers of sessions."""
    activity = rng.gamma(1, size=len(places))
    counts = rng.poisson(np.outer(means, activity))
    return Users(np.where(known, activity, np.nan), rng.gamma(counts, 1 + activity), 1.0 * counts)


def busy_weekends(rng: np.random.Generator, places: Ints, shared: bool = False) -> Users:
    """Weekends triple the sessions and double what each earns: in "b" alone, whose ratio over a week is that of "a"."""
    busy = np.outer([shared, 1], _weekend(places))
    counts = rng.poisson(2 + 4 * busy)
    return Users(
        np.full(len(places), np.nan), rng.gamma(counts, (1 + busy) * [[1 if shared else 17 / 11], [1]]), 1.0 * counts
    )


def sale(rng: np.random.Generator, places: Ints) -> Users:
    """From the second week each session earns more in both arms, and "b" alone has twice the sessions."""
    late = places >= PERIOD
    counts = 1 + rng.poisson(1 + 2 * np.outer([0, 1], late))
    return Users(np.full(len(places), np.nan), rng.gamma(counts, 5 + late), 1.0 * counts)


def longer_visits(rng: np.random.Generator, places: Ints, levels: tuple[float, ...] = (1, 1)) -> Users:
    """After the first week every arm's sessions go from 2 to 4, and its ratio from 6 to 4, times its level."""
    late = np.outer(np.ones(len(levels)), places >= PERIOD)
    counts = 1 + rng.poisson(1 + 2 * late)
    return Users(np.full(len(places), np.nan), rng.gamma(counts, (6 - 2 * late) * np.c_[list(levels)]), 1.0 * counts)


def _ramp(pulls: int) -> Floats:
    return np.array([0.9, 0.1] if pulls < PERIOD else [0.5, 0.5])


def _starved_at_weekends(pulls: int) -> Floats:
    return np.array([0.9, 0.1] if pulls % PERIOD >= PERIOD * 5 // 7 else [0.5, 0.5])


def moving_splits() -> Iterator[Trial]:
    """The ratio and its denominator drift while the split changes. Either arm could gain by that."""
    for minimize, direction in ((False, "highest"), (True, "lowest")):
        settings = _WEEKLY | {"goal": BeatsControl("a", minimize=minimize)}
        fixed, levels = settings | {"policy": "fixed"}, (1, 1, 1.5 if minimize else 0.5)
        name, with_a_bad_arm = f"Ratio; period; {direction} wins", partial(longer_visits, levels=levels)
        yield Trial(f"{name}; `auto` drops a third arm", with_a_bad_arm, _RATIO, settings, means=levels)
        yield Trial(f"{name}; 9:1, then even", longer_visits, _RATIO, fixed, split=_ramp)
        weekends = partial(busy_weekends, shared=True)
        yield Trial(f"{name}; 9:1 on busy weekends", weekends, _RATIO, fixed, split=_starved_at_weekends)


def trials() -> Iterator[Trial]:
    yield Trial("Binary; a skewed covariate", skewed, Binary())
    yield Trial("Binary; a drifting covariate", drifting, Binary(), _UNEVEN)
    yield Trial("Binary; missing by segment", by_segment, Binary())
    field, means = {"goal": BestArm(0.0299)}, (0.03, 0, 0)
    yield Trial(
        "Binary; missing by segment; best of three", partial(by_segment, lead=0.03), Binary(), field, means=means
    )
    yield Trial("Binary; missing by segment; weekly effect, period", partial(by_segment, weekly=0.1), Binary(), _WEEKLY)
    yield Trial("Bounded; skewed; cohorts at 4:1", partial(spend, cap=10), Bounded(0, 10), _UNEVEN, 700)
    yield Trial("Continuous; skewed; at 4:1", spend, Continuous(), _UNEVEN)
    yield Trial("Continuous; skewed; lost for long stretches", partial(spend, gaps=True), Continuous())
    yield Trial("Continuous; skewed; lost for long stretches; period", partial(spend, gaps=True), Continuous(), _WEEKLY)
    relative = {"goal": BeatsControl("a", margin=0.25, relative=True)}
    yield Trial(
        "Continuous; skewed; cohorts, relative margin", partial(spend, factor=1.25), Continuous(), relative, 700
    )
    yield Trial("Ratio; 5 sessions a user against 1", partial(sessions, (5, 1)), _RATIO)
    yield Trial("Ratio; 1 against 5, with a covariate", partial(sessions, (1, 5), known=True), _RATIO)
    yield Trial("Ratio; 0.05 against 0.5", partial(sessions, (0.05, 0.5)), _RATIO)
    yield Trial("Ratio; 0.2 against 5; one cohort", partial(sessions, (0.2, 5)), _RATIO, cohort=BUDGET)
    yield Trial("Ratio; one arm's weekends are busy; period", busy_weekends, _RATIO, _WEEKLY)
    yield Trial("Ratio; all weekends are busy", partial(busy_weekends, shared=True), _RATIO)
    yield Trial("Ratio; all weekends are busy; at 4:1", partial(busy_weekends, shared=True), _RATIO, _UNEVEN)
    yield Trial("Ratio; it rises in both arms, and one's sessions double", sale, _RATIO)
    yield from moving_splits()
