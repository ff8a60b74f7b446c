import ibis
import numpy as np
import pandas as pd
import pytest

from stoprule.analysis import analyze
from stoprule.policies import BeatsControl, Binary, Continuous, InvalidArgumentError, Metric, NoWorseThan, Ratio
from tests.cli.running import Cli

ASKED = {"weights": "even", "goal": BeatsControl("old"), "reward": Binary()}
EACH = {"segments": {"device": ["mobile", "desktop"]}, "guardrail": NoWorseThan("old", by=0.01, each="device")}


@pytest.fixture(scope="module")
def users():
    rng, size = np.random.default_rng(3), 35_000
    mobile, new = rng.random(size) < 0.25, rng.random(size) < 0.5
    bought = 1 * (rng.random(size) < np.where(new, np.where(mobile, 0.06, 0.135), 0.1))
    times = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.arange(size) * 7 // size, "D")
    columns = {"arm": np.where(new, "new", "old"), "device": np.where(mobile, "mobile", "desktop"), "reward": bought}
    return pd.DataFrame(columns | {"date": times, "user": np.arange(size), "views": rng.integers(1, 4, size)})


def daily(users):
    return users.groupby(["date", "arm", "device"]).reward.agg(users="size", conversions="sum").reset_index()


LOGS = {
    "users": (lambda users: users, {}),
    "shuffled": (lambda users: users.drop(columns="date"), {}),
    "covariate": (lambda users: users.assign(covariate=users.views), {}),
    "warehouse": (lambda users: ibis.memtable(users.to_dict("list")), {}),
    "cohorts": (daily, {"cumulative": False}),
}


@pytest.mark.parametrize("layout", LOGS)
def test_each_layout_gives_the_plain_means_of_a_segment_and_its_guardrail(users, layout):
    log, options = LOGS[layout]
    found = analyze(log(users), **ASKED, **EACH, **options)
    mobile, truth = found.segments["device"]["mobile"], users[users.device == "mobile"].groupby("arm").reward
    assert {arm.arm: arm.count for arm in mobile.arms} == truth.size().to_dict()
    assert {arm.arm: arm.mean.value for arm in mobile.arms} == pytest.approx(truth.mean().to_dict())
    assert (found.outcome, found.certificate.claim_parts.failures[0].segment.value) == ("none", "mobile")
    assert mobile.harmed == ("new",)


def test_a_breakdown_changes_no_answer_and_cohorts_get_one_unasked(users):
    plain, by_device = analyze(users, **ASKED), analyze(users, **ASKED, by=["device"])
    assert by_device.certificate.evidence[0].statistic == pytest.approx(plain.certificate.evidence[0].statistic)
    for found in (by_device, analyze(daily(users), **ASKED, cumulative=False)):
        assert (found.arm, [warning.code for warning in found.warning_details]) == ("new", ["segment_harmed"])


def test_a_ratio_is_broken_down_and_guarded(users):
    terms = {"spend": Metric(Continuous()), "views": Metric(Continuous())}
    metrics = terms | {"yield": Metric(Ratio("spend", "views"), NoWorseThan("old", by=0.05, each="device"))}
    log = users.assign(spend=20 * users.reward)
    found = analyze(log, **ASKED, metrics=metrics, by=["device"])
    sums = log[log.device == "mobile"].groupby("arm")[["spend", "views"]].sum()
    ratios = {arm.arm: arm.mean.value for arm in found.segments["device"]["mobile"].metrics["yield"].arms}
    assert ratios == pytest.approx((sums.spend / sums.views).to_dict())
    assert found.outcome == "none"


def test_a_unit_keeps_the_value_of_its_first_row_and_an_empty_one_is_other(users):
    first = users.assign(device=users.device.where(users.user >= 100))
    later = users.assign(device="tv", date=users.date + pd.Timedelta("1h"))
    found = analyze(pd.concat([later, first]), **ASKED, by=["device"], combine="max")
    counts = {value: sum(arm.count for arm in own.arms) for value, own in found.segments["device"].items()}
    assert (counts["tv"], counts["other"]) == (0, 100)


def test_a_column_that_the_arm_has_changed_gets_no_lifts(users):
    log = users.assign(saw=np.where((users.arm == "new") & (users.views == 1), "banner", 'it\'s "none"'))
    found = analyze(log, **ASKED, by=["saw"])
    assert "segment_mismatch" in [warning.code for warning in found.warning_details]
    assert [arm.lift for arm in found.segments["saw"]['it\'s "none"'].arms] == [None, None]


def test_a_segments_arms_are_in_the_order_of_the_wholes(users):
    asked = EACH | {"segments": {"device": users.device.unique()}}
    found = analyze(users, **ASKED | {"weights": {"new": 1, "old": 1}}, **asked)
    mobile = found.segments["device"]["mobile"]
    for arms in (found.arms, mobile.arms, mobile.guardrail.arms):
        assert [arm.arm for arm in arms] == ["old", "new"]


def test_an_attribute_needs_its_column(users):
    with pytest.raises(InvalidArgumentError, match="the attribute 'os' needs one column"):
        analyze(users, **ASKED, by=["os"])


def test_an_answer_of_several_arms_leaves_out_the_one_that_harms(users):
    good = users[users.arm == "old"].assign(arm="good", user=lambda rows: -1 - rows.user)
    good["reward"] = 1 * (np.random.default_rng(0).random(len(good)) < 0.14)
    asked = ASKED | {"goal": BeatsControl("old", count="all")}
    found = analyze(pd.concat([users, good]), **asked, **EACH)
    [failure] = found.certificate.claim_parts.failures
    assert (found.result.arms, failure.arm, failure.segment.value) == (("good",), "new", "mobile")


def test_the_command_and_its_report_show_each_value_as_text(users, tmp_path):
    log, report = tmp_path / "log.csv", tmp_path / "report.html"
    daily(users.replace({"device": {"mobile": "<b>[red]"}})).to_csv(log, index=False)
    printed = Cli("")("analyze --weights even --control old --no-cumulative --html", report, log).stdout
    assert "<b>[red] (25%)" in printed
    assert "harmed" in printed
    page = report.read_text()
    assert '<bdi class="name">&lt;b&gt;[red]</bdi>' in page
    assert ">harmed<" in page
