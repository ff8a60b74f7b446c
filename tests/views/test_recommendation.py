import shlex
from dataclasses import replace
from datetime import timedelta
from itertools import product

import pytest

from stoprule.client import AboveThreshold, BeatsControl, BestArm, Binary, Metric, NoWorseThan, Sums
from stoprule.embedded import EmbeddedClient, ManualClock
from stoprule.views import answers, health, scorecard, timing
from stoprule.views.attention import concerns
from stoprule.views.recommendation import Advice, recommend
from tests.cli.running import Cli
from tests.server.machine.shop import RATES, SHOP, Visitors
from tests.support.driver import Driver
from tests.views.shop import MONDAY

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
    assert said(winner) == ("Ship 'new', if other days are alike.", "rollout x new --holdout 0.1", False)
    winner.rollout("new", holdout=0.1)
    assert said(winner) == ("Wait for the holdout to measure 'new'.", "cancel x", False)
    assert said(after((5_000, 500), (5_000, 900), goal=BestArm(), steady=True)) == (
        "Ship 'new'.",
        "rollout x new",
        False,
    )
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
        "89 are pending",
        "so far: 11.",
        "ends at 22 Jan",
        "ends at 29 Jan",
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


def test_an_answer_that_assumes_steady_means_says_so_until_it_has_seen_a_week():
    hasty = after((5_000, 500), (5_000, 900))
    assert "other days may differ" in answers.scope(hasty.status())[0]
    slow = after((50, 5), (50, 9))
    slow.jump(7 * DAY)
    slow.report_cohort("more", EVEN, {"old": Sums(5_000, 500), "new": Sums(5_000, 900)})
    assert said(slow)[0] == "Ship 'new'."
    assert answers.scope(slow.status()) == [
        "The answer assumes that the means are steady.",
        "The risk of a wrong answer is at most 5%.",
    ]


def judged(hits, refunds=None, **settings):
    """The recommendation after one cohort of 10,000 pulls for each arm."""
    driver = Driver(**USUAL | {"arms": list(hits), "steady": True, "reward_name": "sale"} | settings)
    sums = [{arm: Sums(10_000, count) for arm, count in own.items()} for own in (hits, refunds or {})]
    driver.report_cohort("all", dict.fromkeys(hits, 1), sums[0], metrics={"refund": sums[1]} if refunds else {})
    advice = recommend(driver.status())
    return f"{advice.headline} {advice.reason}"


@pytest.mark.parametrize(
    ("hits", "settings", "text"),
    [
        (
            {"old": 1_000, "new": 1_500, "dull": 700},
            {},
            "Ship 'new'. Expect a lift of about +4.9 points over 'old' on 'sale'."
            " 'dull' falls short, with a lift of -3.0 points.",
        ),
        (
            {"old": 1_000, "new": 800},
            {},
            "Ship nothing. On 'sale', no arm's lift over 'old' is above +1 point."
            " 'new' falls short, with a lift of -2.0 points.",
        ),
        (
            {"a": 1_000, "b": 1_500, "c": 1_200},
            {"goal": BestArm(0.01)},
            "Ship 'b'. 'b' has a mean of 15.0% on 'sale'. The best of the rest is 'c', with a mean of 12.0%.",
        ),
        (
            {"a": 1_000, "b": 500},
            {"goal": AboveThreshold(0.07, 0.01, minimize=True)},
            "Ship 'b'. 'b' has a mean of 5.0% on 'sale', where lower is better; the mean is shown to be below 7%."
            " 'a' falls short, with a mean of 10.0%.",
        ),
        (
            {"old": 1_000, "new": 950},
            {"goal": NoWorseThan("old", 0.03, 0.01)},
            "Ship 'new'. Expect a lift of about -0.6 points over 'old' on 'sale';"
            " the lift is shown to be above -3 points.",
        ),
        (
            {"old": 1_000, "new": 1_500},
            {
                "refunds": {"old": 200, "new": 800},
                "metrics": {"refund": Metric(Binary(), NoWorseThan("old", 0.02, 0.01, minimize=True))},
            },
            "Ship nothing. No arm clearly passes the goal and every guardrail."
            " 'new' failed the guardrail on 'refund', with a lift of +6.0 points against a limit of +2 points.",
        ),
    ],
)
def test_the_reason_is_in_the_scorecards_units(hits, settings, text):
    assert judged(hits, **settings) == text


def test_an_arm_that_is_not_shown_to_be_the_best_still_says_why_the_best_converter_lost():
    guard = {"refund": Metric(Binary(), NoWorseThan("old", 0.02, 0.01, minimize=True))}
    hits = {"old": 1_000, "new": 1_550, "fair": 1_500, "pushy": 2_000}
    text = judged(hits, dict.fromkeys(hits, 200) | {"pushy": 800}, metrics=guard)
    assert "'pushy' failed a guardrail, and 'new' is not shown to be the best, as 'fair' is still" in text


