"""An answer of several arms: each is announced where an answer could be given, and is never withdrawn."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.faulty_data import Shop, late_conversions
from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    Metric,
    NoWorseThan,
    SubGaussian,
)
from stoprule.policies.core.faults import Fault
from stoprule.server.machine.events import Certified
from stoprule.views import answers
from stoprule.views.recommendation import recommend
from stoprule.wire.audit.verifier import VerificationError, verify_record
from stoprule.wire.codecs.result_codec import result_to_proto
from tests.support.driver import Driver
from tests.support.people import DAY, HOUR, experiment, run_cohorts, run_users

ALL = AboveThreshold(0.5, tolerance=0.05, count="all")
MEANS = {"good": 0.65, "bad": 0.2, "best": 0.9, "poor": 0.35}
TIED = {"best": 0.9, "tied": 0.5, "bad": 0.1}
PEOPLE = {"old": 0.05, "fast": 0.12, "slow": 0.062, "worse": 0.03}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def driver_of(means, goal=ALL, **settings):
    return Driver(arms=list(means), goal=goal, **{"reward": Binary(), "seed": 1} | settings)


def play(driver, means, rng, until=lambda status: False, batches=2_000, size=20):
    for _ in range(batches):
        if driver.result or until(driver.status(brief=True)):
            break
        if (batch := driver.next_batch(size)).ids:
            driver.report_batch(batch.ids, [float(rng.random() < means[arm]) for arm in batch.arms])
    return driver.result


def announced(driver):
    return [event.arm.arm for event in driver.events if isinstance(event, Certified)]


def verified(driver):
    assert verify_record(driver.record()) == driver.result
    return driver.result


@pytest.mark.parametrize("policy", ["auto", "fixed"])
def test_all_good_arms_are_announced_in_turn_and_the_best_comes_first(policy, rng):
    driver = driver_of(MEANS, policy=policy)
    play(driver, MEANS, rng, until=lambda status: status.certified)
    driver.restart()
    status = driver.status()
    assert (status.certified, status.result, str(answers.headline(status))) == (("best",), None, "So far: 'best'")
    assert status.announcements[0].claim.startswith("The mean of 'best' is above 0.5. It rests on the traffic from")
    assert 0 < status.progress < 1
    assert status.pulls_left_low < status.pulls_left_high
    play(driver, MEANS, rng)
    result = verified(driver)
    assert (result.outcome, result.arm, result.arms, result.complete) == ("arm", "best", ("best", "good"), True)
    assert announced(driver) == list(driver.status().certified) == ["best", "good"]
    assert result.certificate.claim.startswith(
        "The means of 'best' and 'good' are each above 0.5. No other arm's mean is above 0.55. It rests on"
    )
    assert recommend(driver.status()).headline.startswith("Ship 'best'")


@pytest.mark.parametrize("policy", ["auto", "fixed"])
def test_an_announced_arm_gets_no_more_traffic_and_stays_though_it_breaks(policy, rng):
    driver = driver_of(TIED, AboveThreshold(0.5, count="all"), max_pulls=1_500, policy=policy)
    play(driver, TIED, rng, until=lambda status: status.pulls > 300)
    assert driver.status().certified == ("best",)
    before = driver.status().arms[0].count
    play(driver, TIED | {"best": 0}, rng)
    result = verified(driver)
    assert (result.outcome, result.arms, result.complete) == ("arm", ("best",), False)
    assert driver.status().arms[0].count == before
    assert result.certificate.claim_parts.undecided == ("tied", "bad")
    assert result.certificate.claim.endswith(
        "The answer is incomplete: the budget of 1,500 pulls ran out. Nothing is certified of 'tied' or 'bad'."
    )
    assert str(answers.headline(driver.status())) == "At least 'best'"


def test_the_users_weights_go_on_among_the_arms_that_are_not_announced(rng):
    driver = driver_of(TIED, AboveThreshold(0.5, count="all"), policy="fixed", weights={"best": 4, "tied": 3, "bad": 1})
    play(driver, TIED, rng, until=lambda status: status.pulls > 300)
    assert [arm.share for arm in driver.status().arms] == pytest.approx([0, 0.75, 0.25])


def test_cancelling_keeps_the_announced_arms_and_switches_nobody(rng):
    driver = driver_of(TIED, AboveThreshold(0.5, count=2))
    play(driver, TIED, rng, until=lambda status: status.certified)
    driver.cancel()
    result = verified(driver)
    assert (result.outcome, result.arm, result.arms) == ("cancelled", None, ("best",))


def test_it_names_no_more_arms_than_were_asked_for(rng):
    means = dict.fromkeys("abcdef", 0.95)
    driver = driver_of(means, AboveThreshold(0.3, count=2), policy="fixed")
    play(driver, means, rng, size=300)
    assert len(verified(driver).arms) == len(announced(driver)) == 2
    assert "No other" not in driver.result.certificate.claim


def test_with_no_good_arm_the_answer_is_none(rng):
    means = {"a": 0.2, "b": 0.3}
    driver = driver_of(means)
    play(driver, means, rng)
    assert (verified(driver).outcome, driver.result.arms, driver.result.complete) == ("none", (), True)


def test_a_retired_arm_stays_certified_and_is_not_the_one_that_traffic_gets(rng):
    driver = driver_of(MEANS)
    play(driver, MEANS, rng, until=lambda status: status.certified)
    driver.retire("best", now=True)
    play(driver, MEANS, rng)
    assert verified(driver).arms == ("good", "best")


def test_an_added_arm_can_be_named(rng):
    driver = driver_of(MEANS, max_arms=6)
    play(driver, MEANS, rng, until=lambda status: status.certified)
    driver.add_arm("late")
    play(driver, MEANS | {"late": 0.8}, rng)
    assert set(verified(driver).arms) == {"best", "good", "late"}


def test_no_arm_is_announced_within_the_minimum_duration(rng):
    driver = driver_of(TIED, AboveThreshold(0.5, count="all"), min_duration=HOUR)
    play(driver, TIED, rng, batches=30)
    assert not announced(driver)
    driver.wait(HOUR)
    assert announced(driver) == ["best"]


def test_an_arm_with_unbounded_rewards_is_announced_only_through_the_gate(rng):
    means = {"a": 3.0, "b": 1.2, "c": 0.0}
    driver = driver_of(means, AboveThreshold(1, count="all"), reward=Continuous())
    while not driver.result:
        batch = driver.next_batch(200)
        driver.report_batch(batch.ids, [rng.normal(means[arm]) for arm in batch.arms])
        status = driver.status(brief=True)
        assert "a" not in status.certified or driver.status().arms[0].count >= 500 * np.log(4 / 0.05)
    [reach] = verified(driver).certificate.announcements[0].claim_parts.reaches
    assert (driver.result.arms, len(reach.shown)) == (("a", "b"), 1)


def test_an_arm_that_fails_a_guardrail_is_not_named(rng):
    rates = {"old": (0.3, 0.9), "safe": (0.6, 0.9), "unsafe": (0.8, 0.3), "fine": (0.5, 0.9)}
    metrics = {"kept": Metric(Binary(), NoWorseThan("old", 0.2, tolerance=0.05))}
    driver = driver_of(rates, BeatsControl("old", tolerance=0.05, count="all"), metrics=metrics)
    while not driver.result:
        batch = driver.next_batch(50)
        bought, kept = (rng.random((2, len(batch.ids))) < np.array([rates[arm] for arm in batch.arms]).T) * 1.0
        driver.report_columns(batch.ids, {None: bought.tolist(), "kept": kept.tolist()})
    assert verified(driver).arms == ("safe", "fine")
    assert "Put out: 'unsafe' by 'kept'." in driver.result.certificate.claim


@pytest.mark.parametrize("steady", [True, False])
def test_an_arm_that_harms_a_segment_is_not_named(steady, rng):
    rates = {"old": (0.2, 0.2), "fine": (0.3, 0.3), "unfair": (0.05, 0.5), "better": (0.4, 0.4)}
    devices, each = ["mobile", "desktop"], NoWorseThan("old", by=0.05, tolerance=0.02, each="device")
    goal = BeatsControl("old", tolerance=0.02, count="all")
    driver = driver_of(rates, goal, segments={"device": devices}, guardrail=each, steady=steady)
    while not driver.result:
        kinds, units = rng.integers(2, size=600).tolist(), [f"{driver.now}-{user}" for user in range(600)]
        batch = driver.next_for_units(units, segments={"device": [devices[kind] for kind in kinds]})
        chances = [rates[arm][kind] for arm, kind in zip(batch.arms, kinds, strict=True)]
        driver.jump(HOUR)
        driver.report_batch(batch.ids, (1.0 * (rng.random(600) < chances)).tolist())
        driver.jump(DAY - HOUR)
    result = verified(driver)
    assert (result.arms, set(announced(driver)), result.complete) == (("better", "fine"), {"better", "fine"}, True)
    [failure] = result.certificate.claim_parts.failures
    assert (failure.arm, failure.segment.value) == ("unfair", "mobile")
    assert "within each of these values of 'device'" in result.certificate.announcements[0].claim


@pytest.mark.faults  # Sixteen experiments of up to two weeks.
@pytest.mark.parametrize("goal", [BeatsControl("old", tolerance=0.1, count="all"), BestArm(0.1, count=2)], ids=str)
@pytest.mark.parametrize("reward", [Binary(), Bounded(0, 1), SubGaussian(0.5), Continuous()], ids=str)
@pytest.mark.parametrize("steady", [True, False])
def test_every_reward_model_with_units_a_window_and_a_covariate(goal, reward, steady, rng):
    rates = {"old": 0.3, "good": 0.55, "bad": 0.2, "best": 0.7}
    driver = driver_of(rates, goal, reward=reward, steady=steady, window=HOUR, missing="discard")
    while not driver.result:
        keen, units = rng.random(2_000), [f"{driver.now}-{user}" for user in range(2_000)]
        batch = driver.next_for_units(units, covariates=keen.tolist())
        bought = rng.random(2_000) < [rates[arm] for arm in batch.arms] + 0.4 * (keen - 0.5)
        driver.report_batch(batch.ids, (1.0 * bought).tolist())
        driver.jump(DAY)
    assert (verified(driver).arms, driver.result.complete) == (("best", "good"), True)
    expected = {arm.arm for arm in driver.status().arms if arm.expected_lift}
    assert expected == ({"best", "good"} if goal.control else set())


@pytest.mark.parametrize("by_cohorts", [False, True])
def test_by_whole_weeks_each_arm_has_its_own_dates(by_cohorts, rng):
    driver = experiment(tuple(PEOPLE), BeatsControl("old", tolerance=0.005, count="all"))
    if by_cohorts:
        run_cohorts(driver, PEOPLE, rng, range(140), 1_000)
    else:
        run_users(driver, PEOPLE, rng, 140, 1_000)
    fast, slow = (each.claim_parts for each in verified(driver).certificate.announcements)
    assert (driver.result.arms, fast.periods, fast.end_time - fast.start_time) == (("fast", "slow"), 1, 7 * DAY)
    assert slow.periods > 1
    assert driver.result.certificate.claim.startswith(
        "The mean of 'fast' is above that of 'old', on average over the whole week from 2027-01-15 08:00 to 2027-01-22"
        f" 08:00 UTC. The mean of 'slow' is above that of 'old', on average over the {slow.periods} whole weeks"
    )


def test_a_reading_in_the_first_minutes_announces_no_arm_and_the_last_reading_does(rng):
    driver = driver_of(TIED, AboveThreshold(0.5, count="all"), deadline=DAY)
    driver.report(unit="ann", reward=float(driver.next("ann").arm == "best"))
    play(driver, TIED, rng, batches=10, size=200)
    assert not announced(driver)
    driver.jump(DAY)
    assert (verified(driver).arms, driver.result.complete) == (("best",), False)
    assert "which make no whole week" in driver.result.certificate.claim


def test_a_reading_in_the_first_minutes_may_give_the_whole_answer(rng):
    driver = driver_of(MEANS)
    driver.report(unit="ann", reward=float(driver.next("ann").arm == "best"))
    play(driver, MEANS, rng, size=200)
    assert (verified(driver).arms, driver.result.complete, announced(driver)) == (("best", "good"), True, [])


@pytest.mark.parametrize("steady", [True, False])
def test_an_arm_that_late_rewards_could_reverse_is_not_announced(steady):
    goal, visit = BeatsControl("old", count="all"), late_conversions({"old": 0.3, "new": 0.3}, late={"old": 0.5})
    settings = {"seed": 1, "goal": goal, "reward": Binary(), "steady": steady, "deadline": 7 * DAY + HOUR}
    withheld = Shop(Driver, **settings).run(visit).driver
    assert (verified(withheld).outcome, withheld.result.arms, announced(withheld)) == ("inconclusive", (), [])
    assert announced(Shop(Driver, **settings, on_mismatch="warn").run(visit).driver) == ["new"]


@pytest.mark.parametrize("steady", [True, False])
@pytest.mark.parametrize(("new", "stuck", "arm"), [(0.29, 0.5, None), (0.45, 0.02, "new")])
def test_an_announced_arm_that_later_faults_undo_is_not_served(new, stuck, arm, steady, rng):
    """Some of the control's conversions of the first week come only on the tenth day, and the weeks then restart."""
    goal, rates = BeatsControl("old", count="all"), {"old": 0.3, "new": new}
    driver = experiment(("old", "new", "tie"), goal, steady=steady, window=DAY, missing=0, deadline=30 * DAY)
    late = {}
    for day in range(30):
        batch = driver.next_batch(400)
        rates["tie"] = 0.3 * (1 - stuck * (day < 7))
        converted = {pull: own for pull, own in zip(batch.ids, batch.arms, strict=True) if rng.random() < rates[own]}
        late |= {
            pull: driver.micros for pull, own in converted.items() if own == "old" and day < 7 and rng.random() < stuck
        }
        prompt = [pull for pull in converted if pull not in late]
        driver.report_batch(prompt, [1.0] * len(prompt))
        if day == 10:
            driver.report_batch(list(late), [1.0] * len(late), list(late.values()))
            driver.update(caps={"tie": 0.9})
        driver.jump(DAY)
        driver.restart()
    driver.jump(2 * DAY)
    assert (verified(driver).arm, driver.result.arms) == (arm, ("new",))
    assert ("showed after 'new' was announced" in driver.result.certificate.claim) == (arm is None)


