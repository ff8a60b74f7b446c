"""The parts of a claim. With the settings and the result's arm, they say all that its sentence says."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from stoprule.policies.core.tracks import Segment

MOST_SHOWN = 10
"""A claim gives the extremes of at most this many arms."""


class Reason(StrEnum):
    """Why nothing is certified."""

    CANCELLED = "cancelled"
    DEADLINE = "deadline"
    BUDGET = "budget"
    RETIRED_IN_THE_WAY = "retired_in_the_way"
    ANSWER_WITHDRAWN = "answer_withdrawn"
    MISMATCH = "sample_ratio_mismatch"
    FAULTS = "faults"
    LATER_FAULTS = "later_faults"
    NEGATIVE_MEAN = "negative_mean"
    NEGATIVE_GUARDRAIL = "negative_guardrail"
    LOG_ENDED = "log_ended"
    ONE_COHORT = "one_cohort"
    NO_WHOLE_PERIOD = "no_whole_period"
    SPLIT_CHANGED = "split_changed"
    FADED = "faded"
    CONSTANT_ARM = "constant_arm"
    MISSING_VARIANCE = "missing_variance"
    NO_VARIANCES = "no_variances"


@dataclass(frozen=True)
class Coverage:
    """The arms whose tests of one question cover fewer than all the periods, and how many each covers."""

    arms: tuple[str, ...]
    periods: tuple[int, ...]


@dataclass(frozen=True)
class Failure:
    """The question that put an arm out."""

    arm: str
    metric: str | None = None
    """None is the main reward."""
    segment: Segment | None = None
    """None is all the pulls."""


@dataclass(frozen=True)
class Shown:
    """The least and the greatest reward of an arm."""

    arm: str
    least: float
    greatest: float


@dataclass(frozen=True)
class Reach:
    """How far the sample of a metric with unbounded rewards reaches. The claim leaves out what lies beyond."""

    one_in: int
    """A reward above all of an arm's comes less than once in this many pulls, and so does one below them all."""
    metric: str | None = None
    """None is the main reward."""
    shown: tuple[Shown, ...] = ()
    """Empty for a ratio, for rewards that came as sums, and for more than ten arms."""


@dataclass(frozen=True)
class Gap:
    """A stretch that had next to no traffic in any week that counts. It has the dates of one of them."""

    start_time: datetime
    end_time: datetime

    def shared_with(self, earlier: "Gap") -> Iterator["Gap"]:
        """The parts of it that a gap of an earlier week covers too."""
        week = timedelta(days=7)
        before = self.start_time - (self.start_time - earlier.start_time) % week
        for start in (before, before + week):
            end = min(self.end_time, start + (earlier.end_time - earlier.start_time))
            if end > max(start, self.start_time):
                yield Gap(max(start, self.start_time), end)


@dataclass(frozen=True)
class Counted:
    """How a pull's rewards on one metric make the value that a claim is about."""

    combine: str
    metric: str | None = None
    """None is the main reward."""
    clipped: bool = False
    discards: bool = False
    """Whether the pulls with no reward are left out."""


@dataclass(frozen=True)
class Counting:
    """Which rewards a claim is about."""

    metrics: tuple[Counted, ...]
    window: timedelta | None = None
    reported_within: timedelta | None = None
    """How soon a reward with no event time had to arrive, if there were any such."""


@dataclass(frozen=True)
class Claim:
    periods: int = 0
    """How many whole periods it is the average of, if the experiment has a period. With 0 it is the average so far."""
    start_time: datetime | None = None
    end_time: datetime | None = None
    shorter: tuple[Coverage, ...] = ()
    failures: tuple[Failure, ...] = ()
    """With guardrails and the answer "none"."""
    reason: str | None = None
    """A `Reason`, if the experiment ended before its answer was complete."""
    subject: str | None = None
    """The arm or the metric that the reason is about."""
    reaches: tuple[Reach, ...] = ()
    skipped: int = 0
    """How many of the periods were interrupted, and do not count."""
    gaps: tuple[Gap, ...] = ()
    steady: bool = False
    """Whether it assumes steady means, and has the dates of the traffic that it rests on."""
    restarts: int = 0
    """If it also stands on fresh evidence after a drift: the number of that restart."""
    counting: Counting | None = None
    undecided: tuple[str, ...] = ()
    """If it ended after some arms were announced and before the answer was complete: those it says nothing of."""
