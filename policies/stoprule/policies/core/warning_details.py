"""A problem that someone should look at, in a form that programs can act on."""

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

    @property
    def text(self) -> str:
        return f"{self.message} {self.remedy}".strip()
