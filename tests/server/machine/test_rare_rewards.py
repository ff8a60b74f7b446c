"""Unbounded rewards: an answer waits until a rare one could have shown up, and says how far its sample reaches."""

from datetime import timedelta

import numpy as np
import pytest

from benchmarks import awkward_users, rare_rewards
from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Continuous, Metric, NoWorseThan
from stoprule.policies.design.sums import Sums
from stoprule.wire.audit.verifier import VerificationError, verify_record
from tests.support.driver import Driver

HOUR, FASTER, FEWEST = timedelta(hours=1), BeatsControl("a", tolerance=5, minimize=True), 1_845


def driven(**settings):
    return Driver(**{"arms": ("a", "b"), "goal": FASTER, "reward": Continuous(), "seed": 1} | settings)


def latencies(is_b, rng, time_outs=0):
    usual = np.where(is_b, 170, 200) * rng.lognormal(0, 0.3, len(is_b))
    return np.where(is_b & (rng.random(len(is_b)) < time_outs), 300_000, usual)


def run(driver, batches=40, time_outs=0):
    """Gives each arm's latencies, in the order of issue."""
    rng, seen = np.random.default_rng(0), {arm: [] for arm in driver.experiment.settings.arms}
    for _ in range(batches):
        batch = driver.next_batch(300)
        values = latencies(is_b := np.array(batch.arms) == "b", rng, time_outs).tolist()
        guarded = driver.experiment.settings.metrics
        driver.report_columns(
            batch.ids, {None: (1.0 * is_b).tolist(), "latency": values} if guarded else {None: values}
        )
        for arm, value in zip(batch.arms, values, strict=True):
            seen[arm].append(value)
        driver.jump(HOUR)
        driver.restart()
        if driver.result:
            break
    return seen


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"policy": "fixed"},
        {"period": 3 * HOUR},
        {"goal": BestArm(5, minimize=True)},
        {"goal": BeatsControl("b", tolerance=5, minimize=True)},
        {
            "goal": BeatsControl("a", tolerance=0.1),
            "reward": Binary(),
            "metrics": {"latency": Metric(Continuous(), NoWorseThan("a", 10, 5, minimize=True))},
        },
    ],
    ids=["auto", "fixed", "period", "best arm", "none", "guardrail"],
)
def test_an_easy_answer_waits_says_so_and_names_what_was_seen(settings):
    run(waiting := driven(**settings), batches=7)
    status = waiting.status()
    assert not status.result
    assert [warning.code for warning in status.warning_details] == ["awaits_rare_rewards"]
    assert status.pulls_left > FEWEST / 2

    seen = run(driver := driven(**settings))
    certificate = driver.result.certificate
    [reach] = certificate.claim_parts.reaches
    assert (reach.one_in, reach.metric) == ((590, "latency") if "metrics" in settings else (500, None))
    for counted, shown in zip(certificate.counts, reach.shown, strict=True):
        assert FEWEST <= counted.count < 1.5 * FEWEST
        assert (shown.least, shown.greatest) == tuple(end(seen[shown.arm][: counted.count]) for end in (min, max))
        assert f"'{shown.arm}' from {shown.least:g} to {shown.greatest:g}" in certificate.claim
    assert not certificate.warnings
    assert verify_record(driver.record()) == driver.result


def test_auto_goes_back_to_the_arms_that_none_waits_for_and_a_retired_one_ends_the_wait():
    settings = {"arms": ("a", "b", "c"), "goal": AboveThreshold(100, minimize=True)}
    run(driver := driven(**settings))
    assert driver.result.outcome == "none"
    assert min(own.count for own in driver.result.certificate.counts) >= 2_192
    run(driver := driven(**settings), batches=8)
    driver.retire("c")
    run(driver)
    assert driver.result.certificate.claim_parts.reason == "retired_in_the_way"


def test_a_time_out_too_rare_to_have_come_lies_outside_the_claim():
    run(driver := driven(), time_outs=1 / 5_000)
    claim = driver.result.certificate
    assert driver.result.arm == "b"
    assert claim.claim_parts.reaches[0].shown[1].greatest < 1_000
    assert "This leaves out rewards beyond those that each arm has shown" in claim.claim
    assert "a larger one less than once in 500 pulls" in claim.claim


def test_one_time_out_after_the_wealth_was_won_holds_the_answer_back():
    run(driver := driven(), batches=11)
    batch = driver.next_batch(10)
    driver.report_batch(batch.ids, [30_000 if place == batch.arms.index("b") else 190 for place in range(10)])
    run(driver, batches=8)
    assert not driver.result


def test_cohorts_wait_too_and_claim_no_extremes():
    driver, rng = driven(), np.random.default_rng(0)
    for cohort in range(4):
        assert not driver.result
        values = {arm: latencies(np.full(500, arm == "b"), rng) for arm in "ab"}
        sums = {arm: Sums(500, own.sum(), own @ own) for arm, own in values.items()}
        driver.report_cohort(str(cohort), {"a": 1, "b": 1}, sums)
    assert "beyond those that each arm has shown. With 95% confidence" in driver.result.certificate.claim
    assert verify_record(driver.record()) == driver.result


def test_altered_extremes_do_not_verify():
    run(driver := driven())
    record = driver.record()
    record.epochs[3].extremes.greatest[1] = 30_000
    with pytest.raises(VerificationError, match="no rewards have both its extremes and its squares"):
        verify_record(record)
    record = driver.record()
    record.result.certificate.claim_parts.reaches[0].one_in = 5_000
    with pytest.raises(VerificationError, match="one_in is 5000"):
        verify_record(record)


@pytest.mark.parametrize(
    ("case", "runs"), [(rare_rewards.TIME_OUTS, 30), (rare_rewards.MORE_SKEWED, 100)], ids=["time-outs", "skew"]
)
def test_rare_rewards_that_fool_the_wealth_alone_do_not_pass_the_gate(case, runs):
    def wrong(version):
        return sum(rare_rewards.by_cohorts(case, rng, version) for rng in np.random.default_rng(0).spawn(runs))

    assert wrong(3) <= 0.05 * runs < wrong(2)


@pytest.mark.parametrize("trial", list(awkward_users.moving_splits())[:3], ids=lambda trial: trial.name)
def test_a_ratio_that_drifts_while_the_split_moves_makes_no_winner(trial):
    assert not any(awkward_users.is_wrong(trial, rng) for rng in np.random.default_rng(0).spawn(3))
