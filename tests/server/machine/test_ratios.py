"""A ratio of two metrics, as the main reward, a guardrail or a measure."""

from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    Guarantee,
    InvalidArgumentError,
    Metric,
    NoWorseThan,
    Ratio,
)
from stoprule.policies.design.sums import CovariateSums, Sums
from stoprule.policies.estimation.ratio_scores import RatioScores
from stoprule.wire.audit.verifier import VerificationError, verify_record
from tests.support.driver import Driver

HOUR, EVEN, RATE = timedelta(hours=1), {"a": 1, "b": 1}, Ratio("clicks", "views")
TERMS = {"clicks": Metric(Continuous()), "views": Metric(Continuous())}
SUMMED = dict.fromkeys(TERMS, Metric(Bounded(0, 100), combine="sum"))


def driven(**settings):
    goal = BeatsControl("a", tolerance=0.02)
    return Driver(**{"arms": ("a", "b"), "goal": goal, "reward": RATE, "metrics": TERMS, "seed": 1} | settings)


def users(rng, is_b, lift, views=(6, 2)):
    """Arm "b" has fewer views, and so fewer clicks. The covariate is each user's own rate."""
    seen, keenness = rng.poisson(np.where(is_b, views[1], views[0])), rng.uniform(0, 0.6, len(is_b))
    return {"clicks": 1.0 * rng.binomial(seen, keenness + lift * is_b), "views": 1.0 * seen}, keenness


def run(driver, lift=0.1, batches=30, **traffic):
    rng, settings = np.random.default_rng(0), driver.experiment.settings
    for _ in range(batches):
        batch = driver.next_batch(250)
        ids, is_b = np.array(batch.ids), np.array(batch.arms) == "b"
        values, _ = users(rng, is_b, lift, **traffic)
        for name, own in (values | ({} if settings.reward.terms else {None: 1.0 * is_b})).items():
            sent = own > 0 if settings.window else own >= 0
            driver.report_batch(ids[sent].tolist(), own[sent].tolist(), metric=name)
        driver.jump(HOUR)
        driver.restart()
        if driver.result:
            break
    return driver


@pytest.mark.parametrize("period", [None, 2 * HOUR])
@pytest.mark.parametrize("timing", [{}, {"window": HOUR / 2, "missing": 0, "metrics": SUMMED}], ids=["pulls", "events"])
def test_the_better_ratio_wins_although_its_numerator_is_lower(timing, period):
    driver = run(driven(**timing, period=period))
    status = driver.status()
    clicks, views = (np.array([arm.raw_mean for arm in status.metrics[name].arms]) for name in TERMS)
    assert (status.result.arm, status.result.certificate.guarantee) == ("b", Guarantee.ASYMPTOTIC)
    assert clicks[1] < clicks[0]
    assert [arm.mean for arm in status.result.certificate.counts] == pytest.approx(clicks / views)
    assert status.observations == status.metrics["views"].observations > 0
    assert not status.result.certificate.warnings
    assert "its mean of 'clicks' over its mean of 'views'" in " ".join(status.result.certificate.assumptions)
    assert verify_record(driver.record()) == status.result


@pytest.mark.parametrize(("minimize", "answer"), [(False, "b"), (True, None)])
def test_a_ratio_guards_another_reward(minimize, answer):
    guard = Metric(RATE, NoWorseThan("a", by=0.02, minimize=minimize))
    driver = run(driven(reward=Binary(), metrics=TERMS | {"rate": guard}))
    assert (driver.result.arm, driver.result.certificate.guarantee) == (answer, Guarantee.ASYMPTOTIC)
    assert driver.status().metrics["rate"].arms[1].lift.value == pytest.approx(0.1, abs=0.05)
    assert verify_record(driver.record()) == driver.result


def test_a_measured_ratio_blocks_nothing_and_follows_its_terms():
    driver = run(driven(reward=Binary(), metrics=TERMS | {"rate": Metric(RATE)}, min_duration=9 * HOUR), batches=3)
    rate = driver.status().metrics["rate"]
    assert [arm.mean.value for arm in rate.arms] == pytest.approx([0.3, 0.4], abs=0.05)
    assert [arm.count for arm in rate.arms] == [arm.count for arm in driver.status().arms]
    assert rate.observations == 750


