"""Experiments on people that are given only their required settings, on the traffic that a hurried team really has.

On average over a week the answer "new" is wrong by a hair, and each kind of traffic makes it look right for a while.
An answer is judged by the true means over its own dates, with every hour weighing alike.

Two kinds of traffic lower `max_backlog`, to stand for its default under more users.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Goal, NoWorseThan
from stoprule.server.machine.identity import moment_of
from tests.support.driver import START, Driver
from tests.support.people import DAY, HOUR, day_of, experiment, run_cohorts, run_users, send_day, serve

BASE, SWING, USERS, COHORT = 0.4, 0.2, 240, 5_000
GOALS: dict[str, tuple[Goal, float]] = {
    "AboveThreshold": (AboveThreshold(BASE, 0.02), 0),
    "BeatsControl": (BeatsControl("old", tolerance=0.02), 0),
    "NoWorseThan": (NoWorseThan("old", 0.02, 0.02), -0.0201),
    "BestArm": (BestArm(0.02), -0.0201),
}
"""Each with the average lift of "new"."""
Rates = Callable[[float], dict[str, float]]


@dataclass(frozen=True)
class Traffic:
    name: str
    play: Callable[[Driver, Rates, np.random.Generator], object]
    good: tuple[float, float] = (0, 2)
    """The part of each cycle, in days, in which "new" does well. It makes up for that in the rest."""
    cycle: float = 7
    settings: Callable[[], dict[str, object]] = dict


def _users(driver: Driver, rates: Rates, rng: np.random.Generator, days: float = 7) -> None:
    run_users(driver, rates, rng, days, USERS, 1)


def _cohorts(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    run_cohorts(driver, rates, rng, range(7), COHORT)


def _ramped_cohorts(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    def weights(day: int) -> dict[str, float]:
        return {"old": 0.98, "new": 0.02} if day < 5 else {"old": 0.5, "new": 0.5}

    run_cohorts(driver, rates, rng, range(12), COHORT, weights)


def _unfinished_cohort(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    run_cohorts(driver, rates, rng, range(6), COHORT)
    driver.jump(2 * HOUR)
    send_day(driver, 6, rates(6), rng, COHORT // 12)
    run_cohorts(driver, rates, rng, [7], COHORT)


def _missing_cohort(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    run_cohorts(driver, rates, rng, [0, 1, 2, 3, 4, 5, 7], COHORT)


def _lost_reward(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    lost = driver.next("ann")
    driver.jump(HOUR)
    _users(driver, rates, rng)
    driver.release([lost.id])


def _nightly_rewards(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    serve(driver, 1, rates(0), rng)
    for _ in range(7):
        ids, rewards = list[int](), list[float]()
        for _ in range(2):
            batch, now = driver.next_batch(USERS // 2), rates(day_of(driver))
            ids += batch.ids
            rewards += [float(rng.random() < now[arm]) for arm in batch.arms]
            driver.jump(DAY / 2)
        if ids:
            driver.report_batch(ids, rewards)


def _ramped_traffic(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    serve(driver, 1, rates(0), rng)
    driver.update(traffic=0.1)
    driver.jump(HOUR)
    _users(driver, rates, rng, 5)
    driver.update(traffic=1)
    _users(driver, rates, rng)


def _pause_on_bad_days(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    _users(driver, rates, rng, 2)
    if not driver.result:
        driver.pause()
        driver.jump(5 * DAY)


def _late_launch(driver: Driver, rates: Rates, rng: np.random.Generator) -> None:
    serve(driver, 1, rates(0), rng)
    driver.jump(5 * DAY)
    _users(driver, rates, rng)


TRAFFIC = (
    Traffic("Users, with two good days", _users),
    Traffic("Daily cohorts, with two good days", _cohorts),
    Traffic("Cohorts at 98:2, and then even on two good days", _ramped_cohorts, (5, 7)),
    Traffic("The bad day's cohort is sent after two hours", _unfinished_cohort, (0, 6)),
    Traffic("The bad day's cohort is missing", _missing_cohort, (0, 6)),
    Traffic("One reward is lost, and the backlog fills", _lost_reward, settings=lambda: {"max_backlog": 2 * USERS}),
    Traffic("Good mornings, and rewards at night", _nightly_rewards, (0, 0.5), 1, lambda: {"max_backlog": USERS // 2}),
    Traffic("A tenth of the traffic, and then all on two good days", _ramped_traffic, (5, 7)),
    Traffic("A pause through the bad days", _pause_on_bad_days),
    Traffic("A trial pull, and the launch on two good days", _late_launch, (5, 7)),
)
"""The two smaller backlogs stand for the default one under a larger traffic."""


def is_wrong(goal_name: str, place: int, rng: np.random.Generator) -> bool:
    (goal, lift), traffic = GOALS[goal_name], TRAFFIC[place]
    first, last = traffic.good
    good = (last - first) / traffic.cycle
    up, down = SWING * min(1, (1 - good) / good), SWING * min(1, good / (1 - good))

    def rates(day: float) -> dict[str, float]:
        swing = up if first <= day % traffic.cycle < last else -down
        return {"old": BASE if goal.threshold is None else BASE - 0.1, "new": BASE + lift + swing}

    driver = experiment(goal=goal, seed=int(rng.integers(2**32)), **traffic.settings())
    traffic.play(driver, rates, rng)
    if not (result := driver.result) or (parts := result.certificate.claim_parts).reason:
        return False
    start, end = ((moment - moment_of(START)) / timedelta(days=1) for moment in (parts.start_time, parts.end_time))
    hours = np.arange(start + 1 / 48, end, 1 / 24)
    means = np.mean([list(rates(day).values()) for day in hours], axis=0)
    return driver.experiment.settings.is_wrong(means, result.arm)
