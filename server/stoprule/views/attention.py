"""The problems of an experiment that someone can still do something about."""

from typing import NamedTuple

from stoprule.policies.core.warning_details import Severity
from stoprule.views import health
from stoprule.wire.types.status import Status


class Concern(NamedTuple):
    severity: Severity
    name: str


def concerns(status: Status) -> list[Concern]:
    """The gravest first. A certificate's warnings are past mending, so they are none."""
    past = {each.code for each in status.result.certificate.warning_details} if status.result else ()
    current = (each for each in health.warnings(status) if each.severity is not Severity.INFO and each.code not in past)
    found = [Concern(each.severity, health.name(each)) for each in current]
    if status.traffic_stopped:
        found.append(Concern(Severity.WARNING, "no traffic"))
    return list(dict.fromkeys(found))


def gravity(status: Status) -> Severity | None:
    """None if it needs no attention."""
    return next((concern.severity for concern in concerns(status)), None)
