"""Waiting for a party and sending it, from threads and from tasks. The callers do all of it themselves."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar, cast

import grpc

from stoprule.client.calls.call import Call
from stoprule.client.transport.parties import Parties, Party, Redo, Seat, hand_out, request_of
from stoprule.client.transport.retries import first_patience, is_blocked
from stoprule.policies.core.errors import StopruleError

R = TypeVar("R")
T = TypeVar("T")


class _Joiner(Generic[R]):
    def __init__(
        self,
        timeout: float,
        check_usable: Callable[[], None],
        method: Callable[[str], Any],
        alone: Callable[[Call[Any], float], R],
    ) -> None:
        """`alone` runs a call with all its retries, given the time at which its caller made it."""
        self.parties = Parties(timeout, self._wake)
        self._timeout, self._check_usable, self._method, self._alone = timeout, check_usable, method, alone

    def _wake(self, signal: Any) -> None:
        raise NotImplementedError

    def _send(self, seats: list[Seat]) -> Any:
        """It ends with the earliest of the callers' deadlines. Those who have time left then go on alone."""
        left = min(seat.deadline for seat in seats) - time.monotonic()
        return self._method("JoinCalls")(request_of(seats), timeout=min(left, first_patience(self._timeout)))

    def _fail(self, seats: list[Seat], failure: BaseException) -> None:
        if isinstance(failure, grpc.RpcError) and is_blocked(failure):
            self.parties.note_refused()
        hand_out(seats, None)


class BlockingJoiner(_Joiner[Any]):
    def run(self, call: Call[T]) -> T:
        parties, started = self.parties, time.monotonic()
        outcome: Any = Redo.AGAIN
        while outcome is Redo.AGAIN or outcome is Redo.APART:
            self._check_usable()
            seat = Seat(call, started + self._timeout, signal := threading.Lock())
            signal.acquire()
            party = parties.board(seat, apart=outcome is Redo.APART)
            try:
                if seat is not party.seats[0]:
                    signal.acquire()
                else:
                    try:
                        if wait := party.wait:
                            signal.acquire(timeout=wait)
                        if len(seats := parties.depart(party)) == 1:
                            return cast(T, self._alone(call, started))
                        self._fly(seats)
                    finally:
                        parties.land(party)
            finally:
                seat.gave_up = True
                parties.leave(party)
            outcome = seat.outcome
        return cast(T, self._alone(call, started)) if outcome is Redo.ALONE else _read(call, outcome)

    def _fly(self, seats: list[Seat]) -> None:
        try:
            hand_out(seats, self._send(seats))
        except Exception as failure:
            self._fail(seats, failure)

    def _wake(self, signal: Any) -> None:
        signal.release()


class AsyncJoiner(_Joiner[Awaitable[Any]]):
    async def run(self, call: Call[T]) -> T:
        parties, started, loop = self.parties, time.monotonic(), asyncio.get_running_loop()
        outcome: Any = Redo.AGAIN
        while outcome is Redo.AGAIN or outcome is Redo.APART:
            self._check_usable()
            seat = Seat(call, started + self._timeout, loop.create_future())
            party = parties.board(seat, apart=outcome is Redo.APART)
            try:
                if seat is not party.seats[0]:
                    await seat.signal
                else:
                    try:
                        if party.wait:
                            await asyncio.wait([seat.signal], timeout=party.wait)
                        if len(seats := [each for each in parties.depart(party) if not each.signal.cancelled()]) == 1:
                            return cast(T, await self._alone(call, started))
                        await self._fly(party, seats)
                    finally:
                        parties.land(party)
            except asyncio.CancelledError:
                # The server drops a cancelled call that still waits in its lane. So it must drop this one's party.
                if party.abort and call.method == "Next":
                    party.abort()
                raise
            finally:
                parties.leave(party)
            outcome = seat.outcome
        return cast(T, await self._alone(call, started)) if outcome is Redo.ALONE else _read(call, outcome)

    async def _fly(self, party: Party, seats: list[Seat]) -> None:
        """If it is cancelled, the callers that remain try again."""

        async def fly() -> None:
            try:
                hand_out(seats, await self._send(seats))
            except Exception as failure:
                self._fail(seats, failure)

        flight = asyncio.create_task(fly())
        party.abort = flight.cancel
        try:
            await asyncio.wait([flight])
        finally:
            flight.cancel()

    def _wake(self, signal: Any) -> None:
        if not signal.done():
            signal.set_result(None)


def _read(call: Call[T], outcome: Any) -> T:
    if isinstance(outcome, StopruleError):
        raise outcome
    return call.decode(outcome)
