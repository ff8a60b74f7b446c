"""What the user has changed since creation, and its transitions. The settings themselves never change."""

from collections.abc import Mapping

from msgspec import Struct, structs


class Rollout(Struct):
    arm: int
    holdout: float
    started: int
    last_id: int
    """The pulls up to this one came before it, and are abandoned."""
    first_version: int
    """So are the weights that were leased before these."""
    observations: dict[str, int]
    """Those of each further metric that came before it."""


class EarlierRollout(Struct):
    """One that measured something. The monitor keeps its measurement."""

    rollout: Rollout
    observations: dict[str, int]
    """Those of each further metric by its end."""


class Steering(Struct, omit_defaults=True):
    weights: Mapping[str, float] | None = None
    floors: Mapping[str, float] | None = None
    caps: Mapping[str, float] | None = None
    retired: list[int] = []
    withdrawn: list[int] = []
    """Those of the retired arms that their units leave at once."""
    added: list[str] = []
    paused: bool = False
    hold_expiry: bool = False
    traffic: float | None = None
    widest_traffic: float = 0
    """The most that it was before any update."""
    narrowed: int = 0
    """When the traffic was last lowered."""
    overridden: int = 0
    """How many units are. Their ids are in the ledger, and in nothing that a reader is sent."""
    overrides_set: int = 0
    """Rises whenever they change."""
    measuring: bool = False
    """The experiment has its result, and pulls are still issued and folded."""
    rollout: Rollout | None = None
    earlier_rollouts: list[EarlierRollout] = []

    def set_shares(self, **changes: Mapping[str, float] | None) -> None:
        """Replace any of the weights, floors and caps."""
        for name, shares in changes.items():
            setattr(self, name, shares)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused

    def set_hold(self, hold: bool) -> None:
        self.hold_expiry = hold

    def set_traffic(self, before: float, traffic: float, now: int) -> None:
        self.traffic, self.widest_traffic = traffic, max(self.widest_traffic, before)
        self.narrowed = now if traffic < before else self.narrowed

    def note_overrides(self, count: int) -> None:
        self.overridden = count
        self.overrides_set += 1

    def retire(self, arm: int) -> None:
        self.retired = [*self.retired, arm]

    def withdraw(self, arm: int) -> None:
        self.withdrawn = [*self.withdrawn, arm]

    def add_arm(self, arm: str, weights: Mapping[str, float] | None) -> None:
        self.added, self.weights = [*self.added, arm], weights

    def set_measuring(self, measuring: bool) -> None:
        self.measuring = measuring

    def roll_out(self, rollout: Rollout) -> None:
        self.rollout, self.measuring, self.paused = rollout, rollout.holdout > 0, False

    def keep_rollout(self, observations: dict[str, int]) -> None:
        """The one in force is about to be replaced."""
        assert self.rollout
        self.earlier_rollouts = [*self.earlier_rollouts, EarlierRollout(self.rollout, dict(observations))]

    def resize_holdout(self, holdout: float) -> None:
        assert self.rollout
        self.rollout, self.paused = structs.replace(self.rollout, holdout=holdout), False

    def observations_before_rollouts(self, so_far: dict[str, int]) -> dict[str, int]:
        """Those of each further metric that the experiment itself has had."""
        first = self.earlier_rollouts[0].rollout if self.earlier_rollouts else self.rollout
        return first.observations if first else so_far
