"""Guessing which arms a paused algorithm will ask for, by running a copy of it on made-up rewards.

A wrong guess costs pulls and never correctness: the algorithm itself reads only real rewards, in their order.
"""

from collections import defaultdict

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.published.tapes.sources import Request, Starved, Tapes

LOOKAHEAD = 0.02
"""How far beyond the pending pulls to look, as a part of the rewards so far. It bounds what a lone caller wastes."""
FARTHEST = 256
LONGEST_RUN = 1_000
"""Behind a longer backlog the copy stops after this many pulls, so that a plan takes a bounded time."""
LONGEST_BULK = 2_000
"""The most pulls of a request that go into one epoch, unless it has more arms than that."""


class Forecast:
    """A source that gives the unread rewards and then each arm's guessed mean, and notes the pulls that are lacking."""

    def __init__(self, tapes: Tapes, guesses: Floats, pending: Ints, seen: int, limit: int) -> None:
        waiting = int(pending.sum())
        self._unread, self._partial, self._guesses, self._pending = tapes.contents(), tapes.partial, guesses, pending
        self._limit = limit
        # Epochs grow with the backlog, so that a large batch takes few forecasts.
        self._least = min(limit, 1 + waiting // 4)
        self._horizon = waiting + min(FARTHEST, int(LOOKAHEAD * seen))
        self._is_cut = waiting > LONGEST_RUN
        self._used: dict[int, int] = defaultdict(int)
        self._asked: list[int] = []
        self._lacking: list[int] = []

    def order(self) -> Ints:
        """The arms to hand out. If the copy stopped before it lacked enough, its last arms are the best guess."""
        short = max(0, self._least - len(self._lacking))
        padding = np.resize(self._asked[::-1][: max(short, len(self._used))], short)
        return np.concatenate([self._lacking, padding]).astype(np.int64)

    def read(self, arm: int) -> float:
        lacking = len(self._lacking)
        if lacking >= self._limit or (lacking >= self._least and len(self._asked) >= self._horizon):
            raise Starved
        if self._is_cut and len(self._asked) >= LONGEST_RUN:
            raise Starved
        self._asked.append(arm)
        tape, place = self._unread.get(arm, ()), self._used[arm]
        self._used[arm] += 1
        if place < len(tape):
            return tape[place]
        if place >= len(tape) + self._pending[arm]:
            self._lacking.append(arm)
        return float(self._guesses[arm])

    def serve(self, request: Request) -> Floats:
        arms, needed = request.arms.tolist(), request.counts
        if self._asked:
            room = self._least - len(self._lacking)
        else:  # This is the request that the algorithm is paused at, so none of it is a guess.
            room = min(self._limit, max(self._least, LONGEST_BULK, len(arms)))
            needed = needed - (self._partial.count if self._partial else 0)
        if room <= 0:
            raise Starved
        stock = self._pending[arms] + [len(self._unread.get(arm, ())) - self._used[arm] for arm in arms]
        lacking = np.maximum(needed - np.maximum(stock, 0), 0)
        self._asked += arms
        self._lacking += _interleave(request.arms, lacking, room).tolist()
        if len(self._lacking) >= self._least:
            raise Starved
        for arm, count in zip(arms, needed.tolist(), strict=True):
            self._used[arm] += count
        guesses = self._guesses[request.arms]
        return guesses if request.cut is None else np.where(guesses < request.cut, request.groups, 0.0)


def _interleave(arms: Ints, counts: Ints, room: int) -> Ints:
    """Up to `room` pulls in the proportions of `counts`, mixed so that no arm has a stretch of time to itself."""
    if counts.sum() > room:
        counts = np.ceil(counts * (room / counts.sum())).astype(np.int64)
    places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(arms, counts)[np.argsort(places / np.repeat(counts, counts), kind="stable")[:room]]
