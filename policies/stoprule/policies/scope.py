"""Which designs a policy supports."""

from dataclasses import dataclass
from typing import get_args

from stoprule.policies.design.design import Design
from stoprule.policies.design.goals.goal import Goal, is_relative
from stoprule.policies.design.rewards import RewardModel


@dataclass(frozen=True)
class Scope:
    """By default every design, and no options."""

    goals: tuple[type, ...] = get_args(Goal)
    rewards: tuple[type, ...] = get_args(RewardModel)
    tolerance: bool = True
    relative: bool = True
    worst: bool = True
    """Whether a missing reward can count as the worst value."""
    options: tuple[str, ...] = ()
    unproven: tuple[str, ...] = ()
    """Options that give up the guarantee, so that only a simulation may use them."""

    def lacks(self, design: Design) -> dict[str, str]:
        """The fields of the design that are not supported, each with what it asks for."""
        goal, reward = design.goal, design.reward
        checks = [
            ("goal", type(goal).__name__, isinstance(goal, self.goals)),
            ("reward", f"{type(reward).__name__} rewards", isinstance(reward, self.rewards)),
            ("goal.relative", "relative goals", self.relative or not is_relative(goal)),
            ("goal.tolerance", "a tolerance", self.tolerance or not goal.tolerance),
            ("missing", '"worst"', self.worst or design.missing != "worst"),
            *((f"options.{name}", "this option", name in self.options + self.unproven) for name in design.options),
        ]
        return {field: asked for field, asked, supported in checks if not supported}
