"""A shop's checkout experiment on people, in each state that a manager may find it in. Days pass on a manual clock."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from stoprule.client import BeatsControl, BestArm, Binary, Metric, NoWorseThan
from stoprule.embedded import EmbeddedClient, ManualClock

DAY = timedelta(days=1)
MONDAY = datetime(2027, 1, 4, 9, tzinfo=UTC)
BUYING = {"old": 0.10, "new": 0.145, "bold": 0.177}
REFUNDING = {"old": 0.02, "new": 0.02, "bold": 0.08}
BEST_AND_SAFE = {
    "arms": list(BUYING),
    "goal": BestArm(0.01),
    "guardrail": BeatsControl("old", tolerance=0.01),
    "metrics": {"refund": Metric(Binary(), NoWorseThan("old", 0.02, 0.01, minimize=True), missing=0)},
}
_USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary(), "seed": 1}
_ON_PEOPLE = {"reward_name": "purchase", "window": DAY, "missing": 0}


class Shop:
    def __init__(self, db=None, **settings):
        self.db, self.clock = db, ManualClock(MONDAY)
        self.client = EmbeddedClient(db, self.clock)
        self.experiment = self.client.create("checkout", **_USUAL | _ON_PEOPLE | settings)
        self._rng, self._users = np.random.default_rng(0), count()
        self._rates = dict.fromkeys(settings.get("metrics", ()), REFUNDING)

    def days(self, days, buying=BUYING, users=1_200):
        """Users come twice a day, and only what they do is reported."""
        for _ in range(round(2 * days)):
            self.serve(buying, users // 2)
            self.clock.advance(DAY / 2)
        return self

    def serve(self, buying, count, **segments):
        """Gives the users who did not buy, by arm."""
        units = np.array([f"user {next(self._users)}" for _ in range(count)])
        told = {"segments": {name: [value] * count for name, value in segments.items()}} if segments else {}
        if not len(arms := self.experiment.next_batch(units=units.tolist(), **told).arms):
            return {}
        for metric, rates in (self._rates | {None: buying}).items():
            did = self._rng.random(count) < [rates[arm] for arm in arms]
            if did.any():
                self.experiment.report_batch(units=units[did].tolist(), rewards=[1] * did.sum(), metric=metric)
        return {arm: units[~did & (np.array(arms) == arm)].tolist() for arm in buying}

    def status(self):
        return self.experiment.status()


def first_day(db=None):
    return Shop(db, **BEST_AND_SAFE).days(0.5)


def mid_week(db=None):
    return Shop(db, **BEST_AND_SAFE).days(4)


def answered(db=None):
    """ "bold" sells the most, and has too many refunds."""
    return Shop(db, **BEST_AND_SAFE).days(8.5, users=3_000)


def withheld(db=None, **settings):
    """Many purchases of "old" are reported days after their windows have closed."""
    shop = Shop(db, **settings)
    then, quiet = shop.clock.now(), shop.serve(BUYING, 1_000)["old"][:400]
    shop.days(3)
    shop.experiment.report_batch(units=quiet, rewards=[1] * 400, event_times=[then + DAY / 2] * 400)
    return shop.days(5.5)


def several(db=None):
    return Shop(db, arms=list(BUYING), goal=BeatsControl("old", tolerance=0.01, count="all")).days(8.5)


def rolled_out(db=None, lift=0.03):
    shop = Shop(db).days(8.5)
    shop.experiment.rollout("new", holdout=0.3)
    return shop.days(8.5, {"old": 0.10, "new": 0.10 + lift}, users=2_000)


def harmful(db=None):
    return rolled_out(db, lift=-0.04)
