"""Protobuf enums to Python's and back. `Fate.LATE` is `FATE_LATE` on the wire."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, Generic, TypeVar

from stoprule.policies.core.errors import InvalidArgumentError

E = TypeVar("E", bound=StrEnum)


class EnumCodec(Generic[E]):
    def __init__(self, members: type[E], proto: Any, field: str) -> None:
        prefix = proto.Name(0).removesuffix("UNSPECIFIED")
        self._field = field
        self._members = {proto.Value(prefix + member.name): member for member in members}
        self._numbers: dict[str, int] = {member: number for number, member in self._members.items()}

    def to_proto(self, member: str) -> Any:
        try:
            return self._numbers[member]
        except KeyError:
            raise InvalidArgumentError(self._field, f"must be {', '.join(self._numbers)}, not {member!r}") from None

    def all_to_proto(self, members: Iterable[E]) -> list[Any]:
        return list(map(self._numbers.__getitem__, members))

    def all_from_proto(self, numbers: Sequence[int]) -> list[E]:
        """As `from_proto`, with a call of it for each value that occurs and not for each item."""
        items = numbers[:]
        return list(map({number: self.from_proto(number) for number in set(items)}.__getitem__, items))

    def from_proto(self, number: int) -> E:
        try:
            return self._members[number]
        except KeyError:
            problem = f"{number} is not a value that this release knows; upgrade stoprule"
            raise InvalidArgumentError(self._field, problem) from None
