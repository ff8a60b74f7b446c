"""Covariates from the pull to the certificate, and back from the record."""

from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import (
    BeatsControl,
    BestArm,
    Bounded,
    Continuous,
    InvalidArgumentError,
    Metric,
    NoWorseThan,
)
from stoprule.policies.design.sums import CovariateSums, Sums
from stoprule.policies.wording.assumptions import COVARIATE
from stoprule.wire.audit.verifier import VerificationError, verify_record
from stoprule.wire.types.failures import ConflictError
from tests.support.driver import Driver

HOUR, EVEN = timedelta(hours=1), {"a": 1, "b": 1}
GOAL = BeatsControl("a", tolerance=0.02)


def driven(**settings):
    return Driver(
        **{"arms": ("a", "b"), "goal": GOAL, "reward": Bounded(0, 1), "seed": 1, "steady": "period" not in settings}
        | settings
    )


def run(driver, lift=0.03, covariate=lambda known: known, batches=40):
    """Every metric is mostly the covariate. With a window, a few rewards are never sent."""
    rng, settings = np.random.default_rng(1), driver.experiment.settings
    for number in range(batches):
        known, noise, units = rng.random(150), rng.random(150), [f"{number} {place}" for place in range(150)]
        if settings.lease:
            arms, _ = driver.expose(driver.lease(), units, covariates=covariate(known))
        else:
            arms = driver.next_for_units(units, covariate(known)).arms
        rewards = (0.6 * known + 0.3 * noise + lift * (np.array(arms) == "b")).tolist()
        for metric in settings.rules:
            sent = 150 - (bool(settings.window) and number % 2)
            driver.report_units(units[:sent], rewards[:sent], metric=metric)
        driver.jump(HOUR)
        driver.restart()
        if driver.result:
            break
    return driver


WINDOW = {"window": HOUR / 2, "missing": "discard"}
METRICS = {"safe": Metric(Continuous(), BeatsControl("a", margin=0.02)), "seen": Metric(Bounded(0, 1))}


@pytest.mark.parametrize(
    "settings",
    [
        {"goal": BestArm(0.005), "window": HOUR / 2, "missing": "worst", "seed": 2},
        {"reward": Continuous(), "goal": BeatsControl("a", margin=0.04, tolerance=0.02, relative=True)},
        {"period": 2 * HOUR, "lease": HOUR / 2, **WINDOW},
        {"metrics": METRICS, "guardrail": NoWorseThan("a", by=0.01)},
    ],
    ids=["best with missing", "relative", "period and lease", "guardrails"],
)
def test_the_answer_comes_sooner_says_what_it_assumes_and_verifies(settings):
    driver = run(driven(**settings))
    status = driver.status()
    assert status.result.arm == "b"
    assert not run(driven(**settings), covariate=lambda _: None, batches=status.pulls // 150).result
    assert all(0.6 < own.variance_removed < 0.85 for own in (status, *status.metrics.values()))
    assert COVARIATE in status.result.certificate.assumptions
    assert verify_record(driver.record()) == status.result


def test_without_covariates_nothing_is_said_or_stored():
    driver = run(driven(), lift=0.1, covariate=lambda _: None)
    assert driver.status().variance_removed is None
    assert COVARIATE not in driver.result.certificate.assumptions
    assert not any(epoch.HasField("profile") for epoch in driver.record().epochs)


@pytest.mark.parametrize("column", ["count", "mean", "squares", "other_mean", "cross", "key", "least"])
def test_a_record_with_altered_residuals_does_not_verify(column):
    record = run(driven(), lift=0.1).record()
    getattr(record.epochs[-1].residuals, column)[0] += 100
    with pytest.raises(VerificationError, match="is impossible"):
        verify_record(record)


def test_an_arm_that_is_retired_at_once_leaves_the_residuals_too():
    driver = run(driven(arms=("a", "b", "c"), policy="fixed"), lift=0, batches=2)
    batch = driver.next_batch(100, np.linspace(0, 1, 100))
    driver.report_batch(batch.ids[1:], [0.5] * 99)
    driver.retire("c", now=True)
    driver.report_batch(batch.ids[:1], [0.5])
    driver.cancel()
    record = driver.record()
    assert max(record.epochs[-1].residuals.key) < 10
    assert verify_record(record) == driver.result


def cohort(rng, moved=0.0, noise=0.3):
    """Its sums, and those of its covariate, which the second arm has `moved`."""
    sums, covariates = {}, {}
    for arm, count in zip(EVEN, rng.multinomial(2_000, [0.5, 0.5]).tolist(), strict=True):
        known = rng.random(count)
        rewards = 0.6 * known + noise * rng.random(count) + 0.01 * (arm == "b")
        known += moved * (arm == "b")
        sums[arm] = Sums(count, rewards.sum(), rewards @ rewards)
        covariates[arm] = CovariateSums(known.sum(), known @ known, known @ rewards, known.min(), known.max())
    return sums, covariates


@pytest.mark.parametrize("reward", [Bounded(0, 1), Continuous()])
def test_cohorts_with_covariate_sums_answer_sooner_and_verify(reward):
    rng, goal = np.random.default_rng(0), BeatsControl("a", tolerance=0.005)
    driver, plain = driven(reward=reward, goal=goal), driven(reward=reward, goal=goal)
    for day in range(8):
        if not driver.result:
            sums, covariates = cohort(rng)
            driver.report_cohort(str(day), EVEN, sums, covariates=covariates)
            plain.report_cohort(str(day), EVEN, sums)
    assert (driver.result.arm, plain.result) == ("b", None)
    assert driver.status().variance_removed == pytest.approx(0.8, abs=0.03)
    assert verify_record(driver.record()) == driver.result


@pytest.mark.parametrize(
    ("fault", "code"), [({"moved": 0.1}, "covariate_imbalance"), ({"noise": 0}, "covariate_too_good")]
)
def test_a_covariate_that_came_after_the_arm_is_warned_of(fault, code):
    driver, rng = driven(min_duration=HOUR), np.random.default_rng(0)
    for day in range(3):
        sums, covariates = cohort(rng, **fault)
        driver.report_cohort(str(day), EVEN, sums, covariates=covariates)
    driver.cancel()
    assert code in [warning.code for warning in driver.result.certificate.warning_details]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"sum": 1e6}, "cannot add up to"),
        ({"least": 2}, "cannot add up to"),
        ({"sum_of_squares": 0}, "sum_of_squares: cannot be 0"),
        ({"sum_of_products": 1e4}, "correlation would then be beyond 1"),
        ({"sum_of_products": None}, "is required, since another arm has it"),
        ({"greatest": np.inf}, "greatest: must be a finite number"),
        ({"metric_products": {"other": 1}}, "'other', whose sums are not given"),
    ],
)
def test_impossible_covariate_sums_are_refused_and_change_nothing(change, problem):
    driver, (sums, covariates) = driven(), cohort(np.random.default_rng(0))
    with pytest.raises(InvalidArgumentError, match=problem):
        driver.report_cohort("x", EVEN, sums, covariates=covariates | {"b": covariates["b"]._replace(**change)})
    with pytest.raises(InvalidArgumentError, match="arm 'b' has none"):
        driver.report_cohort("x", EVEN, sums, covariates={"a": covariates["a"]})
    assert driver.report_cohort("x", EVEN, sums, covariates=covariates) == "accepted"
    with pytest.raises(ConflictError):
        driver.report_cohort("x", EVEN, sums)
