"""The part of an experiment's progress that only counts what became of its pulls and rewards."""

from msgspec import Struct


class Counters(Struct, omit_defaults=True):
    observations: int = 0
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
    arm_conflicts: int = 0
    """The exposures that showed an enrolled unit another arm."""
    refused_exposures: int = 0
    metric_observations: dict[str, int] = {}
    aliases: int = 0
    alias_conflicts: int = 0
    unexposed: int = 0
    """The rewards of units that a caller has enrolled, and whose exposures have not arrived."""

    def count_rewards(self, *, observed: int = 0, late: int = 0, missed: int = 0, duplicates: int = 0) -> None:
        self.observations += observed
        self.late += late
        self.missed += missed
        self.duplicates += duplicates

    def count_values(self, metric: str, observed: int) -> None:
        self.metric_observations[metric] = self.metric_observations.get(metric, 0) + observed

    def count_outliers(self, *, refused: int = 0, clipped: int = 0) -> None:
        """`clipped` is negative when sums have come back into the range. The first release did not count them out."""
        self.refused += refused
        self.clipped = max(0, self.clipped + clipped)

    def count_exposures(self, *, conflicts: int, refused: int) -> None:
        self.arm_conflicts += conflicts
        self.refused_exposures += refused

    def count_aliases(self, *, joined: int = 0, conflicts: int) -> None:
        self.aliases += joined
        self.alias_conflicts += conflicts

    def count_unexposed(self, rewards: int) -> None:
        """Negative when exposures have come after all."""
        self.unexposed += rewards

    def count_released(self, pulls: int) -> None:
        self.released += pulls

    def count_expired(self, pulls: int) -> None:
        self.expired += pulls

    def count_expired_by_hand(self, pulls: int) -> None:
        self.expired_by_hand += pulls
