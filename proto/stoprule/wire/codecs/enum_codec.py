"""Protobuf enums to Python's and back. `Fate.LATE` and the text "late" are `FATE_LATE` on the wire."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any, Generic, TypeVar

from stoprule.policies.core.errors import InvalidArgumentError

E = TypeVar("E", bound=Enum | str)


class EnumCodec(Generic[E]):
    def __init__(self, members: Iterable[E], descriptor: Any, field: str) -> None:
        prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
        self._field = field
        self._members: dict[int, E] = {}
        for member in members:
            name = prefix + (member.name if isinstance(member, Enum) else str(member).upper())
            if name not in descriptor.values_by_name:
                raise TypeError(f"{descriptor.full_name} has no value {name}")
            self._members[descriptor.values_by_name[name].number] = member
        self._numbers: dict[object, int] = {member: number for number, member in self._members.items()}

    def to_proto(self, member: E | str) -> Any:
        try:
            return self._numbers[member]
        except KeyError:
            problem = f"must be {', '.join(map(str, self._numbers))}, not {member!r}"
            raise InvalidArgumentError(self._field, problem) from None

    def from_proto(self, number: int) -> E:
        try:
            return self._members[number]
        except KeyError:
            unknown = f"{number} is not a value that this release knows; upgrade stoprule"
            raise InvalidArgumentError(self._field, unknown if number else "must not be unspecified") from None

    def all_to_proto(self, members: Iterable[E]) -> list[Any]:
        return list(map(self._numbers.__getitem__, members))

    def all_from_proto(self, numbers: Sequence[int]) -> list[E]:
        """As `from_proto`, with a call of it for each value that occurs and not for each item."""
        items = numbers[:]
        return list(map({number: self.from_proto(number) for number in set(items)}.__getitem__, items))
