"""How a warning is declared: one function holds its trigger, severity, words and remedy, and its decorator the rest."""

from collections.abc import Callable, Iterable
from typing import Generic, ParamSpec, TypeAlias

from stoprule.policies.core.warning_details import Severity, WarningDetail

P = ParamSpec("P")
Found: TypeAlias = Iterable[tuple[Severity, str, str] | tuple[Severity, str, str, int]]
"""What a check yields for each problem that it finds: the severity, the message, the remedy and any pull's id."""
INFO, WARNING, CRITICAL = Severity.INFO, Severity.WARNING, Severity.CRITICAL


class Checks(Generic[P]):
    """Those that read the same things, and so run at the same moments. They run in the order of their declaration."""

    def __init__(self) -> None:
        self._checks: list[tuple[str, Callable[P, Found]]] = []
        self.passing: set[str] = set()
        self.urgent: set[str] = set()

    def add(
        self, code: str, *, passing: bool = False, urgent: bool = False
    ) -> Callable[[Callable[P, Found]], Callable[P, Found]]:
        """A `passing` warning is about the wait for an answer, and stays off the certificate.

        An `urgent` one is announced even though it is not critical.
        """
        if passing:
            self.passing.add(code)
        if urgent:
            self.urgent.add(code)

        def declare(check: Callable[P, Found]) -> Callable[P, Found]:
            self._checks.append((code, check))
            return check

        return declare

    def run(self, *args: P.args, **kwargs: P.kwargs) -> list[WarningDetail]:
        return [WarningDetail(code, *found) for code, check in self._checks for found in check(*args, **kwargs)]


def critical_if(condition: bool) -> Severity:
    return CRITICAL if condition else WARNING
