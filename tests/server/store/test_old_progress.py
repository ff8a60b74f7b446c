"""The flat progress of formats 1 and 2 becomes the records of the machine's parts."""

import msgspec
import pytest

from stoprule.policies.core import codec
from stoprule.policies.core.readings import Outlook
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.server.machine.ledger import OpenEpoch
from stoprule.server.machine.progress import Progress
from stoprule.server.store.data_steps.old_progress import regrouped

NUMBERS = {
    "pulls": "pulls.issued",
    "last_activity": "activity.latest",
    "version": "leases.version",
    "version_room": "leases.room",
    "lessons": "standing.saves",
    "leader": "standing.leader",
    "due": "clock.due",
} | {
    name: f"{record}.{name}"
    for record, names in {
        "pulls": "pending last_id last_issued oldest_id oldest_number oldest_issued",
        "units": "aliases alias_conflicts arm_conflicts refused_exposures",
        "rewards": "observations expired expired_by_hand released late duplicates missed refused clipped unexposed",
        "epochs": "folded recorded",
    }.items()
    for name in names.split()
}
ALARM = "Sample-ratio mismatch: 'a. b' has more pulls counted than its weights explain."
REMEDY = "Look for exposures or rewards that go missing by arm, as they bias the answer."


def migrated(**old):
    return codec.decode(regrouped(msgspec.msgpack.encode(old)), Progress)


def test_the_defaults_stay_the_defaults():
    assert migrated() == Progress()


def test_every_number_reaches_its_record():
    old = {name: number for number, name in enumerate(NUMBERS, 2)}
    progress = migrated(**old)
    places = {name: place.split(".") for name, place in NUMBERS.items()}
    assert {name: getattr(getattr(progress, record), field) for name, (record, field) in places.items()} == old


def test_every_flag_and_inner_record_is_kept():
    finding = {"code": "constant_arm", "severity": "warning", "message": "Flat.", "remedy": "Look."}
    progress = migrated(
        **dict.fromkeys(("small_ids", "pruned", "answered", "blocked", "measuring"), True),
        pending_by_arm={1: 2},
        metric_observations={"refund": 3},
        open=[[4, 20, 5, 2, 64, 68, False, 0]],
        filling={0: [4, 99, None]},
        unmeasured=[[[3, 20], 6, 7]],
        outlook={"towards_arm": 0.5, "pulls": 100.0},
        steering={"weights": {"a": 1.0}, "retired": [1], "paused": True},
        rollout={"arm": 1, "holdout": 0.1, "started": 8, "last_id": 9, "first_version": 1, "observations": {}},
        calendar={"start": 10, "closed": 1},
        stretch={"end": 11},
        pace=[12, 13, [[12, 1]]],
        early=[[1], [2.0], [3.0], [4], [[5]], [6.0], 7],
        findings=[finding],
        announced=["late_rewards"],
    )
    pulls, epochs, standing, steering = progress.pulls, progress.epochs, progress.standing, progress.steering
    assert all((pulls.small_ids, pulls.pruned, standing.answered, standing.blocked, steering.measuring))
    assert (pulls.pending_by_arm, progress.rewards.metric_observations) == ({1: 2}, {"refund": 3})
    assert epochs.open == [OpenEpoch(4, 20, 5, 2, 64, 68, whole=False)]
    assert (epochs.filling[0].closes, epochs.unmeasured[0].lacking) == (99, 6)
    assert standing.outlook == Outlook(towards_arm=0.5, pulls=100)
    assert (steering.weights, steering.retired, steering.paused, steering.rollout.last_id) == ({"a": 1}, [1], True, 9)
    assert (progress.clock.calendar.closed, progress.clock.stretch.end) == (1, 11)
    assert (progress.activity.pace.marks, progress.rewards.early.bets) == ([(12, 1)], 7)
    assert (progress.warnings.findings[0].code, progress.warnings.announced) == ("constant_arm", ("late_rewards",))


def test_an_alarm_becomes_parts_with_the_same_words():
    [alarm] = migrated(alarms=[f"{ALARM} {REMEDY}"]).warnings.alarms
    assert alarm == WarningDetail("sample_ratio_mismatch", Severity.CRITICAL, ALARM, REMEDY)


def test_format_1_was_last_active_at_its_last_pull_and_has_yet_to_be_examined():
    progress = migrated(last_issued=5)
    assert (progress.activity.latest, progress.warnings.findings) == (5, None)


def test_progress_that_was_not_migrated_is_refused():
    with pytest.raises(ValueError, match="unknown field"):
        codec.decode(msgspec.msgpack.encode({"folded": 3}), Progress)
