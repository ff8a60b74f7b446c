"""Further metrics and guardrails on the same pulls."""

import json

import numpy as np
import pytest
from openfeature.evaluation_context import EvaluationContext

from stoprule.client import (
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Client,
    InvalidArgumentError,
    Metric,
    NoWorseThan,
    Sums,
)
from stoprule.client.openfeature import StopruleProvider
from stoprule.policies.core import codec
from tests.cli.running import Cli
from tests.release.checks import verified
from tests.server.machine.shop import HOUR, LEASED, METRICS, RATES, REFUND, SHOP, WINDOWED, Visitors, shop_with
from tests.support.driver import Driver
from tests.support.embedded import serving

EVEN = dict.fromkeys(SHOP["arms"], 1)


def by_arm(arms, field):
    return {arm.arm: getattr(arm, field) for arm in arms}


@pytest.mark.parametrize("more", [{}, WINDOWED, LEASED, {"period": 5 * HOUR}, {"goal": BestArm(0.1)}], ids=str)
def test_the_answer_is_the_safe_arm_and_not_the_one_that_converts_best(more):
    driver = Driver(**shop_with(more))
    assert Visitors(driver).decide().arm == "new"
    assert "On 'refund', the mean of 'new' is below that of 'old' plus 0.15." in driver.result.certificate.claim
    driver.restart()
    refund, spend = driver.status().metrics.values()
    assert [arm.standing for arm in refund.arms] in ([None, "passed", "failed"], [None, "passed", "open"])
    assert all(arm.mean.low < 0.5 < arm.mean.high and arm.standing is None for arm in spend.arms)
    assert spend.arms[1].lift is not None


def test_none_says_what_put_each_arm_out():
    result = Visitors(Driver(**SHOP), RATES | {None: {"old": 0.5, "new": 0.1, "bold": 0.9}}).decide()
    assert "Put out: 'new' by the main reward, 'bold' by 'refund'." in result.certificate.claim


def test_a_guardrail_on_the_main_reward_asks_for_the_best_arm_if_it_beats_the_control():
    settings = SHOP | {"goal": BestArm(0.1), "guardrail": BeatsControl("old", tolerance=0.1), "metrics": {}}
    assert Visitors(driver := Driver(**settings)).decide().arm == "bold"
    assert by_arm(driver.status().guardrail.arms, "standing")["bold"] == "passed"
    assert Visitors(Driver(**settings), {None: {"old": 0.8, "new": 0.2, "bold": 0.4}}).decide().outcome == "none"


@pytest.mark.parametrize("policy", ["auto", "fixed"])
def test_an_unsafe_arm_loses_its_traffic_or_else_raises_a_warning(policy):
    driver = Driver(**SHOP | {"goal": BeatsControl("old")}, policy=policy)
    visitors = Visitors(driver, RATES | {None: {"old": 0.2, "new": 0.2, "bold": 0.9}})
    for _ in range(6):
        arms = visitors.come(100)
    codes = [warning.code for warning in driver.status().warning_details]
    assert ("bold" in arms.values(), "guardrail_failed" in codes) == (policy == "fixed",) * 2
    driver.retire("bold")
    assert "guardrail_failed" not in [warning.code for warning in driver.status().warning_details]


def test_with_no_window_a_pull_waits_for_its_guardrails_and_for_no_other_metric():
    driver = Driver(**SHOP)
    ids = driver.next_batch(50).ids
    driver.report_batch(ids, [0.0] * 50)
    assert (driver.progress.pulls.pending, driver.release(ids[:1])) == (50, ["conflict"])
    driver.report_batch(ids, [0.0] * 50, metric="refund")
    assert (driver.progress.pulls.pending, driver.progress.epochs.folded > 0) == (0, True)
    assert driver.report_batch(ids, [99.0] * 50, metric="spend") == ["accepted"] * 50
    assert driver.report_batch(ids[:2], [99.0, 1.0], metric="spend") == ["duplicate", "conflict"]
    status = driver.status()
    assert by_arm(status.metrics["spend"].arms, "count") == by_arm(status.arms, "count")
    assert (status.clipped, {arm.mean.value for arm in status.metrics["spend"].arms if arm.count}) == (50, {10})


def test_a_metric_that_lags_beyond_the_backlog_is_measured_without_what_it_lacks():
    driver, ids = Driver(**SHOP | {"goal": BeatsControl("old")}, max_backlog=30), []
    for _ in range(5):
        ids += (batch := driver.next_batch(20).ids)
        for metric in (None, "refund"):
            driver.report_batch(batch, [0.0] * 20, metric=metric)
        driver.report_batch(batch[:1], [1.0], metric="spend")
    assert driver.report_batch([ids[1], ids[-1]], [1.0, 1.0], metric="spend") == ["late", "accepted"]
    assert 0 < sum(by_arm(driver.status().metrics["spend"].arms, "count").values()) <= 5


