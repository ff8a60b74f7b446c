"""A fault in the traffic raises a warning, and healthy traffic raises none."""

import re
from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import (
    BeatsControl,
    Binary,
    Bounded,
    Continuous,
    Fate,
    InvalidArgumentError,
    NoWorseThan,
    Severity,
    Sums,
)
from stoprule.policies.segments.warnings import HARMED, RARE
from stoprule.server.machine.events import Warned
from tests.support.docs import ROOT, listed
from tests.support.driver import Driver

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.001), "reward": Binary(), "seed": 1}
WINDOWED = USUAL | {"window": HOUR, "missing": 0, "steady": True}
REVENUE = WINDOWED | {"reward": Bounded(0, 100), "goal": BeatsControl("old", tolerance=1)}
EVEN = {"old": 1, "new": 1}


def warned(driver):
    """The severity of each code. A list, which has no policy's state, must show the same."""
    status = driver.status()
    driver.restart()
    assert driver.status(brief=True).warning_details == status.warning_details
    assert "monitor" not in vars(driver.experiment)
    assert all(warning.remedy for warning in status.warning_details)
    return {warning.code: warning.severity for warning in status.warning_details}


def announced(driver):
    return [event.warning.code for event in driver.events if isinstance(event, Warned)]


def test_an_event_above_the_range_is_taken_and_its_sum_is_clipped():
    driver, rng = Driver(**REVENUE | {"combine": "sum"}), np.random.default_rng(1)
    while not driver.result:
        batch = driver.next_batch(500)
        draws = zip(batch.ids, batch.arms, rng.random(500), strict=True)
        orders = {pull: 120 if arm == "new" and draw < 0.1 else 60 for pull, arm, draw in draws if draw < 0.2}
        assert set(driver.report_batch(list(orders), list(orders.values()))) == {Fate.ACCEPTED}
        driver.jump(HOUR)
    assert (driver.result.arm, warned(driver)) == ("new", {})
    assert driver.status().clipped > 0


def test_a_sum_that_comes_back_into_the_range_is_not_counted_as_clipped():
    driver = Driver(**REVENUE | {"combine": "sum"})
    pull, counts = driver.next().id, []
    for amount in (60, 60, 60, -120):
        driver.report(pull, amount)
        counts.append(driver.status().clipped)
    assert counts == [0, 1, 1, 0]


