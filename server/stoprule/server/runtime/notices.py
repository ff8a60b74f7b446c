"""What a webhook says of a result, a certified arm or a serious warning. It is written in its cause's transaction."""

import time
import uuid
from dataclasses import replace
from typing import Any

import msgspec

from stoprule.policies.core.names import isolated, quoted, visible
from stoprule.policies.core.results import Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.server.machine.engine import Experiment
from stoprule.server.machine.events import Certified, Finished, Warned
from stoprule.server.machine.identity import DAY, moment_of
from stoprule.server.store import outbox_rows
from stoprule.server.store.database import Database
from stoprule.views import answers, health
from stoprule.views.figures import some
from stoprule.views.recommendation import other_warnings, recommend
from stoprule.wire.types.status import ArmStatus, Status

PATIENCE = 7 * DAY
"""How long a delivery is tried, and how long deliveries are queued for a receiver that no replica names any more."""
_MOST_SCORES = 20_000
"""A recommendation reads the whole scorecard. One with more cells would hold up the calls that wait their turn."""


def post(database: Database, experiment: Experiment, event: Certified | Finished | Warned) -> None:
    now, identity = time.time_ns() + database.skew, experiment.identity
    if not (receivers := outbox_rows.receivers_since(database, now - PATIENCE)):
        return
    if isinstance(event, Finished):
        kind, (data, lines) = "experiment.finished", _of_result(experiment, event.result, now)
    elif isinstance(event, Certified):
        kind, (data, lines) = "experiment.arm_certified", _of_arm(event, identity.settings.delta)
    else:
        kind, (data, lines) = "experiment.warning", _of_warning(event.name, event.warning)
    body = {
        "type": kind,
        "timestamp": moment_of(now),
        "data": {"name": identity.name, "uid": identity.uid, "labels": identity.settings.labels} | data,
        "text": "\n".join(map(_for_slack, lines)),
        "mrkdwn": False,
    }
    message, encoded = f"msg_{uuid.uuid4().hex}", msgspec.json.encode(body)
    outbox_rows.add(database, [outbox_rows.Delivery(receiver, message, now, 0, encoded) for receiver in receivers])


def _of_result(experiment: Experiment, result: Result, now: int) -> tuple[dict[str, Any], list[str]]:
    certificate, settings = result.certificate, experiment.settings
    segments = sum(len(values) + 1 for values in settings.segments.values())
    if len(settings.arms) * (1 + len(settings.metrics)) * (1 + segments) <= _MOST_SCORES:
        advice = recommend(status := experiment.status(now))
        lead, said, warnings = advice.headline, [advice.reason], other_warnings(status, advice)
    else:
        status = replace(experiment.status(now, brief=True), arms=experiment.arms())
        lead, said, warnings = f"{answers.headline(status)}.", [certificate.claim], health.warnings(status)
    lines = [f"{quoted(status.name)} has finished, after {some(result.pulls, 'pull')}. {lead}", *said]
    lines += [*answers.scope(status), *map(health.sentence, warnings)]
    lift = None
    if (arm := _featured(status, result)) and arm.lift:
        lift = vars(arm.lift) | {"arm": arm.arm, "expected": arm.expected_lift, "relative": settings.goal.relative}
    data: dict[str, Any] = {"outcome": result.outcome, "arm": result.arm, "pulls": result.pulls, "lift": lift}
    data |= {"arms": result.arms, "complete": result.complete}
    data |= {name: getattr(certificate, name) for name in ("claim", "delta", "guarantee")}
    return data | {"warnings": certificate.warning_details}, lines


def _of_arm(event: Certified, delta: float) -> tuple[dict[str, Any], list[str]]:
    arm = event.arm
    lines = [f"{quoted(event.name)} has certified {quoted(arm.arm)}, after {arm.pulls:,} pulls.", arm.claim]
    return {"arm": arm.arm, "pulls": arm.pulls, "claim": arm.claim, "delta": delta}, lines


def _featured(status: Status, result: Result) -> ArmStatus | None:
    """The certified arm, or with none the one whose lift looks best."""
    if result.arm is not None:
        return next(arm for arm in status.arms if arm.arm == result.arm)
    sign = -1 if status.settings.goal.minimize else 1
    lifts = {place: sign * arm.lift.value for place, arm in enumerate(status.arms) if arm.lift}
    return status.arms[max(lifts, key=lifts.__getitem__)] if lifts else None


def _of_warning(name: str, warning: WarningDetail) -> tuple[dict[str, Any], list[str]]:
    return {"warning": warning}, [f"{quoted(name)} needs attention. {warning.message}", warning.remedy]


def _for_slack(line: str) -> str:
    """Slack reads mentions and links between angle brackets, even with its markup turned off."""
    return isolated(visible(line)).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
