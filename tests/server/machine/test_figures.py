"""The figures of a status agree with each other, and with the claim."""

from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import (
    BeatsControl,
    BestArm,
    Binary,
    Continuous,
    InvalidArgumentError,
    Metric,
    NoWorseThan,
    Ratio,
    Sums,
)
from stoprule.policies.betting.policy import Betting
from stoprule.views import answers, scorecard
from stoprule.views.recommendation import recommend
from stoprule.wire.audit.verifier import verify_record
from tests.server.machine.shop import HOUR, SHOP, WINDOWED, Visitors, shop_with
from tests.support.driver import Driver

RATES = {"a": 0.1, "b": 0.105, "c": 0.13}
EVEN = {"old": 1, "new": 1}
PAIR = {"arms": ["old", "new"], "goal": BeatsControl("old"), "reward": Binary(), "policy": "fixed", "seed": 1}


def compared_lifts(arms, *, relative=False):
    """Checks each lift against the means beside it, and gives how many there were."""
    control, *others = arms
    found = [(arm.lift.value, arm.mean.value, control.mean.value) for arm in others if arm.lift]
    found += [
        (arm.provisional_lift, arm.provisional_mean, control.provisional_mean)
        for arm in others
        if arm.provisional_lift is not None
    ]
    for lift, mean, base in found:
        assert lift == pytest.approx(mean / base - 1 if relative else mean - base, abs=1e-12)
    for estimate in filter(None, [each for arm in arms for each in (arm.mean, arm.lift)]):
        assert estimate.low is None or estimate.low <= estimate.value
        assert estimate.high is None or estimate.value <= estimate.high
    return len(found)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("more", [{}, {"period": 4 * HOUR}, {"window": 3 * HOUR, "missing": 0}], ids=str)
def test_each_lift_follows_from_the_means_beside_it(relative, more):
    metrics = {"refund": Metric(Binary(), NoWorseThan("a", 0.5, minimize=True)), "click": Metric(Binary())}
    goal, rng = BeatsControl("a", relative=relative), np.random.default_rng(0)
    driver = Driver(arms=list(RATES), goal=goal, reward=Binary(), metrics=metrics, delta=1e-6, seed=1, **more)
    lifts = provisional = 0
    for _ in range(8):
        batch = driver.next_batch(500, covariates := rng.random(500))
        chances = 2 * covariates * [RATES[arm] for arm in batch.arms]
        for name in (None, *metrics):
            values = rng.random(500) < chances
            sent = values | ("window" not in more)
            driver.report_batch(np.array(batch.ids)[sent].tolist(), (1.0 * values[sent]).tolist(), metric=name)
        driver.jump(HOUR)
        driver.restart()
        status = driver.status()
        lifts += compared_lifts(status.arms, relative=relative)
        lifts += sum(compared_lifts(metric.arms) for metric in status.metrics.values())
        provisional += status.arms[1].provisional_lift is not None
    assert (lifts >= 30, bool(provisional)) == (True, "window" in more)


def test_a_guardrail_on_the_main_reward_shows_the_same_means():
    visitors = Visitors(driver := Driver(**SHOP | {"goal": BestArm(0.1), "metrics": {}}, guardrail=BeatsControl("old")))
    visitors.decide()
    status = driver.status()
    assert [arm.mean.value for arm in status.arms] == [arm.mean.value for arm in status.guardrail.arms]
    assert compared_lifts(status.guardrail.arms) == 2
    assert recommend(status).reason.startswith("Expect a lift of about +")


@pytest.mark.parametrize(("version", "mean"), [(2, 0.05), (3, 0.0625)])
def test_the_figures_are_those_of_all_the_traffic_that_the_claim_is_about(monkeypatch, version, mean):
    """The new arm loses half a point for five days at a twentieth of the traffic, and then gains at half of it.

    Version 3 starts its weeks again at that ramp.
    """
    monkeypatch.setattr(Betting, "version", version)
    driver = Driver(**PAIR, period=timedelta(days=7), metrics={"same": Metric(Binary())})
    for day in range(7):
        old, new, rate = (95_000, 5_000, 0.045) if day < 5 else (50_000, 50_000, 0.0625)
        sums = {"old": Sums(old, 0.05 * old), "new": Sums(new, rate * new)}
        start = driver.micros
        driver.jump(timedelta(days=1))
        driver.report_cohort(str(day), {"old": old, "new": new}, sums, start, metrics={"same": sums})
    status = driver.status()
    for old, new in (status.arms, status.metrics["same"].arms):
        assert (old.mean.value, new.mean.value, new.lift.value) == pytest.approx((0.05, mean, mean - 0.05), abs=1e-9)
        assert new.mean.high < new.raw_mean or version == 3
        assert 0.047 < old.mean.low < old.mean.high < 0.053


