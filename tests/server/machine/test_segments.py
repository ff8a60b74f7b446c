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
    InvalidArgumentError,
    Metric,
    NoWorseThan,
    Ratio,
)
from stoprule.policies.core.tracks import Segment
from stoprule.policies.design.sums import Sums
from stoprule.server.machine.pull_records import pull_type
from stoprule.views.recommendation import recommend
from stoprule.wire.audit.verifier import VerificationError, verify_record
from stoprule.wire.codecs.status_codec import status_from_proto, status_to_proto
from stoprule.wire.types.lease import assign
from tests.support.driver import Driver

DAY = timedelta(days=1)
DEVICE = {"device": ["mobile", "desktop"]}
EACH = NoWorseThan("old", by=0.01, tolerance=0.005, each="device")
HARM = {"mobile": (0.10, 0.06), "desktop": (0.10, 0.135)}
GAIN = {"mobile": (0.10, 0.135), "desktop": (0.10, 0.135)}


def shop(**settings):
    usual = {"arms": ("old", "new"), "goal": BeatsControl("old"), "reward": Binary(), "segments": DEVICE, "seed": 1}
    return Driver(**usual | settings)


def serve(driver, rates, *, days=7, users=5_000, mobile=0.25, further=None):
    rng = np.random.default_rng(5)
    for _ in range(2 * days):
        if driver.experiment.is_closed:
            break
        devices = np.where(rng.random(users // 2) < mobile, "mobile", "desktop").tolist()
        units = [f"{driver.now}-{user}" for user in range(users // 2)]
        batch = driver.next_for_units(units, segments={"device": devices})
        chances = np.array([rates[device][arm == "new"] for device, arm in zip(devices, batch.arms, strict=True)])
        bought = 1.0 * (rng.random(len(chances)) < chances)
        columns = {None: bought} | (further(bought, rng) if further else {})
        driver.report_columns(batch.ids, {name: own.tolist() for name, own in columns.items()})
        driver.wait(DAY / 2)
        driver.restart()
    return driver.status()


def codes(status):
    return [warning.code for warning in status.warning_details]


def counts(status, attribute="device"):
    return {value: sum(arm.count for arm in own.arms) for value, own in status.segments[attribute].items()}


def test_harm_to_a_segment_is_said_before_the_advice_to_ship():
    status = serve(driver := shop(), HARM)
    mobile, desktop = (status.segments["device"][value] for value in DEVICE["device"])
    assert (status.result.arm, mobile.harmed, desktop.harmed) == ("new", ("new",), ())
    assert mobile.arms[1].lift.low < -0.04 < mobile.arms[1].lift.high < 0 < desktop.arms[1].lift.low
    assert mobile.arms[1].lift.value == pytest.approx(mobile.arms[1].raw_mean - mobile.arms[0].raw_mean)
    assert sum(counts(status).values()) == 35_000
    assert codes(status) == ["segment_harmed"]
    advice = recommend(status)
    assert advice.headline == "Ship 'new' only if you accept that it harms some users."
    assert "but it does harm where 'device' is 'mobile' (a lift of -4." in advice.why
    assert status_from_proto(status_to_proto(status)).segments == status.segments
    assert verify_record(driver.record()) == status.result


def test_lower_rewards_are_no_harm_when_lower_is_better():
    status = serve(shop(goal=BeatsControl("old", minimize=True, relative=True)), HARM)
    mobile, desktop = (status.segments["device"][value] for value in DEVICE["device"])
    assert (mobile.harmed, desktop.harmed) == ((), ("new",))
    assert mobile.arms[1].lift.low < -0.4 < mobile.arms[1].lift.high < 0


def test_a_guardrail_in_each_segment_names_the_one_that_put_the_arm_out():
    status = serve(driver := shop(guardrail=EACH), HARM)
    certificate = status.result.certificate
    assert status.result.outcome == "none"
    assert certificate.claim_parts.failures[0].segment == Segment("device", "mobile")
    assert "'new' by the main reward where 'device' is 'mobile'" in certificate.claim
    standings = [own.guardrail and own.guardrail.arms[1].standing for own in status.segments["device"].values()]
    assert standings == ["failed", "passed", None]
    assert status.guardrail.arms[1].standing == "failed"
    assert status_from_proto(status_to_proto(status)).result == status.result
    assert verify_record(driver.record()) == status.result


@pytest.mark.parametrize("settings", [{}, {"steady": True}, {"goal": BestArm(0.01)}])
def test_an_arm_that_is_safe_in_each_segment_is_certified_for_each(settings):
    status = serve(driver := shop(guardrail=EACH, **settings), GAIN, days=14)
    assert status.result.arm == "new"
    assert "also holds within each of these values of 'device': 'mobile', 'desktop'." in status.result.certificate.claim
    assert verify_record(driver.record()) == status.result


def test_every_kind_of_metric_is_broken_down_and_guarded():
    metrics = {
        "spend": Metric(Continuous()),
        "views": Metric(Bounded(0, 9)),
        "yield": Metric(Ratio("spend", "views"), NoWorseThan("old", by=0.05, each="device")),
    }
    driver = shop(metrics=metrics, policy="fixed")
    status = serve(
        driver, HARM, further=lambda bought, rng: {"spend": 20 * bought, "views": rng.integers(1, 4, len(bought))}
    )
    mobile = status.segments["device"]["mobile"].metrics
    for name, truth in {"spend": -0.8, "views": 0, "yield": -0.4}.items():
        assert truth - 0.8 < mobile[name].arms[1].lift.low < truth < mobile[name].arms[1].lift.high < truth + 0.8
    assert status.result.certificate.claim_parts.failures[0].metric == "yield"
    assert verify_record(driver.record()) == status.result


@pytest.mark.parametrize(
    "forge",
    [
        lambda epoch: epoch.ClearField("segments"),
        lambda epoch: epoch.guarded.pop(),
        lambda epoch: epoch.guarded[0].epoch.CopyFrom(epoch.guarded[1].epoch),
        lambda epoch: epoch.segments.counts.__setitem__(0, epoch.segments.counts[0] + 1),
        lambda epoch: epoch.segments.keys.__setitem__(0, 99),
    ],
)
def test_a_record_whose_segments_do_not_add_up_is_not_verified(forge):
    serve(driver := shop(guardrail=EACH, steady=True), HARM)
    record = driver.record()
    forge(record.epochs[-1])
    with pytest.raises(VerificationError, match="is impossible"):
        verify_record(record)


def test_a_unit_keeps_its_first_values_and_an_unknown_one_is_other():
    driver = shop(segments=DEVICE | {"plan": ["other", "paid"]}, max_pulls=4)
    given = [("a", {"device": "mobile", "plan": "paid"}), ("a", {"device": "desktop"}), ("b", {"device": "fridge"})]
    for unit, segments in [*given, ("c", None), ("d", {"plan": "other"})]:
        driver.next(unit, segments=segments)
    driver.report_units(list("abcd"), [1, 0, 0, 0])
    assert counts(driver.status()) == {"mobile": 1, "desktop": 0, "other": 3}
    assert counts(driver.status(), "plan") == {"paid": 1, "other": 3}


def test_an_undeclared_attribute_is_refused_and_issues_nothing():
    for driver in (shop(), shop(segments={})):
        with pytest.raises(InvalidArgumentError, match="segments: 'os' is not an attribute"):
            driver.next("a", segments={"os": "x"})
        assert driver.status().pulls == 0


def test_pulls_with_no_segments_keep_their_layout():
    assert (pull_type().itemsize, pull_type(0, True).itemsize) == (69, 73)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"segments": {"device": "mobile"}}, r"segments\['device'\]"),
        ({"segments": {"device": ["a", "a"]}}, "twice"),
        ({"segments": {"device": [str(value) for value in range(21)]}}, "1 to 20"),
        ({"segments": {name: ["a"] for name in "abcdef"}}, "at most 5"),
        ({"goal": EACH}, "goal.each"),
        ({"guardrail": EACH, "segments": {}}, "guardrail.each"),
        ({"arms": ("old", *map(str, range(4_000)))}, "times arms"),
        ({"arms": ("old", *map(str, range(600))), "guardrail": EACH}, "may cover 1 values"),
        ({"policy": "lucb", "goal": BestArm()}, "segments"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, field):
    with pytest.raises(InvalidArgumentError, match=field):
        shop(**settings)


@pytest.mark.parametrize("values", [{"b", "a"}, np.array(["a", "b"]), iter("ab")], ids=["set", "array", "iterator"])
def test_the_values_may_come_in_any_collection(values):
    declared = shop(segments={"device": values}).experiment.settings.segments["device"]
    assert (declared, set(map(type, declared))) == (("a", "b"), {str})


def test_a_guarded_value_with_no_traffic_is_named_early_and_holds_up_the_answer():
    driver = shop(guardrail=EACH)
    status = serve(driver, GAIN, days=1, mobile=0)
    assert codes(status)[0] == "rare_segment"
    assert "'mobile'" in status.warnings[0]
    assert serve(driver, GAIN, mobile=0).result is None


def test_a_threshold_can_be_asked_of_each_segment():
    status = serve(shop(goal=AboveThreshold(0.11), guardrail=AboveThreshold(0.085, each="device")), HARM)
    assert status.segments["device"]["mobile"].guardrail.arms[1].standing == "failed"
    assert status.segments["device"]["mobile"].arms[1].lift is None


@pytest.mark.parametrize(("guardrail", "code"), [(None, "segment_mismatch"), (EACH, "sample_ratio_mismatch")])
def test_an_attribute_that_the_arm_changes_gets_no_lifts(guardrail, code):
    driver = shop(
        policy="fixed", guardrail=guardrail, lease=DAY, window=DAY, missing=0, segments=DEVICE | {"os": ["a"]}
    )

    lease, units = driver.lease(), [str(unit) for unit in range(4_000)]
    devices = [
        "mobile" if int(unit) % (2 + 2 * assign(lease.salt, unit, lease.bounds)) else "desktop" for unit in units
    ]
    driver.expose(lease, units, segments={"device": devices, "os": ["a"] * len(units)})
    driver.jump(3 * DAY)
    status = driver.status()
    assert code in codes(status)
    assert status.segments["device"]["mobile"].arms[1].lift is None
    assert status.segments["os"]["a"].arms[1].lift is not None


def send(driver, start, day, device):
    size = 600 if device == "mobile" else 1_900
    sums = {arm: Sums(size, round(size * rate)) for arm, rate in zip(("old", "new"), HARM[device], strict=True)}
    time = start + day * 86_400 * 10**6
    return driver.report_cohort(f"{day} {device}", {"old": 1, "new": 1}, sums, time, segments={"device": device})


@pytest.mark.parametrize("period", [None, 7 * DAY])
def test_a_week_of_cohorts_ends_only_with_the_last_days_last_segment(period):
    driver = shop(guardrail=EACH, period=period)
    start = driver.micros
    driver.wait(8 * DAY)
    for day in range(7):
        for device in ("desktop", "mobile"):
            assert driver.result is None
            send(driver, start, day, device)
            driver.restart()
    assert driver.result.certificate.claim_parts.failures[0].segment == Segment("device", "mobile")
    assert counts(driver.status()) == {"mobile": 8_400, "desktop": 26_600, "other": 0}
    assert verify_record(driver.record()) == driver.result


def test_cohorts_of_one_segment_cannot_run_ahead_of_the_others():
    driver = shop()
    start = driver.micros
    driver.wait(8 * DAY)
    send(driver, start, 0, "desktop")
    with pytest.raises(InvalidArgumentError, match="lack that where 'device' is 'mobile'"):
        send(driver, start, 1, "desktop")
    with pytest.raises(InvalidArgumentError, match="whole periods"):
        send(shop(steady=True), start, 0, "desktop")
