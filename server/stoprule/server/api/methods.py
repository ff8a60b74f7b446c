"""The table of methods: who may call each, and how its request is read. A server does not start with a row missing."""

from dataclasses import dataclass

from stoprule.server.auth.access import Scope


@dataclass(frozen=True)
class Method:
    scopes: tuple[Scope, ...] = ()
    """A token needs one of these, or `admin`."""
    strict: bool = True
    """Whether an unknown field is refused. To drop it would be to do something other than what was asked."""
    nameless: bool = False
    """Whether a token with a prefix may call it with no name. It must then show only what the prefix covers."""


_ADMIN = Method()
_REPORT = Method((Scope.REPORT,))
_VISIT = Method((Scope.REPORT, Scope.VISIT))

METHODS = {
    "CreateExperiment": _ADMIN,
    "UpdateExperiment": _ADMIN,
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
    "NextBatch": _VISIT,
    "Report": _VISIT,
    "ReportBatch": _VISIT,
    "ResolvePulls": _REPORT,
    "AliasUnits": _REPORT,
    "LeaseWeights": _REPORT,
    "ExposeUnits": _REPORT,
    "ReportAggregate": _REPORT,
    "GetExperiment": Method((Scope.READ, Scope.REPORT), strict=False),
    "ExportExperiment": Method((Scope.READ,), strict=False),
    "ListExperiments": Method((Scope.READ,), strict=False, nameless=True),
    "Watch": Method((Scope.READ,), strict=False, nameless=True),
    "Plan": Method((Scope.READ,), nameless=True),
}