@pytest.mark.parametrize("steady", [True, False])
def test_the_top_arms(steady, rng):
    rates = {"a": 0.2, "b": 0.5, "c": 0.1, "d": 0.4, "e": 0.3}
    driver = experiment(tuple(rates), BestArm(0.02, count=2), steady=steady)
    run_users(driver, rates, rng, 0.5, 600)
    assert driver.status().pulls_left_high > 0
    run_users(driver, rates, rng, 70, 600)
    assert (verified(driver).arms, announced(driver)) == (("b", "d"), [])
    assert driver.result.certificate.claim.startswith(
        "The means of 'b' and 'd' are each among the 2 highest, or below the last of those by at most 0.02"
    )


@pytest.mark.parametrize(
    ("policy", "goal"),
    [
        ("hdoc", AboveThreshold(0.5, count="all")),
        ("bracket-ucb", AboveThreshold(0.5, count=2)),
        ("lucb", BestArm(0.3, count=2)),
    ],
)
def test_the_published_rules_are_served_in_full(policy, goal, rng):
    means = {"good": 0.85, "bad": 0.1, "best": 0.98}
    driver = driver_of(means, goal, policy=policy, max_pulls=20_000)
    play(driver, means, rng, batches=5)
    driver.restart()
    play(driver, means, rng)
    assert (verified(driver).arms, driver.result.complete) == (("best", "good"), True)
    assert len(announced(driver)) == 2 * (policy != "lucb")


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"epochs": 1}, "announcements.0..arm is not certified after 1 epochs"),
        ({"arm": "poor"}, "announcements.0..arm is not certified"),
        ({"claim": "The mean of 'best' is above 0.8."}, "announcements.0..claim is"),
        ({"faults": (Fault("late", None, "best", unknown=500),)}, "faults could reverse the answer"),
        ({"epochs": 10**6}, "result"),
    ],
)
def test_verify_refuses_an_announcement_that_the_epochs_do_not_bear_out(change, problem, rng):
    driver = driver_of(MEANS)
    result, record = play(driver, MEANS, rng), driver.record()
    first, *others = result.certificate.announcements
    forged = replace(result.certificate, announcements=(replace(first, **change), *others))
    record.result.CopyFrom(result_to_proto(replace(result, certificate=forged)))
    with pytest.raises(VerificationError, match=problem):
        verify_record(record)


@pytest.mark.parametrize("arms", [("best",), ("best", "good", "poor")])
def test_verify_refuses_another_list_of_arms(arms, rng):
    driver = driver_of(MEANS)
    result, record = play(driver, MEANS, rng), driver.record()
    record.result.CopyFrom(result_to_proto(replace(result, arms=arms)))
    with pytest.raises(VerificationError, match=r"result\.arms"):
        verify_record(record)
