"""What a webhook says of a result, a certified arm or a serious warning. It is written in its cause's transaction."""

import time
import uuid
from dataclasses import replace
from typing import Any

import msgspec

from stoprule.policies.core.names import quoted, visible
from stoprule.policies.core.results import Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.display.units import Units
from stoprule.server.machine.engine import Experiment
from stoprule.server.machine.events import Certified, Finished, Warned
from stoprule.server.machine.identity import DAY, moment_of
from stoprule.server.store import outbox_rows
from stoprule.server.store.database import Database
from stoprule.views import answers
from stoprule.wire.types.status import ArmStatus, Status

PATIENCE = 7 * DAY
"""How long a delivery is tried, and how long deliveries are queued for a receiver that no replica names any more."""


def post(database: Database, experiment: Experiment, event: Certified | Finished | Warned) -> None:
    now, identity = time.time_ns() + database.skew, experiment.identity
    if not (receivers := outbox_rows.receivers_since(database, now - PATIENCE)):
        return
    if isinstance(event, Finished):
        status = replace(experiment.status(now, brief=True), arms=experiment.arms())
        kind, (data, lines) = "experiment.finished", _of_result(status, event.result)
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


def _of_result(status: Status, result: Result) -> tuple[dict[str, Any], list[str]]:
    certificate, settings = result.certificate, status.settings
    lines = [f"{quoted(status.name)} has finished: {answers.ending(result)}", *answers.grounds(result)]
    lift = None
    if (arm := _featured(status, result)) and arm.lift:
        lift = vars(arm.lift) | {"arm": arm.arm, "expected": arm.expected_lift, "relative": settings.goal.relative}
        units = Units.of_lifts(settings.reward, relative=settings.goal.relative)
        if arm.expected_lift is not None:
            lines.append(f"Expect a lift of about {units.amount(arm.expected_lift, 2)}.")
        lines.append(f"{units.title}, of {quoted(arm.arm)}: {units.figure(arm.lift)}.")
    lines += [f"Warning: {warning.message}" for warning in certificate.warning_details]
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
    return visible(line).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
