"""Where an algorithm's rewards come from. Each arm has a tape of them, in the order its pulls were handed out."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from stoprule.policies.core.arrays import Floats, Ints

MOST_PULLS = 2**62
"""Counts stay within int64 up to here."""


class Starved(Exception):
    """The next reward is not there yet. The algorithm pauses, and asks for the same again when it goes on."""


@dataclass(frozen=True)
class Request:
    """From each of `arms`, its number of `groups` of `size` new rewards. That number is at least 1."""

    arms: Ints
    groups: Ints
    size: int = 1
    cut: float | None = None
    """Without it, the reply is each arm's mean. With it, how many of the arm's groups have a mean below it."""

    @classmethod
    def each(cls, arms: ArrayLike, size: int) -> Self:
        arms = np.asarray(arms, dtype=np.int64)
        return cls(arms, np.ones(len(arms), dtype=np.int64), size)

    @cached_property
    def pulls(self) -> int:
        return self.size * int(self.groups.sum())

    @cached_property
    def counts(self) -> Ints:
        """Each arm's pulls, cut down if they are more than can ever be drawn."""
        return self.groups * min(self.size, MOST_PULLS // int(self.groups.sum()) + 1)

    def part(self, pulls: int) -> "Request":
        """Only so many of its pulls, at least 1, spread evenly over its arms."""
        each, extra = divmod(pulls, len(self.arms))
        counts = each + (np.arange(len(self.arms)) < extra)
        return Request(self.arms[:pulls], counts[:pulls])


@dataclass(frozen=True)
class Partial:
    """What has been read so far for a request, in the order of its arms."""

    count: Ints
    total: Floats
    """With a cut, it covers only the group that is being filled."""
    below: Floats

    @classmethod
    def empty(cls, request: Request) -> Self:
        arms = len(request.arms)
        return cls(np.zeros(arms, dtype=np.int64), np.zeros(arms), np.zeros(arms))

    def reply(self, request: Request) -> Floats:
        return self.total / self.count if request.cut is None else self.below


class Source(Protocol):
    """Either call may raise Starved."""

    def read(self, arm: int) -> float:
        """The arm's next reward."""

    def serve(self, request: Request) -> Floats:
        """The reply to a request for many rewards."""


class Tapes:
    """The rewards that have been folded and not yet read."""

    def __init__(self, unread: dict[int, list[float]], partial: Partial | None = None) -> None:
        self.unread = defaultdict(deque, {arm: deque(tape) for arm, tape in unread.items()})
        self.partial = partial
        """A request reads its rewards as they come, so that the tapes stay short however large it is."""

    def write(self, pulled: Ints, rewards: Floats) -> None:
        for arm, reward in zip(pulled.tolist(), rewards.tolist(), strict=True):
            self.unread[arm].append(reward)

    def contents(self) -> dict[int, list[float]]:
        return {arm: list(tape) for arm, tape in sorted(self.unread.items()) if tape}

    def read(self, arm: int) -> float:
        if not (tape := self.unread[arm]):
            raise Starved
        return tape.popleft()

    def serve(self, request: Request) -> Floats:
        partial = self.partial = self.partial or Partial.empty(request)
        stocked = np.isin(request.arms, [arm for arm, tape in self.unread.items() if tape])
        for place in np.flatnonzero(stocked).tolist():
            tape, count, total = self.unread[int(request.arms[place])], int(partial.count[place]), partial.total[place]
            for _ in range(min(len(tape), request.counts[place] - count)):
                count, total = count + 1, total + tape.popleft()
                if request.cut is not None and count % request.size == 0:
                    partial.below[place] += total / request.size < request.cut
                    total = 0.0
            partial.count[place], partial.total[place] = count, total
        if (partial.count < request.counts).any():
            raise Starved
        self.partial = None
        return partial.reply(request)
