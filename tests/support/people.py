"""People who come hour by hour to an experiment that has only its required settings, and convert by the day."""

from datetime import timedelta

import numpy as np

from stoprule.policies import BeatsControl, Binary
from stoprule.policies.design.sums import Sums
from tests.support.driver import START, Driver

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def experiment(arms=("old", "new"), goal=BeatsControl("old", tolerance=0.002), seed=0, **settings):  # noqa: B008
    return Driver(arms=arms, goal=goal, reward=Binary(), seed=seed, **settings)


def day_of(driver):
    return (driver.now - START) / (86_400 * 10**9)


def serve(driver, users, rates, rng):
    """These users come now, and convert at once or never. Only the first needs an id to show that it is a person."""
    batch = driver.next_batch(users) if driver.progress.pulls.issued else driver.next_for_units(["ann"])
    if batch.ids:
        chances = np.array([rates[arm] for arm in batch.arms])
        driver.report_batch(batch.ids, (rng.random(len(chances)) < chances).astype(float).tolist())


def run_users(driver, rates, rng, days, users_a_day=2_000, steps=2):
    """Until the result. `rates` is a mapping, or gives one for the day."""
    for _ in range(round(days * steps)):
        now = rates(day_of(driver)) if callable(rates) else rates
        if not driver.progress.pulls.issued:
            serve(driver, 1, now, rng)
            driver.jump(HOUR)
        if driver.result:
            break
        serve(driver, users_a_day // steps, now, rng)
        driver.jump(DAY / steps - timedelta(microseconds=(driver.now - START) // 1_000) % (DAY / steps))
    return driver.result


def send_day(driver, day, rates, rng, users=2_000, weights=None, name=""):
    """The cohort that began so many days after the clock did."""
    weights = weights or dict.fromkeys(rates, 1 / len(rates))
    counts = rng.multinomial(users, [weights[arm] for arm in rates]).tolist()
    sums = {arm: Sums(count, float(rng.binomial(count, rates[arm]))) for arm, count in zip(rates, counts, strict=True)}
    return driver.report_cohort(f"{day}{name}", weights, sums, START // 1_000 + round(day * 86_400 * 10**6))


def run_cohorts(driver, rates, rng, days, users=2_000, weights=None):
    """Send these days, each when it has ended, until the result. `rates` and `weights` may be given by the day."""
    for day in days:
        driver.jump(max(0, day + 1 - day_of(driver)) * DAY)
        if driver.result:
            break
        now, split = (given(day) if callable(given) else given for given in (rates, weights))
        send_day(driver, day, now, rng, users, split)
    return driver.result
