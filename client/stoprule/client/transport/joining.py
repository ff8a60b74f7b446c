"""Waiting for a party and sending it, from threads and from tasks. The callers do all of it themselves."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar, cast

import grpc

from stoprule.client.calls.call import Call
from stoprule.client.calls.joinable import Joinable, Next
from stoprule.client.transport.flights import Flight
from stoprule.client.transport.parties import Parties, Party, Redo, Seat
from stoprule.client.transport.retries import first_patience, is_blocked, is_unknown_method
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
        self._parties = Parties(timeout, self._wake)
        self._timeout, self._check_usable, self._method, self._alone = timeout, check_usable, method, alone

    def _wake(self, signal: Any) -> None:
        raise NotImplementedError

    def _send(self, flight: Flight) -> Any:
        """It ends with the earliest of the callers' deadlines. Those who have time left then go on alone."""
        left = min(flight.deadline - time.monotonic(), first_patience(self._timeout))
        return self._method("JoinCalls")(flight.request, timeout=left)

    def _lose(self, flight: Flight, failure: BaseException) -> None:
        if isinstance(failure, grpc.RpcError) and is_blocked(failure):
            self._parties.note_refused()
            if is_unknown_method(failure):
                return  # No call counted, so each goes again as a new one.
        flight.lose()

    def _go_alone(self, seat: Seat) -> R:
        return self._alone(seat.call.alone(seat.first_attempt), seat.deadline - self._timeout)


class BlockingJoiner(_Joiner[Any]):
    def run(self, call: Joinable[T]) -> T:
        parties, deadline, apart = self._parties, time.monotonic() + self._timeout, False
        while True:
            self._check_usable()
            seat = Seat(call, deadline, signal := threading.Lock())
            signal.acquire()
            if not (party := parties.board(seat, apart=apart)):
                break
            try:
                if seat is not party.seats[0]:
                    signal.acquire()
                else:
                    try:
                        if wait := party.wait:
                            signal.acquire(timeout=wait)
                        if len(seats := parties.depart(party)) == 1:
                            return cast(T, self._go_alone(seat))
                        self._fly(Flight(seats))
                    finally:
                        parties.land(party)
            finally:
                seat.gave_up = True
                parties.leave(party)
            if type(seat.outcome) is not Redo:
                return cast(T, _read(seat.outcome))
            if seat.first_attempt:
                break
            apart = seat.outcome is Redo.APART
        with parties.slowed_by(seat):
            return cast(T, self._go_alone(seat))

    def _fly(self, flight: Flight) -> None:
        try:
            flight.hand_out(self._send(flight))
        except BaseException as failure:
            self._lose(flight, failure)
            if not isinstance(failure, Exception):  # It is meant for this thread, as Ctrl-C is.
                raise

    def _wake(self, signal: Any) -> None:
        signal.release()


class AsyncJoiner(_Joiner[Awaitable[Any]]):
    async def run(self, call: Joinable[T]) -> T:
        parties, deadline, apart = self._parties, time.monotonic() + self._timeout, False
        while True:
            self._check_usable()
            seat = Seat(call, deadline, asyncio.Future())
            if not (party := parties.board(seat, apart=apart)):
                break
            try:
                if seat is not party.seats[0]:
                    await seat.signal
                else:
                    try:
                        if len(seats := await self._gather(party)) == 1:
                            return cast(T, await self._go_alone(seat))
                        await self._fly(party, Flight(seats))
                    finally:
                        parties.land(party)
            except asyncio.CancelledError:
                # The server drops a cancelled call that still waits in its lane. So it must drop this one's party.
                if party.abort and isinstance(call, Next):
                    party.abort()
                raise
            finally:
                parties.leave(party)
            if type(seat.outcome) is not Redo:
                return cast(T, _read(seat.outcome))
            if seat.first_attempt:
                break
            apart = seat.outcome is Redo.APART
        with parties.slowed_by(seat):
            return cast(T, await self._go_alone(seat))

    async def _gather(self, party: Party) -> list[Seat]:
        """Even if the lane is free, the tasks that are ready to run get their chance to join."""
        if party.wait:
            timer = asyncio.get_running_loop().call_later(party.wait, self._wake, signal := party.seats[0].signal)
            try:
                await signal
            finally:
                timer.cancel()
        else:
            await asyncio.sleep(0)
        return [seat for seat in self._parties.depart(party) if not seat.signal.cancelled()]

    async def _fly(self, party: Party, flight: Flight) -> None:
        task = asyncio.current_task()
        earlier = task.cancelling() if task else 0  # A task that was cancelled may make calls as it cleans up.
        try:
            sent = self._send(flight)
            party.abort = sent.cancel
            flight.hand_out(await sent)
        except (Exception, asyncio.CancelledError) as failure:
            self._lose(flight, failure)
            if task and task.cancelling() > earlier and not isinstance(failure, Exception):
                raise

    def _wake(self, signal: Any) -> None:
        if not signal.done():
            signal.set_result(None)


def _read(outcome: object) -> object:
    if isinstance(outcome, StopruleError):
        raise outcome
    return outcome
