"""The table of methods: who may call each, and how its request is read. A server does not start with a row missing."""

from dataclasses import dataclass

from stoprule.server.auth.access import Scope
from stoprule.wire.transport.channel import MAX_MESSAGE_BYTES

SMALL_BYTES = 256 * 2**10
"""The limit on a request that holds a few names and numbers."""
VISIT_BYTES = 2 * 2**20
"""The limit on a visitor's batch. The SDKs cut theirs at half of this."""


@dataclass(frozen=True)
class Method:
    scopes: tuple[Scope, ...] = ()
    """A token needs one of these, or `admin`."""
    strict: bool = True
    """Whether an unknown field is refused. To drop it would be to do something other than what was asked."""
    nameless: bool = False
    """Whether a token with a prefix may call it with no name. It must then show only what the prefix covers."""
    most_bytes: int = SMALL_BYTES


_ADMIN = Method()
_REPORT = Method((Scope.REPORT,))
_VISIT = Method((Scope.REPORT, Scope.VISIT))
# These have an item for each arm, pull or unit.
_LARGE_ADMIN = Method(most_bytes=MAX_MESSAGE_BYTES)
_LARGE_REPORT = Method(_REPORT.scopes, most_bytes=MAX_MESSAGE_BYTES)
_LARGE_VISIT = Method(_VISIT.scopes, most_bytes=MAX_MESSAGE_BYTES)

METHODS = {
    "CreateExperiment": _LARGE_ADMIN,
    "UpdateExperiment": _LARGE_ADMIN,
    "PauseExperiment": _ADMIN,
    "ResumeExperiment": _ADMIN,
    "CancelExperiment": _ADMIN,
    "RetireArm": _ADMIN,
    "AddArm": _ADMIN,
    "RollOutArm": _ADMIN,
    "PruneExperiment": _ADMIN,
    "DeleteExperiment": _ADMIN,
    "ExportPulls": Method(strict=False),
    "ForgetUnit": Method(nameless=True),
    "Next": _VISIT,
    "NextBatch": _LARGE_VISIT,
    "Report": _VISIT,
    "ReportBatch": _LARGE_VISIT,
    "JoinCalls": Method(_VISIT.scopes, nameless=True),
    "ResolvePulls": _LARGE_REPORT,
    "AliasUnits": _LARGE_REPORT,
    "LeaseWeights": _REPORT,
    "ExposeUnits": _LARGE_REPORT,
    "ReportAggregate": _LARGE_REPORT,
    "GetExperiment": Method((Scope.READ, Scope.REPORT), strict=False),
    "ExportExperiment": Method((Scope.READ,), strict=False),
    "ListChanges": Method((Scope.READ,), strict=False),
    "ListExperiments": Method((Scope.READ,), strict=False, nameless=True),
    "Watch": Method((Scope.READ,), strict=False, nameless=True),
    "Plan": Method((Scope.READ,), nameless=True, most_bytes=16 * 2**20),
}
