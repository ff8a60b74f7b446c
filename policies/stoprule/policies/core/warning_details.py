"""A problem that someone should look at, in a form that programs can act on."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    INFO = "info"
    """Worth knowing. Nothing needs doing."""
    WARNING = "warning"
    """The answer may come late or never, or say less than is hoped."""
    CRITICAL = "critical"
    """The data breaks an assumption, so an answer may be false."""


@dataclass(frozen=True)
class WarningDetail:
    code: str
    """Names the kind of problem, such as "sample_ratio_mismatch". It never changes."""
    severity: Severity
    message: str
    """What was found, in a plain sentence."""
    remedy: str
    """What to do about it."""
    pull_id: int | None = None
    """The pull that it is about, if it is about one."""

    @property
    def text(self) -> str:
        return f"{self.message} {self.remedy}".strip()


def any_critical(warnings: Iterable[WarningDetail]) -> bool:
    return any(warning.severity is Severity.CRITICAL for warning in warnings)
