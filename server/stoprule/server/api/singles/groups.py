"""A group of joined calls. All of them share one receipt, which is most of what makes them cheap.

Once a group's id has a receipt, no call is ever done under that id again. So a call that comes back alone, because its
caller does not know what became of the group, can be settled for good: either the receipt has its reply, or it is new.
"""

import hashlib
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.api.changes import encoder
from stoprule.server.api.singles.merging import Calls
from stoprule.server.api.singles.replies import counts, next_reply
from stoprule.server.api.singles.rows import Outcome, Shape
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime.receipts import checked_id, reused
from stoprule.server.store.sql_ledger import ReceiptRow, SqlLedger
from stoprule.v1.joining_pb2 import CallGroup, GroupReply, OtherReply
from stoprule.v1.pulls_pb2 import FATE_UNSPECIFIED, GroupPlace, NextResponse, ReportResponse
from stoprule.wire.codecs.failure_codec import refusal_to_proto
from stoprule.wire.codecs.pulls_codec import FATES, assigned_to_proto
from stoprule.wire.types.replies import Fate, Pull
from stoprule.wire.types.settings import check_name

_MARK = b"group"
"""It starts the digest of a group's receipt. By itself, it is that of a group that was settled before it came."""
_COMMON = {"name", "uid", "request_id", "units"}
_OF_NEXT = _COMMON | {"next_count", "covariates", "segments", "has_result"}
_OF_REPORT = _COMMON | {"pull_ids", "rewards", "event_time_micros", "metric"}
_NO_PULL = 0, "", False, None


class Group(Calls):
    def __init__(self, group: CallGroup, cut_short: set[str]) -> None:
        """The groups of one request share `cut_short`: the experiments for which a call has been left undone."""
        given: dict[str, Any] = {field.name: value for field, value in group.ListFields()}
        is_next = "next_count" in given
        if (count := given.get("next_count") or len(given.get("rewards", ()))) < 1:
            raise InvalidArgumentError("groups", "must each have a next_count above 0, or rewards")
        if not given.keys() <= (allowed := _OF_NEXT if is_next else _OF_REPORT):
            raise InvalidArgumentError(min(given.keys() - allowed), f"is not for {'Next' if is_next else 'Report'}")

        def column(name: str, blank: object) -> Any:
            return _checked(name, given[name][:], count) if name in given else repeat(blank, count)

        segments: Any = repeat(None, count)
        if attributes := given.get("segments"):
            columns = [_checked("segments", own.values[:], count) for own in attributes.values()]
            segments = [dict(zip(attributes, values, strict=True)) for values in zip(*columns, strict=True)]
        values, times = column("covariates" if is_next else "rewards", None), column("event_time_micros", 0)
        units, ids = column("units", ""), column("pull_ids", 0)
        self.rows = list(zip(units, ids, values, times, segments, strict=True))
        self.name = given.get("name", "")
        check_name(self.name)
        self.shape = Shape(given.get("uid", ""), is_next, "units" in given, given.get("metric"))
        self.request_ids = [checked_id(given["request_id"])] if "request_id" in given else []
        self._has_result, self._cut_short = "has_result" in given, cut_short
        self._digest = _MARK + hashlib.blake2b(group.SerializeToString(deterministic=True), digest_size=8).digest()

    def first_reply(self, ledger: SqlLedger, receipts: list[ReceiptRow]) -> GroupReply | None:
        if not (self.request_ids and (stored := ledger.receipt(self.request_ids[0]))):
            if self.name not in self._cut_short:
                return None
            receipts += [(own, self._digest, b"") for own in self.request_ids]
            return GroupReply()  # Its calls could otherwise overtake earlier ones for their units.
        if stored[0] not in (self._digest, _MARK):
            return self.refusal(reused(self.request_ids[0]))
        return GroupReply.FromString(stored[1])

    def reply(self, experiment: Experiment, outcomes: Sequence[Any], receipts: list[ReceiptRow]) -> GroupReply:
        reply, refused = GroupReply(), dict[int, StopruleError]()
        if self.shape.is_next:
            self._add_pulls(experiment, outcomes, reply, refused)
        elif set(map(type, outcomes)) == {Fate}:
            reply.fates.extend(FATES.all_to_proto(outcomes))
        else:
            reply.fates.extend(
                FATES.to_proto(each) if isinstance(each, Fate) else FATE_UNSPECIFIED for each in outcomes
            )
            refused = {place: each for place, each in enumerate(outcomes) if isinstance(each, StopruleError)}
        if is_part := len(outcomes) < len(self.rows) or not all(outcomes):
            self._cut_short.add(self.name)
        if self.request_ids and (is_part or any(map(counts, outcomes))):
            receipts.append((self.request_ids[0], self._digest, reply.SerializeToString()))
        for place, error in refused.items():  # They may name units, which no receipt may hold.
            reply.others.add(places=[place], refusal=refusal_to_proto(error))
        return reply

    def refusal(self, error: StopruleError) -> GroupReply:
        return GroupReply(others=[OtherReply(places=range(len(self.rows)), refusal=refusal_to_proto(error))])

    def _add_pulls(
        self, experiment: Experiment, outcomes: Sequence[Outcome], reply: GroupReply, refused: dict[int, StopruleError]
    ) -> None:
        result, usual, others = experiment.result, list[Any](outcomes), dict[int, Any]()
        for place, outcome in enumerate(outcomes):
            if isinstance(outcome, tuple) and outcome[3] is result:
                continue
            usual[place] = _NO_PULL
            if isinstance(outcome, StopruleError):
                refused[place] = outcome
            elif isinstance(outcome, tuple | Pull):
                if id(outcome) not in others:
                    others[id(outcome)] = reply.others.add(next=next_reply(experiment, outcome, self._has_result))
                others[id(outcome)].places.append(place)
        ids, arms, new, _ = zip(*usual, strict=True)
        if any(ids):
            reply.pull_ids.extend(ids)
            reply.arms.extend(arms)
            reply.is_new.extend(new)
            if result:
                reply.standing_result.CopyFrom(encoder(experiment, has_result=self._has_result)(result))


def settle(
    attempt: GroupPlace, ledger: SqlLedger, receipts: list[ReceiptRow], *, is_next: bool
) -> NextResponse | ReportResponse | None:
    """The reply that a call got in its group. If there is none, the group can no longer give it one."""
    if not (stored := ledger.receipt(attempt.request_id)):
        receipts.append((attempt.request_id, _MARK, b""))
        return None
    if not stored[0].startswith(_MARK):
        raise reused(attempt.request_id)
    group, place = GroupReply.FromString(stored[1]), attempt.place
    if not is_next:
        return ReportResponse(fate=group.fates[place]) if any(group.fates[place : place + 1]) else None
    if not any(group.pull_ids[place : place + 1]):
        return next((other.next for other in group.others if place in other.places), None)
    reply = assigned_to_proto(group.arms[place], group.pull_ids[place], is_new=group.is_new[place])
    if group.HasField("standing_result"):
        reply.standing_result.CopyFrom(group.standing_result)
    return reply


def _checked(name: str, column: list[Any], count: int) -> list[Any]:
    if len(column) != count:
        raise InvalidArgumentError(name, f"holds {len(column):,} items for {count:,} calls")
    return column