def test_an_arm_with_no_denominator_never_wins_for_having_the_lowest_ratio():
    driver = driven(goal=BeatsControl("a", minimize=True))
    for day in range(3):
        sums, metrics, _ = cohort(np.random.default_rng(day), 60_000, views=(6, 0))
        driver.report_cohort(str(day), EVEN, sums, metrics=metrics)
    assert not driver.result
    assert "constant_arm" in [warning.code for warning in driver.status().warning_details]


@pytest.mark.parametrize("period", [None, HOUR])
@pytest.mark.parametrize("goal", [BeatsControl("a"), BeatsControl("b"), BestArm(0.01)], ids=["arm", "control", "best"])
def test_an_arm_with_no_denominator_shows_no_value_and_spoils_no_other(goal, period):
    driver, rng = driven(arms=("a", "b", "c"), goal=goal, period=period, policy="fixed"), np.random.default_rng(0)
    for _ in range(3):
        batch = driver.next_batch(400)
        views = (1.0 + rng.poisson(3, 400)) * (np.array(batch.arms) != "b")
        driver.report_columns(batch.ids, {"clicks": rng.gamma(25 * views, 0.25).tolist(), "views": views.tolist()})
        driver.jump(HOUR)
    first, empty, last = driver.status().arms
    assert (empty.mean, empty.raw_mean, empty.lift) == (None, None, None)
    assert [first.mean.value, last.mean.value] == pytest.approx([6.25, 6.25], abs=0.15)
    assert (last.lift is not None) == (goal == BeatsControl("a"))


def test_over_periods_the_scores_average_exactly_to_the_ratio_of_totals_whatever_drifts():
    rng, scorer, scores, totals = np.random.default_rng(0), RatioScores(1, over_periods=True), [], 0
    for level in (1, 5, 0.2):
        views = rng.poisson(4 * level, 50)
        clicks = level * rng.random(50) * views
        own, terms = scorer.of_pulls(np.zeros(50, dtype=int), clicks, 1.0 * views)
        assert scorer.tally(terms).squares == pytest.approx(50 * own.var())
        scorer, scores, totals = scorer.plus(terms), [*scores, *own], totals + np.sum([clicks, views], axis=1)
    assert np.mean(scores) == pytest.approx(totals[0] / totals[1])


def through_a_sale(seed, **settings):
    """The arms always tie. Halfway, both earn more for each view, and have twice the views."""
    goal, rng = BeatsControl("a", minimize=True, tolerance=0.001), np.random.default_rng(seed)
    driver = driven(goal=goal, policy="fixed", weights={"a": 9, "b": 1}, seed=seed, **settings)
    for hour in range(16):
        if hour == 8:
            driver.update(weights=EVEN)
        if not (ids := driver.next_batch(1_000).ids):
            break
        views = 1 + rng.poisson(1 if hour < 8 else 3, len(ids))
        clicks = rng.gamma(views, 5 if hour < 8 else 6.5)
        driver.report_columns(ids, {"clicks": clicks.tolist(), "views": views.tolist()})
        driver.jump(HOUR)
    return driver


def test_a_ramp_during_a_sale_makes_no_winner():
    assert not any(through_a_sale(seed).result for seed in range(4))


def test_with_a_period_a_ramp_during_a_sale_makes_no_winner_and_needs_no_warning():
    for seed in range(4):
        driver = through_a_sale(seed, period=2 * HOUR)
        assert not driver.result
        assert "ratio_drifts" not in [warning.code for warning in driver.status().warning_details]


@pytest.mark.parametrize("ramp", [False, True])
def test_scores_that_are_added_over_periods_warn_of_a_ramp_during_a_sale(ramp):
    rng, scorer = np.random.default_rng(0), RatioScores(2, over_periods=True)
    for share, views, rate in ((0.1, 1, 5), (0.5 if ramp else 0.1, 3, 6.5)):
        seen = 1.0 + rng.poisson(views, 4_000)
        scorer = scorer.plus(scorer.of_pulls(1 * (rng.random(4_000) < share), rng.gamma(seen, rate), seen)[1])
    assert [warning.code for warning in scorer.warnings(None)] == (["ratio_drifts"] if ramp else [])