def test_a_ratio_over_a_week_is_that_of_the_weeks_totals():
    """The new arm's ratio is higher on two quiet days, and a little lower on those that have most of the views."""
    metrics = {"clicks": Metric(Continuous()), "views": Metric(Continuous())}
    settings = PAIR | {"reward": Ratio("clicks", "views"), "metrics": metrics, "period": timedelta(days=7)}
    driver, rng, totals = Driver(**settings, delta=1e-9), np.random.default_rng(0), np.zeros((2, 2))
    for day in range(6):
        is_new = np.array((batch := driver.next_batch(2_000)).arms) == "new"
        views = 1 + rng.poisson(1 if day < 2 else 40, 2_000)
        clicks = rng.binomial(views, 0.3 + is_new * (0.3 if day < 2 else -0.03))
        driver.report_columns(batch.ids, {"clicks": (1.0 * clicks).tolist(), "views": (1.0 * views).tolist()})
        totals += [[terms[~is_new].mean(), terms[is_new].mean()] for terms in (clicks, views)]
        driver.jump(timedelta(days=1))
    driver.jump(timedelta(days=1))
    assert [arm.mean.value for arm in driver.status().arms] == pytest.approx(totals[0] / totals[1], abs=0.003)


def certified(**settings):
    driver = Driver(**PAIR | settings)
    assert driver.status().arms[1].expected_lift is None
    driver.report_cohort("all", EVEN, {"old": Sums(5_000, 500), "new": Sums(5_000, 700)})
    return driver


def test_the_expected_lift_comes_first():
    status = certified().status()
    old, new = status.arms
    variance = (0.1 * 0.9 + 0.14 * 0.86) / 5_000
    assert (old.expected_lift, new.expected_lift) == (None, pytest.approx(0.04 - 2 * variance / 0.04, rel=1e-3))
    assert recommend(status).reason.startswith("Expect a lift of about +3.8 points over 'old' on the main reward.")


def test_the_bias_comes_off_the_excess_over_the_bar():
    """The lift is a loss here, and shrinking that would flatter the arm."""
    new = certified(goal=NoWorseThan("old", 0.08, minimize=True)).status().arms[1]
    assert new.lift.value < new.expected_lift < new.lift.value + 0.003


def test_the_main_reward_goes_by_its_name():
    driver = certified(reward_name="purchase")
    status = driver.status()
    assert status.result.certificate.claim.startswith("On 'purchase', the mean of 'new' is above that of 'old'")
    assert answers.question(status.settings).startswith("On 'purchase', is any arm's mean")
    assert (scorecard.cards(status)[0].title, verify_record(driver.record())) == ("purchase", status.result)


@pytest.mark.parametrize("name", ["", 3, "refund"])
def test_a_name_that_cannot_tell_the_main_reward_apart_is_refused(name):
    with pytest.raises(InvalidArgumentError, match="reward_name"):
        Driver(**SHOP, reward_name=name)


def served(arms):
    return {arm.arm: (arm.share, arm.pending) for arm in arms if arm.share or arm.pending}


def test_an_experiment_that_measures_no_more_shows_what_is_served():
    visitors = Visitors(driver := Driver(**shop_with(WINDOWED)))
    visitors.come()
    driver.next_batch(500)
    driver.cancel()
    assert (served(driver.status().arms), driver.status(brief=True).pending) == ({"old": (1, 0)}, 0)
    driver.rollout("new", holdout=0.25)
    visitors.come()
    driver.next_batch(100)
    assert ([arm.share for arm in driver.status().arms], driver.status().pending) == ([0.25, 0.75, 0], 100)
    driver.cancel()
    status = driver.status()
    assert (served(status.arms), served(status.rollout.arms), status.pending) == ({"new": (1, 0)}, {"new": (1, 0)}, 0)
    assert [arm.arm for arm in status.rollout.arms if arm.mean] == ["old", "new"]
