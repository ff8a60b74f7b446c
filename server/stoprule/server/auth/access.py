"""Who may do what."""

from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from stoprule.wire.types.failures import PermissionDeniedError


class Scope(StrEnum):
    READ = "read"
    REPORT = "report"
    ADMIN = "admin"


_METHODS_STARTING = {
    Scope.READ: ("Get", "List", "Watch", "Export", "Plan"),
    Scope.REPORT: ("Next", "Report", "Resolve", "Lease", "Expose", "GetExperiment"),
    Scope.ADMIN: ("",),
}
_SAFE_WITHOUT_A_NAME = ("ListExperiments", "Watch", "Plan")
"""These show only what the caller's prefix covers, or no experiment at all."""


@dataclass(frozen=True)
class Grant:
    scopes: frozenset[Scope]
    prefix: str = ""
    """It holds only for the experiments whose names start with this."""

    def covers(self, name: str) -> bool:
        return name.startswith(self.prefix)

    def check(self, method: str, name: str) -> None:
        """Refuse a call of `method` on the experiment `name`, which is empty if the call names none."""
        self.require(*_scopes_for(method))
        if not self.covers(name) and (name or method not in _SAFE_WITHOUT_A_NAME):
            raise PermissionDeniedError(f"name: this token is only for experiments that start with {self.prefix!r}")

    def require(self, *any_of: Scope) -> None:
        if Scope.ADMIN not in self.scopes and self.scopes.isdisjoint(any_of):
            raise PermissionDeniedError(f"this needs a token with the scope {' or '.join(any_of)}")


EVERYTHING = Grant(frozenset({Scope.ADMIN}))

caller: ContextVar[Grant] = ContextVar("caller", default=EVERYTHING)
"""The grant of the gRPC call or HTTP request being served. It is also set in the work that either gives the writer."""


@cache
def _scopes_for(method: str) -> tuple[Scope, ...]:
    return tuple(scope for scope, starts in _METHODS_STARTING.items() if method.startswith(starts))
