"""A shop whose page "bold" converts best and brings the most refunds, for a driver."""

from dataclasses import replace
from datetime import timedelta
from itertools import count

import numpy as np

from stoprule.client import BeatsControl, Binary, Bounded, Metric, NoWorseThan

HOUR = timedelta(hours=1)
REFUND = Metric(Binary(), NoWorseThan("old", 0.15, 0.1, minimize=True))
METRICS = {"refund": REFUND, "spend": Metric(Bounded(0, 10, clip=True))}
SHOP = {
    "arms": ["old", "new", "bold"],
    "goal": BeatsControl("old", tolerance=0.1),
    "reward": Binary(),
    "metrics": METRICS,
    "seed": 1,
    "steady": True,
}
WINDOWED = {"window": HOUR, "missing": 0}
LEASED = WINDOWED | {"lease": HOUR}
RATES = {
    None: {"old": 0.2, "new": 0.6, "bold": 0.9, "wild": 0.7},
    "refund": {"old": 0.1, "new": 0.05, "bold": 0.7, "wild": 0.0},
    "spend": {"old": 0.5, "new": 0.5, "bold": 0.5, "wild": 0.5},
}


def shop_with(more):
    """With a window, a user who has no spend has spent 0."""
    spend = replace(METRICS["spend"], missing=0 if "window" in more else None)
    return SHOP | {"metrics": METRICS | {"spend": spend}, "steady": "period" not in more} | more


class Visitors:
    def __init__(self, driver, rates=RATES):
        self.driver, self.rates = driver, rates
        self._rng, self._users = np.random.default_rng(0), count()

    def come(self, users=60):
        """They report every metric, or with a window only what is not 0. Gives the arm of each that is enrolled."""
        driver, settings = self.driver, self.driver.experiment.settings
        units = [f"user {next(self._users)}" for _ in range(users)]
        if not settings.lease:
            batch = driver.next_for_units(units)
            arms = dict(zip(batch.units, batch.arms, strict=True))
        else:
            lease = driver.lease()
            arms = dict(zip(units, driver.expose(lease, units)[0], strict=True)) if lease.version else {}
        for metric in settings.rules:
            values = {unit: float(self._rng.random() < self.rates[metric][arm]) for unit, arm in arms.items()}
            values = {unit: value for unit, value in values.items() if value or not settings.window}
            driver.report_units(list(values), list(values.values()), metric=metric)
        driver.jump(HOUR)
        return arms

    def decide(self):
        for _ in range(200):
            if self.driver.result:
                break
            self.come()
        return self.driver.result
