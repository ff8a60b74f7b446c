"""Entries of the history for what callers do. Each is the difference that the call made, so a repeat makes none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stoprule.server.machine.context import Context
from stoprule.wire.types.history import Action, Values


@dataclass(frozen=True)
class History:
    context: Context

    def record_creation(self) -> None:
        """The settings never change, so the entry has only the values that steering starts from."""
        given = {name: value for name, value in self._values(None).items() if value and name != "pulls"}
        self.context.record(Action.CREATED, {}, given | {"traffic": self.context.traffic})

    @contextmanager
    def recording(self, action: Action, arm: str | None = None, **notes: bool) -> Iterator[None]:
        """Record what the block changes, unless it is refused. The `notes` that are true join the values after."""
        before, edition = self._values(arm), self.context.progress.steering.overrides_set
        yield
        after = self._values(arm)
        changed = [name for name in after if after[name] != before[name]]
        # Only the number of the overrides is recorded, and other units may have taken their places.
        if self.context.progress.steering.overrides_set != edition:
            changed.append("overrides")
        if changed:
            noted = {name: True for name, given in notes.items() if given}
            self.context.record(
                action, {name: before[name] for name in changed}, {name: after[name] for name in changed} | noted
            )

    def _values(self, arm: str | None) -> Values:
        context, steering, pulls = self.context, self.context.progress.steering, self.context.progress.pulls
        rollout = steering.rollout
        return {
            "arms": self._state_of(arm),
            "weights": context.weights,
            "floors": context.floors,
            "caps": context.caps,
            "traffic": context.traffic,
            "overrides": steering.overridden,
            "hold_expiry": steering.hold_expiry,
            "paused": steering.paused,
            "rollout": rollout and {"arm": context.settings.arms[rollout.arm], "holdout": float(rollout.holdout)},
            "measuring": steering.measuring,
            "pulls": "pruned" if pulls.pruned else "trimmed" if pulls.trimmed else "kept",
        }

    def _state_of(self, arm: str | None) -> dict[str, str]:
        """An entry names only the arm that it is about, as there may be thousands."""
        arms, steering = self.context.settings.named_arms, self.context.progress.steering
        if arm is None or arm not in arms:
            return {}
        if (position := arms.index(arm)) in steering.withdrawn:
            return {arm: "withdrawn"}
        return {arm: "retired" if position in steering.retired else "running"}