def test_refused_rewards_of_enrolled_pulls_are_counted_and_announced_once():
    driver = Driver(**REVENUE)
    ids = driver.next_for_units(["ann", "bob", "cy"]).ids
    with pytest.raises(InvalidArgumentError, match="between 0 and 100"):
        driver.report(ids[0], 120)
    assert announced(driver) == ["refused_rewards"]
    driver.report_batch([ids[1], 5], [120, 120])
    times = [driver.micros // 1_000, driver.micros - 3_600_000_000]
    assert driver.report_units(["cy", "cy"], [1, 1], times) == [Fate.INVALID] * 2
    assert (driver.status().refused, driver.status().observations) == (3, 0)
    driver.cancel()
    assert (warned(driver), announced(driver)) == ({"refused_rewards": "critical"}, ["refused_rewards"])


@pytest.mark.parametrize("goal", [BeatsControl("old", tolerance=0.01), NoWorseThan("old", by=0.05)])
def test_an_answer_on_no_reward_at_all_is_warned_of_early_and_withheld(goal):
    driver = Driver(**WINDOWED | {"goal": goal})
    driver.next_batch(5_000)
    assert "no_rewards" not in warned(driver)
    driver.jump(HOUR / 4)
    assert warned(driver)["no_rewards"] == "warning"
    driver.jump(HOUR)
    assert (driver.result, announced(driver)) == (None, ["no_rewards"])
    assert (warned(driver)["no_rewards"], warned(driver)["answer_withheld"]) == ("critical", "warning")


@pytest.mark.parametrize("missing", ["discard", "worst"])
def test_many_expiries_are_warned_of(missing):
    driver = Driver(**WINDOWED | {"missing": missing})
    driver.report_batch(driver.next_batch(500).ids[::5], [0, 1] * 50)
    driver.jump(HOUR)
    assert warned(driver)["many_expired"] == "warning"
    assert any(text.startswith("80% of pulls have expired") for text in driver.status().warnings)


def test_a_pull_that_holds_up_the_others_is_named():
    driver = Driver(**USUAL)
    lost, *others = driver.next_batch(3_001).ids
    driver.report_batch(others, [0, 1] * 1_500)
    assert warned(driver) == {"stuck_pull": "warning"}
    assert f"Pull {lost} " in driver.status().warnings[0]
    driver.release([lost])
    assert not warned(driver)


def test_units_that_change_arm_are_counted_and_repeats_are_not():
    driver = Driver(**WINDOWED, lease=HOUR, policy="fixed", weights={"old": 80, "new": 20})
    units = [str(unit) for unit in range(200)]
    before, _ = driver.expose(driver.lease(), units)
    driver.expose(driver.lease(), units)
    assert not warned(driver)
    driver.update(weights={"old": 20, "new": 80})
    after, _ = driver.expose(driver.lease(), units)
    assert driver.status().arm_conflicts == sum(map(str.__ne__, before, after)) > 0
    assert warned(driver) == {"arm_conflicts": "critical"}


def test_an_exposure_at_an_impossible_time_is_invalid():
    driver = Driver(**WINDOWED, lease=HOUR)
    now = driver.micros
    _, fates = driver.expose(driver.lease(), list("abcde"), [now // 1_000, now // 10**6, 2 * now, now - 10**8, 0])
    assert fates == [Fate.INVALID] * 3 + [Fate.ACCEPTED] * 2
    assert warned(driver) == {"refused_exposures": "warning"}


@pytest.mark.parametrize("value", [0, 5.1])
def test_an_arm_that_never_varies_is_explained(value):
    driver = Driver(**USUAL | {"reward": Continuous()})
    driver.report_cohort("day", EVEN, dict.fromkeys(EVEN, Sums(50_000, 50_000 * value, 50_000 * value**2)))
    assert warned(driver) == {"constant_arm": "warning"}
    assert "Bounded" in driver.status().warnings[0]


def test_the_certificate_says_what_cohorts_need():
    driver = Driver(**USUAL | {"reward": Bounded(0, 1, clip=True)})
    with pytest.raises(InvalidArgumentError, match="clip each unit's value"):
        driver.report_cohort("day", EVEN, dict.fromkeys(EVEN, Sums(10, 20, 40)))
    driver.report_cohort("day", EVEN, dict.fromkeys(EVEN, Sums(10, 5, 5)))
    driver.cancel()
    assumptions = " ".join(driver.result.certificate.assumptions)
    assert "when a cohort was sent did not depend on its rewards" in assumptions
    assert "clipped before they were added up" in assumptions


def test_rare_conversions_a_long_window_and_a_pause_stay_quiet():
    driver, rng = Driver(**WINDOWED | {"window": 7 * DAY}), np.random.default_rng(1)
    for day in range(12):
        buyers = [pull for pull in driver.next_batch(1_000).ids if rng.random() < 0.002]
        driver.jump(DAY)
        assert not warned(driver)
        driver.report_batch(buyers, [1] * len(buyers))
        if day == 3:
            driver.pause()
            driver.jump(2 * DAY)
            assert not warned(driver)
            driver.resume()


def test_rewards_out_of_order_stay_quiet():
    driver, rng = Driver(**USUAL), np.random.default_rng(1)
    ids = rng.permutation(driver.next_batch(4_000).ids).tolist()
    for start in range(0, 4_000, 500):
        driver.report_batch(ids[start : start + 500], [0, 1] * 250)
        assert not warned(driver)


async def test_clipped_rewards_over_grpc(client):
    settings = USUAL | {"reward": Bounded(0, 100, clip=True), "goal": BeatsControl("old", tolerance=1)}
    experiment = await client.create("x", **settings)
    batch = await experiment.next_batch(400)
    assert await experiment.report_batch(batch.ids[:1], [float("nan")]) == [Fate.INVALID]
    await experiment.report_batch(batch.ids, [900 if arm == "new" else -5 for arm in batch.arms])
    status = await experiment.status()
    certificate = status.result.certificate
    assert (status.settings.reward, status.clipped, status.refused) == (settings["reward"], 400, 1)
    assert [count.mean for count in certificate.counts] == [0, 100]
    assert any("clipped rewards" in assumption for assumption in certificate.assumptions)
    [warning] = certificate.warning_details
    assert (warning.severity, status.warning_details) == (Severity.WARNING, (warning,))
    assert status.warnings == (warning.text,)


def test_the_manual_lists_every_code():
    source = "".join(path.read_text() for part in ("server", "policies") for path in (ROOT / part).rglob("*.py"))
    codes = set(re.findall(r'(?:WarningDetail|@[A-Z]+\.add)\(\s*(?:code=)?"(\w+)"', source))
    assert listed("docs/warnings.md", "Codes") == codes | {HARMED, RARE}