@pytest.mark.parametrize("cohorts", [False, True])
@pytest.mark.parametrize("price", [9.99, 4.99, 0.1])
def test_one_price_is_no_sign_that_a_large_order_cannot_come(price, cohorts):
    driver, rng = driven(arms=["a"], goal=AboveThreshold(12, tolerance=0.5, minimize=True)), np.random.default_rng(0)
    for day in range(12):
        orders = 1.0 * rng.poisson(0.05, 500)
        spent = price * orders
        if cohorts:
            terms = {name: {"a": Sums(500, x.sum(), x @ x)} for name, x in zip(TERMS, (spent, orders), strict=True)}
            driver.report_cohort(str(day), {"a": 1}, {"a": Sums(500, spent @ orders)}, metrics=terms)
        else:
            driver.report_columns(driver.next_batch(500).ids, {"clicks": spent.tolist(), "views": orders.tolist()})
    assert not driver.result
    assert driver.experiment.monitor.policy.evidence.main.bets.known.past.totals.squares == [0]
    assert driver.status().arms[0].mean.value == pytest.approx(price)


def cohort(rng, size=3_000, lift=0.03, **traffic):
    sums, metrics, covariates = {}, {name: {} for name in TERMS}, {}
    for arm, count in zip(EVEN, rng.multinomial(size, [0.5, 0.5]).tolist(), strict=True):
        values, known = users(rng, np.full(count, arm == "b"), lift, **traffic)
        sums[arm], products = Sums(count, values["clicks"] @ values["views"]), {}
        for name, own in values.items():
            metrics[name][arm], products[name] = Sums(count, own.sum(), own @ own), own @ known
        covariates[arm] = CovariateSums(known.sum(), known @ known, None, known.min(), known.max(), products)
    return sums, metrics, covariates


def test_cohorts_give_a_ratio_and_its_covariate_and_altered_terms_do_not_verify():
    driver, rng = driven(min_duration=HOUR), np.random.default_rng(0)
    for day in range(8):
        sums, metrics, covariates = cohort(rng)
        driver.report_cohort(str(day), EVEN, sums, metrics=metrics, covariates=covariates)
    driver.jump(HOUR)
    assert driver.result.arm == "b"
    assert driver.status().variance_removed == pytest.approx(0.25, abs=0.07)
    record = driver.record()
    assert verify_record(record) == driver.result
    record.epochs[1].terms.other_mean[0] += 0.01
    with pytest.raises(VerificationError, match="its terms and its sums differ"):
        verify_record(record)


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"sum": 1e9}, "beyond 1"), ({"count": 5}, "must be that of both"), ({"sum_of_squares": 1}, "takes only a count")],
)
def test_impossible_sums_of_a_ratio_are_refused(change, problem):
    sums, metrics, _ = cohort(np.random.default_rng(0))
    with pytest.raises(InvalidArgumentError, match=problem):
        driven().report_cohort("x", EVEN, sums | {"a": sums["a"]._replace(**change)}, metrics=metrics)
    with pytest.raises(InvalidArgumentError, match="'views' is part of a Ratio"):
        driven().report_cohort("x", EVEN, sums, metrics={"clicks": metrics["clicks"]})


def test_a_ratio_has_no_early_rewards_to_show_or_steer_by():
    driver = run(driven(window=HOUR, missing=0, metrics=SUMMED), batches=1)
    ids = driver.next_batch(200).ids
    driver.jump(HOUR / 2)
    driver.report_batch(ids, [1.0] * 200, metric="views")
    assert driver.experiment.identity.baseline is None
    assert driver.progress.rewards.early is None


def test_a_ratio_itself_is_never_reported():
    driver = driven()
    with pytest.raises(InvalidArgumentError, match="is a Ratio, so report 'clicks' and 'views' instead"):
        driver.report(driver.next().id, 0.5)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"metrics": {}}, "reward.numerator: 'clicks' is not a further metric"),
        ({"metrics": TERMS | {"views": Metric(Ratio("clicks", "views"))}}, "'views' is a Ratio itself"),
        ({"window": HOUR, "missing": 0, "combine": "sum"}, "combine: does not go with a Ratio"),
        ({"window": HOUR, "missing": 0, "metrics": TERMS | {"views": Metric(Binary(), missing="worst")}}, 'no "worst"'),
        (
            {"window": HOUR, "missing": 0, "metrics": TERMS | {"views": Metric(Binary(), missing="discard")}},
            "or neither",
        ),
        ({"policy": "lucb"}, "'lucb' does not support"),
    ],
)
def test_a_ratio_that_cannot_be_worked_out_is_refused(settings, problem):
    with pytest.raises(InvalidArgumentError, match=problem):
        driven(**settings)
