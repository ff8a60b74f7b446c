"""What "better by a margin" means, in the rewards' own units."""

from dataclasses import dataclass
from typing import Self

from stoprule.policies.design.goals.goal import Goal, is_relative, margin_of, orientation


@dataclass(frozen=True)
class Bar:
    """The mean `ratio * base + shift`, where the base is the threshold or another arm's mean."""

    ratio: float
    shift: float
    sign: float
    """1 if higher is better, and -1 if lower is."""

    @classmethod
    def of(cls, goal: Goal, *, tolerant: bool = False) -> Self:
        """The bar at the goal's margin, and if `tolerant`, at its margin plus its tolerance."""
        sign, margin = orientation(goal), margin_of(goal) + tolerant * goal.tolerance
        if is_relative(goal):
            return cls(1 + sign * margin, 0.0, sign)
        return cls(1.0, sign * margin, sign)

    def over(self, base: float) -> float:
        return self.ratio * base + self.shift