def test_an_arm_that_is_far_behind_is_no_rival():
    text = judged({"old": 1_000, "new": 2_000, "dull": 1_450})
    assert text.endswith("on 'sale'. 'dull' is well behind, with a lift of +4.5 points.")


def test_a_guardrail_that_failed_in_one_segment_is_quoted_there():
    guard = Metric(Binary(), NoWorseThan("old", 0.03, 0.01, minimize=True, each="device"))
    with EmbeddedClient(clock=ManualClock(MONDAY + 7 * DAY)) as client:
        experiment = client.create("x", **USUAL, segments={"device": ["phone", "desk"]}, metrics={"refund": guard})
        for day, (device, refunds) in product(range(7), (("phone", 160), ("desk", 40))):
            sums = {"old": (1_000, 100), "new": (1_000, 150)}
            told = {"metrics": {"refund": sums | {"new": (1_000, refunds)}}, "segments": {"device": device}}
            experiment.report_aggregate(f"{day} {device}", weights=EVEN, sums=sums, time=MONDAY + day * DAY, **told)
        reason = recommend(experiment.status()).reason
    assert "on 'refund' where 'device' is 'phone', with a lift of +6.0 points against a limit of +3 points" in reason


@pytest.mark.parametrize(
    ("hits", "goal", "words"),
    [
        ({"old": 1_000, "new": 1_500}, BeatsControl("old", 0.02, 0.01), "about +4.9 points"),
        ({"old": 1_000, "new": 1_500}, BeatsControl("old", 0.02, 0.01, relative=True), "about +"),
        ({"old": 1_500, "new": 1_000}, BeatsControl("old", 0.02, 0.01, minimize=True), "barely below -2 points"),
        ({"old": 1_000, "new": 1_500}, BeatsControl("old", 0.0204, 0.01), "barely above +2.04 points"),
        ({"old": 1_000, "new": 1_500}, BeatsControl("old", 0, 0.01), "barely above 0 points"),
    ],
)
def test_an_expected_lift_never_reads_as_the_bar_or_short_of_it(hits, goal, words):
    status = after(*((10_000, count) for count in hits.values()), goal=goal, steady=True).status()
    if words.startswith("barely"):
        marginal = replace(status.arms[1], expected_lift=goal.sign * (goal.margin + 1e-5))
        status = replace(status, arms=(status.arms[0], marginal))
    reason = recommend(status).reason
    assert reason.startswith(f"Expect a lift of {words}")
    assert ("is shown to be" in reason) == words.startswith("about")
    assert all(words in shown for shown in (scorecard.cards(status)[0].scores["new"].expected, repr(status)))


def test_an_arm_that_was_announced_is_still_recommended_after_a_cancellation():
    driver = Driver(**USUAL | {"arms": ["old", "new", "dull"], "goal": BeatsControl("old", count="all")}, steady=True)
    sums = {"old": Sums(5_000, 500), "new": Sums(5_000, 900), "dull": Sums(5_000, 505)}
    driver.report_cohort("all", dict.fromkeys(sums, 1), sums)
    driver.cancel()
    assert said(driver)[:2] == ("Ship 'new'.", "rollout x new --holdout 0.1")


def test_a_stuck_pull_is_named_in_its_warning_until_it_is_expired():
    driver = Driver(**USUAL)
    stuck = driver.next().id
    while not (warning := health.find(driver.status(), "stuck_pull")):
        ids = driver.next_batch(200).ids
        driver.report_batch(ids, [0.0] * len(ids))
    assert warning.pull_id == stuck
    driver.expire([stuck])
    assert said(driver)[0] != "Fix the data first."


def test_a_rollout_is_green_only_on_the_holdouts_word():
    def serve(rates):
        batch = driver.next_batch(300)
        driver.report_batch(batch.ids, [float(place % 10 < rates[arm]) for place, arm in enumerate(batch.arms)])
        return recommend(driver.status())

    driver = after((5_000, 500), (5_000, 900))
    driver.rollout("new", holdout=0.5)
    assert recommend(driver.status()).reason.startswith("The holdout has not measured its lift yet.")
    level = serve({"old": 3, "new": 3})
    assert (level.advice, "does not yet show whether it helps" in level.reason) == (Advice.WAIT, True)
    assert [serve({"old": 1, "new": 9}).advice for _ in range(2)][-1] is Advice.SHIP
    driver.rollout("old")
    back = recommend(driver.status())
    assert (back.headline, back.reason[:26]) == ("Everyone gets the control, 'old'.", "Against the holdout, 'new'")


def test_no_pulls_are_promised_where_the_answer_is_withheld():
    assert after((5_000, 500), (4_000, 420)).status().progress is None
    assert timing.pulls_to_come(after((5_000, 500), (5_000, 520)).status())
    assert timing.pulls_to_come(after((5_000, 500), (4_000, 420)).status()) is None


def test_a_lift_of_a_rate_stays_within_100_points():
    assert after((20, 0), (20, 20)).status().arms[1].lift.high == 1
