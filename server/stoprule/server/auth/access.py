"""Who may do what."""

from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum

from stoprule.wire.types.failures import PermissionDeniedError


class Scope(StrEnum):
    READ = "read"
    REPORT = "report"
    VISIT = "visit"
    """For a token that every visitor of a web page can read."""
    ADMIN = "admin"


@dataclass(frozen=True)
class Grant:
    scopes: frozenset[Scope]
    prefix: str = ""
    """It holds only for the experiments whose names start with this."""
    name: str = ""
    """Who holds the token, as a history shows it."""

    def covers(self, name: str) -> bool:
        return name.startswith(self.prefix)

    def allows(self, *any_of: Scope) -> bool:
        """`admin` always does."""
        return Scope.ADMIN in self.scopes or not self.scopes.isdisjoint(any_of)

    def require(self, *any_of: Scope) -> None:
        if not self.allows(*any_of):
            raise PermissionDeniedError(f"this needs a token with the scope {' or '.join((*any_of, Scope.ADMIN))}")

    def require_name(self, name: str) -> None:
        if not self.covers(name):
            raise PermissionDeniedError(f"name: this token is only for experiments that start with {self.prefix!r}")


EVERYTHING = Grant(frozenset({Scope.ADMIN}))

caller: ContextVar[Grant] = ContextVar("caller", default=EVERYTHING)
"""The grant of the call or page being served. It is also set in the work that either gives the writer."""
