"""What a client reads in place of something from a later release. None of these equals anything that it knows."""

from dataclasses import dataclass

from stoprule.policies.core.errors import check_number


class Unrecognized(str):
    """An enum's value, as text. It keeps its number, so that it can be written out again."""

    number: int

    @classmethod
    def of(cls, number: int) -> "Unrecognized":
        member = cls(f"unrecognized ({number})")
        member.number = number
        return member

    @property
    def value(self) -> str:
        return str(self)


@dataclass(frozen=True)
class UnrecognizedGoal:
    """It has just enough for a table of arms: no control, and the highest mean first."""

    control, threshold, relative, minimize, sign = None, None, False, False, 1.0


@dataclass(frozen=True)
class UnrecognizedReward:
    """It promises nothing, and leaves the server to judge a reward."""

    is_binary, is_bounded, clip = False, False, False
    terms = ()

    def check(self, reward: float, field: str = "reward") -> None:
        check_number(field, reward)