def test_each_metric_has_its_own_way_to_combine_and_to_count_what_is_missing():
    metrics = {"spend": Metric(Bounded(0, 10), combine="sum"), "rating": Metric(Bounded(1, 5), missing="discard")}
    driver = Driver(
        **SHOP | {"metrics": metrics}, **WINDOWED, policy="fixed", weights=EVEN | {"new": 0, "bold": 0}, max_pulls=4
    )
    first, second, *_ = driver.next_batch(4).ids
    driver.report_batch([first, first, second], [3.0, 4.0, 1.0], metric="spend")
    driver.report_batch([first, first], [5.0, 1.0], metric="rating")
    driver.wait(HOUR)
    figures = {name: (own.arms[0].count, own.arms[0].mean.value) for name, own in driver.status().metrics.items()}
    assert figures == {"spend": (4, 2), "rating": (1, 5)}


def test_a_value_that_overtakes_its_exposure_keeps_its_metric():
    driver = Driver(**shop_with(LEASED))
    lease = driver.lease()
    assert driver.report(unit="ann", reward=1.0, metric="refund") == "held"
    driver.expose(lease, ["ann"])
    assert (driver.status().observations, driver.status().metrics["refund"].observations) == (0, 1)


def test_a_guardrail_that_is_never_reported_is_named_on_a_certificate_that_only_warns():
    result = Visitors(
        Driver(**shop_with(WINDOWED), on_mismatch="warn"), RATES | {"refund": dict.fromkeys(EVEN, 0)}
    ).decide()
    [warning] = result.certificate.warning_details
    assert (warning.code, warning.severity, "'refund'" in warning.message) == ("no_rewards", "critical", True)


def test_values_of_a_guardrail_that_go_missing_by_arm_withhold_the_answer():
    driver = Driver(**SHOP | {"metrics": {"refund": Metric(Binary(), REFUND.guardrail, missing="discard")}}, **WINDOWED)
    sums = {"old": Sums(1_000, 100), "new": Sums(1_000, 300), "bold": Sums(1_000, 100)}
    driver.report_cohort("all", EVEN, sums, metrics={"refund": sums | {"new": Sums(600, 0)}})
    assert (driver.result.outcome, driver.result.certificate.warnings[0][:12]) == ("inconclusive", "On 'refund':")


def test_a_refusal_names_its_field_and_changes_nothing():
    driver, sums = Driver(**SHOP), dict.fromkeys(EVEN, Sums(10, 1))
    pull, short = driver.next(), sums | {"new": Sums(9, 1)}
    before = codec.encode(driver.progress)
    for field, call in {
        "metric": lambda: driver.report(pull.id, 1.0, metric="refunds"),
        "metrics": lambda: driver.report_cohort("a", EVEN, sums),
        "metrics['refund']['new'].count": lambda: driver.report_cohort("a", EVEN, sums, metrics={"refund": short}),
        "metrics['x'].guardrail.control": lambda: Driver(
            **SHOP | {"metrics": {"x": Metric(Binary(), NoWorseThan("new", 0))}}
        ),
    }.items():
        with pytest.raises(InvalidArgumentError) as refusal:
            call()
        assert (refusal.value.field, codec.encode(driver.progress)) == (field, before)
    with pytest.raises(InvalidArgumentError, match="'lucb' does not support further metrics"):
        Driver(**SHOP | {"goal": BestArm()}, policy="lucb")


async def test_metrics_outlast_a_restart_and_the_export_verifies(db, tmp_path):
    for half in ("refund", None):
        async with serving(db) as server:
            experiment = await server.client.create("x", **SHOP)
            batch = await experiment.next_batch(units=range(900))
            rewards = [place % 10 < 10 * RATES[half][arm] for place, arm in enumerate(batch.arms)]
            await experiment.report_batch(units=batch.units, rewards=rewards, metric=half)
            status, record = await experiment.status(), await experiment.export()
    assert (status.settings.metrics, status.metrics["refund"].observations) == (METRICS, 900)
    assert verified(record, tmp_path)["arm"] == "new"
    altered = json.loads(record)
    del altered["epochs"][0]["metrics"]
    (tmp_path / "altered.json").write_text(json.dumps(altered))
    assert "lacks the metric 'refund'" in Cli(None).error("verify", tmp_path / "altered.json")


