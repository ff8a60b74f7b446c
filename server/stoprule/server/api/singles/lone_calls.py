"""A `Next` or a `Report` that came as a request of its own."""

from collections.abc import Sequence

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.api.singles import groups
from stoprule.server.api.singles.merging import Calls, Reply
from stoprule.server.api.singles.replies import counts, next_reply
from stoprule.server.api.singles.rows import Outcome, Row, Shape
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime.receipts import Receipt, checked_id
from stoprule.server.store.sql_ledger import ReceiptRow, SqlLedger
from stoprule.v1.pulls_pb2 import NextRequest, NextResponse, ReportRequest, ReportResponse
from stoprule.wire.codecs.pulls_codec import FATES
from stoprule.wire.codecs.time_codec import microseconds, timestamp_from_proto
from stoprule.wire.types.failures import ConflictError
from stoprule.wire.types.replies import Fate

_REPORTED = {fate: ReportResponse(fate=FATES.to_proto(fate)) for fate in Fate}


class LoneCall(Calls):
    def __init__(self, request: NextRequest | ReportRequest) -> None:
        self.name, self._receipt = request.name, Receipt(request, request.request_id)
        self._first_attempt = request.first_attempt if request.HasField("first_attempt") else None
        own = self._receipt.id
        self.request_ids = [own] if own else []
        if self._first_attempt:
            if (theirs := checked_id(self._first_attempt.request_id)) in ("", own):
                raise InvalidArgumentError("first_attempt", "must hold the request id of a group")
            self.request_ids = [*self.request_ids, theirs]
        by_unit = request.HasField("unit")
        row: Row
        if isinstance(request, NextRequest):
            self.shape = Shape(request.uid, True, by_unit, None, request.ignore_undeclared)
            row = request.unit, 0, request.covariate if request.HasField("covariate") else None, 0, request.segments
            self._has_result = request.has_result
        else:
            self.shape = Shape(request.uid, False, by_unit, request.metric if request.HasField("metric") else None)
            reward, time = request.reward if request.HasField("reward") else None, 0
            if request.HasField("event_time"):
                time = microseconds(timestamp_from_proto(request.event_time, "event_time"))
            row = request.unit, request.pull_id, reward, time, None
        self.rows = [row]

    def first_reply(self, ledger: SqlLedger, receipts: list[ReceiptRow]) -> Reply | None:
        try:
            if first := self._receipt.first_reply(ledger, NextResponse if self.shape.is_next else ReportResponse):
                return first[0]
            if self._first_attempt:
                return groups.settle(self._first_attempt, ledger, receipts, is_next=self.shape.is_next)
        except ConflictError as error:
            return error.with_traceback(None)
        return None

    def reply(self, experiment: Experiment, outcomes: Sequence[Outcome], receipts: list[ReceiptRow]) -> Reply:
        [outcome] = outcomes
        if isinstance(outcome, StopruleError):
            return outcome
        assert outcome
        reply = _REPORTED[outcome] if isinstance(outcome, Fate) else next_reply(experiment, outcome, self._has_result)
        if self._receipt.id and counts(outcome):
            receipts.append((self._receipt.id, self._receipt.digest, reply.SerializeToString()))
        return reply

    def refusal(self, error: StopruleError) -> Reply:
        return error
