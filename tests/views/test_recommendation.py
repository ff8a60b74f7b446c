import shlex
from datetime import timedelta

import pytest

from stoprule.client import BeatsControl, BestArm, Binary, Sums
from stoprule.embedded import EmbeddedClient, ManualClock
from stoprule.views import timing
from stoprule.views.attention import concerns
from stoprule.views.recommendation import recommend
from tests.cli.running import Cli
from tests.server.machine.shop import RATES, SHOP, Visitors
from tests.support.driver import Driver

DAY = timedelta(days=1)
USUAL = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary(), "seed": 1}
EVEN = {"old": 1, "new": 1}


def after(old, new, **settings):
    driver = Driver(**USUAL | settings)
    driver.report_cohort("all", EVEN, {"old": Sums(*old), "new": Sums(*new)})
    return driver


def said(driver):
    advice = recommend(driver.status())
    return advice.headline, advice.command.removeprefix("stoprule "), bool(concerns(driver.status()))


def test_each_result_has_its_next_step():
    winner = after((5_000, 500), (5_000, 900))
    assert said(winner) == ("Ship 'new'.", "rollout x new --holdout 0.1", False)
    winner.rollout("new", holdout=0.1)
    assert said(winner) == ("'new' is shipped.", "cancel x", False)
    assert said(after((5_000, 500), (5_000, 900), goal=BestArm())) == ("Ship 'new'.", "rollout x new", False)
    assert said(after((5_000, 900), (5_000, 500))) == ("Ship nothing.", "prune x", False)
    assert said(after((50, 5), (50, 5), max_pulls=100)) == ("Ship nothing on this evidence.", "plan --help", False)


def test_a_fault_in_the_data_comes_before_any_answer():
    assert said(after((5_000, 500), (4_000, 900), on_mismatch="warn")) == ("Fix the data first.", "export x", False)
    lopsided = after((5_000, 500), (4_000, 400))
    assert said(lopsided) == ("Fix the data first.", "cancel x", True)
    lopsided.cancel()
    assert said(lopsided) == ("Ship nothing on this evidence.", "plan --help", False)


def test_an_experiment_that_loses_all_its_rewards_does_not_look_healthy():
    driver = Driver(**USUAL, window=4 * DAY, missing=0)
    driver.next_batch(3_000)
    driver.wait(DAY)
    assert said(driver) == ("Fix the data first.", "pause x", True)


def test_a_running_experiment_says_what_it_waits_for():
    driver = Driver(
        **USUAL, window=DAY, missing=0, period=7 * DAY, min_duration=14 * DAY, deadline=30 * DAY, max_pulls=900
    )
    driver.report_batch(driver.next_batch(100).ids[:11], [1.0] * 11)
    text = " ".join(timing.waits(driver.status()))
    for words in (
        "89 pulls",
        "11 rewards",
        "ends at 22 Jan",
        "end at 29 Jan",
        "after 14 Feb",
        "800 pulls left",
        "was at 15 Jan",
    ):
        assert words in text
    driver.pause()
    assert said(driver) == ("Resume it, or cancel it.", "resume x", False)


def test_traffic_that_has_stopped_needs_attention():
    clock = ManualClock()
    with EmbeddedClient(clock=clock) as client:
        experiment = client.create("x", **USUAL, window=7 * DAY, missing=0)
        clock.advance(2 * DAY)
        assert not concerns(experiment.status())
        clock.advance(DAY)
        status = experiment.status()
        assert (recommend(status).headline, bool(concerns(status))) == ("Check why the traffic has stopped.", True)
        assert not experiment.pause().traffic_stopped
        experiment.resume()
        experiment.next("ann")
        clock.advance(6 * DAY)
        assert not experiment.status().traffic_stopped
        clock.advance(2 * DAY)
        assert experiment.status().traffic_stopped


def test_an_unsafe_arm_that_is_still_served_is_to_be_retired():
    driver = Driver(**SHOP | {"goal": BeatsControl("old")}, policy="fixed")
    Visitors(driver, RATES | {None: dict.fromkeys(RATES[None], 0.2)}).come(600)
    assert said(driver)[1:] == ("retire x bold --now", True)


@pytest.mark.parametrize("arm", ["--json", "it's $(new)", "a b"])
def test_the_command_can_be_pasted_whatever_the_names(server, client, name, arm):
    experiment = client.create(name, **USUAL | {"arms": ["old", arm]})
    experiment.report_aggregate("all", weights={"old": 1, arm: 1}, sums={"old": (5_000, 500), arm: (5_000, 900)})
    Cli(server.address)("", *shlex.split(recommend(experiment.status()).command)[1:])
    assert experiment.status().rollout.arm == arm


def test_an_answer_from_less_than_a_week_says_so():
    assert "less than a week" in recommend(after((5_000, 500), (5_000, 900)).status()).reason
    slow = after((50, 5), (50, 9))
    slow.jump(7 * DAY)
    slow.report_cohort("more", EVEN, {"old": Sums(5_000, 500), "new": Sums(5_000, 900)})
    assert recommend(slow.status()).reason.endswith("(exact).")


def test_no_pulls_are_promised_where_the_answer_is_withheld():
    assert timing.pulls_to_come(after((5_000, 500), (5_000, 520)).status())
    assert timing.pulls_to_come(after((5_000, 500), (4_000, 420)).status()) is None


def test_a_lift_of_a_rate_stays_within_100_points():
    assert after((20, 0), (20, 20)).status().arms[1].lift.high == 1