def test_the_command_line_makes_a_ship_decision(server, name):
    cli, counts = Cli(server.address), "--weights old=1,new=1 --count old=5000,new=5000"
    cli(f"create {name} --arms old,new --control old --metric refund=binary,no-worse-by=0.02,minimize")
    assert "'refund' has a guardrail" in cli.error(f"aggregate {name} a {counts} --sum old=500,new=700")
    cli(f"aggregate {name} a {counts} --sum old=500,new=700 --metric-sum refund=old=100,new=90")
    assert "but a holdout of 10%" in cli(f"rollout {name} new --holdout 0.1").stdout
    pull = cli(f"next {name}").stdout.split()[0]
    assert "accepted" in cli(f"report {name} {pull} 1 --metric refund").stdout
    shown = cli(f"show {name}").stdout
    assert all(
        words in shown for words in ("refund: the lift must be below +2 points.", "passed", "free of the winner's")
    )


def test_an_assigner_and_openfeature_events_report_by_metric(server, name):
    with Client(server.address) as client:
        experiment = client.create(name, **shop_with(LEASED))
        provider, ann = StopruleProvider(client, events={"refunded": [(name, "refund")]}), EvaluationContext("ann")
        provider.resolve_string_details(name, "old", ann)
        provider.track("refunded", ann)
        provider.shutdown()
        with experiment.local() as local:
            local.assign("bo")
            local.report("bo", 25, metric="spend")
            with pytest.raises(InvalidArgumentError, match="not a further metric"):
                local.report("bo", 1, metric="spent")
        status = experiment.status()
    assert [status.observations, *(own.observations for own in status.metrics.values())] == [0, 1, 1]


@pytest.mark.parametrize("more", [{}, WINDOWED], ids=str)
def test_metrics_in_one_batch_count_as_they_do_in_a_batch_each(more):
    def play(report):
        driver, rng = Driver(**shop_with(more) | {"goal": BeatsControl("old"), "delta": 1e-9}), np.random.default_rng(0)
        for _ in range(5):
            ids = driver.next_batch(100).ids
            report(driver, ids, {name: rng.integers(2, size=100).tolist() for name in (*METRICS, None)})
        driver.wait(3 * HOUR)
        return driver.status()

    apart = play(
        lambda driver, ids, columns: [driver.report_batch(ids, own, metric=name) for name, own in columns.items()]
    )
    together = play(lambda driver, ids, columns: driver.report_columns(ids, dict(reversed(columns.items()))))
    assert (apart.observations, apart.pending) == (500, 0)
    assert (together.arms, together.metrics, together.observations) == (apart.arms, apart.metrics, 500)


async def test_a_pull_gets_the_gravest_fate_of_its_values_and_each_counts_on_its_own(tmp_path):
    async with serving(tmp_path / "store.db") as server:
        experiment = await server.client.create("shop", **SHOP)
        ids = (await experiment.next_batch(5)).ids
        assert await experiment.report_batch(ids[:3], metrics={"refund": [0, 0, 0]}) == ["accepted"] * 3
        await experiment.report(ids[0], 1)
        fates = await experiment.report_batch([*ids, 1], [1] * 6, metrics={"refund": [0, 0, 1, 0, 7, 0]})
        assert fates == ["duplicate", "accepted", "conflict", "accepted", "invalid", "unknown"]
        status = await experiment.status()
        assert (status.observations, status.metrics["refund"].observations, status.pending) == (5, 4, 1)


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"metrics": {"refund": [0, 0], "returns": [0, 0]}}, "metrics"),
        ({"metrics": {"refund": [0]}}, "metrics['refund']"),
        ({"metrics": {"refund": [0, "no"]}}, "metrics['refund'][1]"),
        ({"metrics": {"refund": [0, 0]}, "metric": "spend"}, "metrics"),
        ({"metrics": [0, 0]}, "metrics"),
    ],
)
async def test_a_batch_with_a_bad_column_is_refused_whole(tmp_path, given, field):
    async with serving(tmp_path / "store.db") as server:
        experiment = await server.client.create("shop", **SHOP)
        with pytest.raises(InvalidArgumentError) as refusal:
            await experiment.report_batch((await experiment.next_batch(2)).ids, [1, 1], **given)
        status = await experiment.status()
        assert (refusal.value.field, status.observations, status.metrics["refund"].observations) == (field, 0, 0)


def test_each_value_that_overtakes_its_exposure_is_held():
    driver = Driver(**shop_with(LEASED))
    lease = driver.lease()
    assert driver.report_columns([], {None: [1], "refund": [1]}, units=["ann"]) == ["held"]
    driver.expose(lease, ["ann"])
    assert (driver.status().observations, driver.status().metrics["refund"].observations) == (1, 1)
