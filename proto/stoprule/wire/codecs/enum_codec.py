"""Protobuf enums to Python's and back. `Fate.LATE` is `FATE_LATE` on the wire."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, Generic, TypeVar, cast

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.types.unrecognized import Unrecognized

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
            if isinstance(member, Unrecognized):
                return member.number
            raise InvalidArgumentError(self._field, f"must be {', '.join(self._numbers)}, not {member!r}") from None

    def all_to_proto(self, members: Iterable[E]) -> list[Any]:
        return list(map(self._numbers.__getitem__, members))

    def all_from_reply(self, numbers: Sequence[int]) -> list[E]:
        """As `from_reply`, with a call of it for each value that occurs and not for each item."""
        items = numbers[:]
        return list(map({number: self.from_reply(number) for number in set(items)}.__getitem__, items))

    def from_reply(self, number: int) -> E:
        """A value from a later release reads as text that equals no member, so that the rest of the reply is of use."""
        return self._members.get(number) or cast(E, Unrecognized.of(number))

    def from_proto(self, number: int) -> E:
        try:
            return self._members[number]
        except KeyError:
            raise InvalidArgumentError(self._field, f"{number} is not a value that this release knows") from None
