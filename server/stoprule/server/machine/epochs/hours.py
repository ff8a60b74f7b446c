"""When in the week the pulls came. Callers may stop with no pause, and a week with days of silence is not whole.

It goes by the times of the pulls alone, and never by their arms or rewards.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stoprule.server.machine.identity import HOUR

HOURS = 7 * 24
WEEK = HOURS * HOUR
SHORTEST_SILENCE = 30
"""In hours. A night is shorter, and so is the wait between daily batches."""
TRICKLE = 0.02
"""A stretch is silent if it has less than this part of its even share of the week's pulls. Staff and bots make some."""
FEWEST_EXPECTED = 12
"""A stretch whose even share is fewer pulls may be empty by chance."""
LONGEST_WEEKEND = 90
"""In hours: from an office's closing on Friday to its opening after a holiday on Monday."""
_WEEKEND = range(24 + 18, 4 * 24)
"""Where a weekend's middle lies in some time zone: Friday 18:00 UTC to Sunday's end. 1970 began on a Thursday."""


class Silences(NamedTuple):
    """Those of one week, in hours from its start."""

    hours: list[int]
    interrupt: bool
    """Whether they are more than a weekend and what earlier weeks had too."""
    stopped: int | None
    """If the week ends in such a silence: the hour by which its last pull had come."""


class Hours(Struct, omit_defaults=True):
    pulls: list[int] = []
    """Those of the running period, by the hour of its week."""
    usual: list[int] = []
    """The hours that were silent in an earlier week. They only grow, so no pattern is held against every week."""

    def add(self, hour: int, pulls: int) -> None:
        hour = max(hour, 0) % HOURS
        if hour >= len(self.pulls):
            self.pulls = self.pulls + [0] * (hour + 1 - len(self.pulls))
        self.pulls[hour] += pulls

    def silences(self, start: int, *, length: int, unsure: int) -> Silences:
        """A cohort's pulls are spread over its `length`. Those of the week's last stretch, `unsure`, may yet come."""
        if (known := HOURS - unsure // HOUR) < SHORTEST_SILENCE:
            return Silences([], False, None)
        if not any(self.pulls):
            return Silences([], True, None)
        spread, window = min(max(length // HOUR, 1), HOURS), np.ones(SHORTEST_SILENCE)
        pulls = np.convolve(self.pulls + [0] * HOURS, np.full(spread, 1 / spread))[:HOURS]
        least = TRICKLE * (pulls.mean() * SHORTEST_SILENCE - FEWEST_EXPECTED)
        silent = np.flatnonzero(np.convolve(np.convolve(pulls[:known], window, "valid") < least, window)).tolist()
        odd = [run for run in runs(silent) if not self._is_expected(run, start)]
        stopped = int(np.flatnonzero(pulls)[-1]) + 1 if odd and odd[-1].stop == known else None
        return Silences(silent, bool(odd), stopped)

    def begin_week(self, silent: Iterable[int]) -> None:
        self.pulls, self.usual = [], sorted({*self.usual, *silent})

    def _is_expected(self, run: range, start: int) -> bool:
        is_weekend = len(run) <= LONGEST_WEEKEND and (start // HOUR + run[len(run) // 2]) % HOURS in _WEEKEND
        return is_weekend or len(set(run).difference(self.usual)) < SHORTEST_SILENCE


def runs(hours: Iterable[int]) -> Iterator[range]:
    """The stretches that these hours make up."""
    for _, pairs in groupby(enumerate(sorted(hours)), lambda pair: pair[1] - pair[0]):
        run = [hour for _, hour in pairs]
        yield range(run[0], run[-1] + 1)
