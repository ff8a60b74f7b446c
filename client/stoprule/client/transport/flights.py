"""The request that carries a party's calls, and what its response means for each of them. There is no I/O here."""

from collections.abc import Hashable, Iterator

from stoprule.client.transport.parties import Redo, Seat
from stoprule.policies.core.errors import StopruleError
from stoprule.v1.joining_pb2 import JoinCallsRequest, JoinCallsResponse
from stoprule.v1.pulls_pb2 import GroupPlace


class Flight:
    def __init__(self, seats: list[Seat]) -> None:
        self.deadline = min([seat.deadline for seat in seats])
        self.request, self._groups = JoinCallsRequest(), list(_alike(seats))
        add = self.request.groups.add
        for group in self._groups:
            group[0].call.add_group([seat.call for seat in group], add)

    def hand_out(self, response: JoinCallsResponse) -> None:
        for number, (seats, reply) in enumerate(zip(self._groups, response.replies, strict=True)):
            if reply.put_off:
                self._doubt(number, Redo.APART)
                continue
            try:
                outcomes = seats[0].call.outcomes(reply, len(seats))
            except StopruleError:  # The reply is of a later release. Alone, each call gets that error for itself.
                self._doubt(number, Redo.AGAIN)
                continue
            for seat, outcome in zip(seats, outcomes, strict=True):
                seat.outcome = outcome or Redo.APART

    def lose(self) -> None:
        """Each call goes on alone, and so finds its own error, or its own reply after an outage."""
        for number in range(len(self._groups)):
            self._doubt(number, Redo.AGAIN)

    def _doubt(self, number: int, redo: Redo) -> None:
        request_id = self.request.groups[number].request_id
        for place, seat in enumerate(self._groups[number]):
            seat.outcome, seat.first_attempt = redo, GroupPlace(request_id=request_id, place=place)


def _alike(seats: list[Seat]) -> Iterator[list[Seat]]:
    """Calls may pass each other, unless they are for one unit or pull of one experiment."""
    if len({seat.call.shape for seat in seats}) == 1:
        yield seats
        return
    groups: dict[Hashable, list[Seat]] = {}
    shapes: dict[Hashable, Hashable] = {}
    for seat in seats:
        call = seat.call
        if call.subject and shapes.setdefault(subject := (call.target.name, call.subject), call.shape) != call.shape:
            yield from groups.values()
            groups, shapes = {}, {subject: call.shape}
        groups.setdefault(call.shape, []).append(seat)
    yield from groups.values()
