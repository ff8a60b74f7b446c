from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Bounded, Continuous, Metric, NoWorseThan
from stoprule.policies.core import codec
from stoprule.wire.codecs.status_codec import status_from_proto, status_to_proto
from tests.support.driver import Driver

STEP, WEEK = timedelta(hours=6), timedelta(days=7)
ARMS = ("control", "plain", "odd")


class Shop:
    """Every six hours some users come. The arm "odd" converts at its own rate, after its own number of steps."""

    def __init__(self, odd, delay=0, value=1.0, **settings):
        usual = {"goal": BeatsControl("control", tolerance=0.02), "reward": Binary(), "missing": 0}
        usual["steady"] = "period" not in settings
        self.driver = Driver(arms=list(ARMS), window=WEEK, seed=1, **usual | settings)
        self.rates, self.delay, self.value = dict(zip(ARMS, (0.3, 0.3, odd), strict=True)), delay, value
        self.rng, self.step, self.due = np.random.default_rng(0), 0, defaultdict(list)

    def run(self, steps, users=150):
        """The part of these steps' users who got "odd"."""
        driver, served, leased = self.driver, [], self.driver.experiment.settings.lease
        for _ in range(steps):
            units = [f"{self.step} {user}" for user in range(users)]
            served += (arms := driver.expose(driver.lease(), units)[0] if leased else driver.next_for_units(units).arms)
            for unit, arm in zip(units, arms, strict=True):
                if self.rng.random() < self.rates[arm]:
                    self.due[self.step + self.delay * (arm == "odd")].append(unit)
            if converted := self.due.pop(self.step, []):
                driver.report_units(converted, [self.value] * len(converted))
            driver.jump(STEP)
            self.step += 1
        return served.count("odd") / len(served)

    @property
    def looks_broken(self):
        details = self.driver.status(brief=True).warning_details
        return [found.message for found in details if found.code == "arm_looks_broken"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"goal": BestArm(0.02)},
        {"goal": AboveThreshold(0.29, 0.01)},
        {"lease": STEP},
        {"period": WEEK},
        {"missing": "worst"},
        {"reward": Bounded(0, 100), "combine": "sum", "value": 60.0, "goal": BestArm(0.05, relative=True)},
        {"metrics": {"errors": Metric(Binary(), NoWorseThan("control", 0.1, minimize=True))}},
        {"goal": BestArm(0.02, minimize=True), "odd": 0.8},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_a_broken_arm_loses_its_traffic_before_any_evidence_counts(settings):
    shop = Shop(**{"odd": 0.02} | settings)
    shop.run(4)
    assert shop.run(6) < 0.05
    status = shop.driver.status()
    assert (status.result, [arm.count for arm in status.arms]) == (None, [0, 0, 0])


def test_unbounded_rewards_steer_once_they_have_varied_enough():
    shop = Shop(0.05, reward=Continuous())
    shop.run(10, users=300)
    assert shop.run(4) < 0.05


def test_an_arm_that_converts_late_gets_its_traffic_back_before_its_epochs_fold():
    shop = Shop(0.4, delay=12)
    shop.run(4)
    assert shop.run(8) < 0.05
    shop.run(2)
    assert shop.run(8) > 0.3
    assert not shop.driver.progress.epochs.folded


def test_a_plain_winner_waits_for_its_windows_and_keeps_its_traffic_meanwhile():
    shop = Shop(0.6)
    shop.run(4)
    assert shop.run(20) > 0.25
    assert not shop.driver.result
    shop.driver.jump(WEEK)
    assert shop.driver.result.arm == "odd"


@pytest.mark.parametrize("settings", [{}, {"period": WEEK}], ids=["steady", "weeks"])
def test_a_split_that_must_stay_gets_a_warning_that_ends_when_the_arm_is_retired(settings):
    shop = Shop(0.02, policy="fixed", **settings)
    assert shop.run(6) > 0.2
    [message] = shop.looks_broken
    assert "'odd'" in message
    assert "plain" not in message
    shop.driver.retire("odd")
    assert not shop.looks_broken


def test_the_warning_is_of_an_arm_that_breaks_midway_and_ends_when_it_recovers():
    shop, seen = Shop(0.3, policy="fixed"), []
    for rate in (0.3, 0, 0.3):
        shop.rates["odd"] = rate
        shop.run(7)
        seen.append(bool(shop.looks_broken))
    assert seen == [False, True, False]


def test_too_many_errors_look_broken_too():
    shop = Shop(0.9, policy="fixed", goal=BestArm(0.01, minimize=True))
    shop.rates |= {"control": 0.05, "plain": 0.05}
    shop.run(3)
    assert "'odd'" in shop.looks_broken[0]


def test_the_provisional_means_are_fair_to_an_arm_whose_pulls_are_younger():
    shop = Shop(0.3, delay=8, policy="fixed", weights={"control": 10, "plain": 10, "odd": 1})
    shop.rates |= {"control": 0, "plain": 0}
    shop.run(12, users=400)
    shop.driver.update(weights={"control": 1, "plain": 1, "odd": 10})
    shop.run(3, users=400)
    status = status_from_proto(status_to_proto(shop.driver.status()))
    odd = status.arms[2]
    assert status.observations / (odd.pending + status.observations) < 0.06
    assert odd.provisional_mean == pytest.approx(0.3, abs=0.12)
    assert (odd.mean, status.provisional_age) == (None, 14 * STEP)
    assert 0 < odd.provisional_count < odd.pending / 4


def test_repeats_releases_folds_and_restarts_leave_the_provisional_sums_right():
    driver = Driver(
        arms=["a"], goal=AboveThreshold(5), reward=Bounded(0, 10), window=STEP, steady=True, missing=0, combine="sum"
    )
    first = driver.next_batch(12).ids
    driver.report_batch([first[0], first[0], first[1]], [7.0, 7.0, 2.0])
    driver.jump(2 * STEP)
    second = driver.next_batch(10).ids
    driver.release(second[-2:])
    driver.restart()
    driver.report_batch([second[0], first[2]], [8.0, 9.0])
    [arm] = driver.status().arms
    assert (arm.count, arm.provisional_count, arm.provisional_mean) == (12, 20, pytest.approx((10 + 2 + 8) / 20))


def test_there_is_a_forecast_before_the_first_window_closes():
    shop = Shop(0.33)
    shop.run(4)
    status = shop.driver.status()
    assert status.forecast.early_time > status.create_time + WEEK
    assert status.pulls_left_low > 600 * 5


def test_what_is_kept_does_not_grow_with_the_pulls():
    shop = Shop(0.3)
    shop.run(10)
    assert len(codec.encode(shop.driver.progress.rewards.early)) < 200


def test_rewards_that_come_one_by_one_count_as_in_a_batch():
    singly, together = (Shop(0, policy="fixed").driver for _ in range(2))
    for pull_id in singly.next_batch(300).ids[::3]:
        singly.report(pull_id, 1)
    together.report_batch(together.next_batch(300).ids[::3], [1.0] * 100)
    assert singly.progress.rewards.early.bets == together.progress.rewards.early.bets == 100
    assert singly.status().arms == together.status().arms
    assert all(arm.provisional_mean for arm in singly.status().arms)
