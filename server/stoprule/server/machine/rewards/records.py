"""What is stored of the rewards, outside the ledger, and its transitions."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from stoprule.policies.core.epochs import Epoch
from stoprule.policies.estimation.maturity import BANDS
from stoprule.server.machine.pull_records import Counts


class Early(Struct, array_like=True):
    """By arm: the main rewards that have come for pulls whose epochs are open, each less the baseline."""

    pulls: list[int]
    sums: list[float]
    squares: list[float]
    folded: list[int]
    """The pulls that have left these sums."""
    events: list[list[int]]
    """The changes in the rewards of both, by band of age."""
    suspicion: list[float]
    """The wealth of the bet that the arm is broken."""
    bets: int = 0

    @classmethod
    def start(cls, arms: int) -> Self:
        zeros = [0] * arms
        return cls([*zeros], [*zeros], [*zeros], [*zeros], [[0] * BANDS for _ in zeros], [*zeros])

    def count_events(self, events: Iterable[tuple[int, int, float, float]]) -> None:
        """Each is an arm, a band of age, and a pull's reward before and after."""
        for arm, band, old, new in events:
            self.events[arm][band] += new != old
            self.sums[arm] += new - old
            self.squares[arm] += new * new - old * old

    def note_suspicion(self, wealths: list[float], events: int) -> None:
        self.suspicion, self.bets = wealths, self.bets + events

    def fold(self, epoch: Epoch, baseline: float, *, others: bool) -> None:
        """Take out the pulls of the oldest open epoch. With no `others` open, rounding must leave nothing behind."""
        tally, pulls = epoch.tally, epoch.tally.count + epoch.missing
        excess = tally.mean - baseline
        self.folded = (self.folded + pulls).tolist()
        self.pulls = (others * (self.pulls - pulls)).tolist()
        self.sums = (others * (self.sums - tally.count * excess)).tolist()
        self.squares = (others * (self.squares - tally.squares - tally.count * excess**2)).tolist()


class RewardCounts(Struct, omit_defaults=True):
    observations: int = 0
    metric_observations: dict[str, int] = {}
    expired: int = 0
    expired_by_hand: int = 0
    released: int = 0
    late: int = 0
    duplicates: int = 0
    missed: int = 0
    """The late rewards that may have happened within their window, and would have changed what their pulls count as."""
    refused: int = 0
    """The rewards of enrolled pulls that were refused for their value or their time."""
    clipped: int = 0
    """The rewards that lay outside the range, and count as its nearest end."""
    unexposed: int = 0
    """The rewards of units that a caller has enrolled, and whose exposures have not arrived."""
    early: Early | None = None

    def values_of(self, metric: str | None) -> int:
        return self.observations if metric is None else self.metric_observations.get(metric, 0)

    def count(self, *, observed: int = 0, late: int = 0, missed: int = 0, duplicates: int = 0) -> None:
        self.observations += observed
        self.late += late
        self.missed += missed
        self.duplicates += duplicates

    def count_values(self, metric: str, observed: int) -> None:
        self.metric_observations[metric] = self.metric_observations.get(metric, 0) + observed

    def count_outliers(self, *, refused: int = 0, clipped: int = 0) -> None:
        """`clipped` is negative when sums have come back into the range. Format 1 did not count them on the way out."""
        self.refused += refused
        self.clipped = max(0, self.clipped + clipped)

    def count_unexposed(self, rewards: int) -> None:
        """The number is negative when exposures have come after all."""
        self.unexposed += rewards

    def count_unreported(self, *, released: int = 0, expired: int = 0, by_hand: int = 0) -> None:
        self.released += released
        self.expired += expired
        self.expired_by_hand += by_hand

    def count_early_pulls(self, places: int, by_arm: Counts, sign: int = 1) -> None:
        """The sign is negative for pulls that were released."""
        self.early = self.early or Early.start(places)
        for arm, count in by_arm:
            self.early.pulls[arm] += sign * count

    def drop_early(self) -> None:
        self.early = None
