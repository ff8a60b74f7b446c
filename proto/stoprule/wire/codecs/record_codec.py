"""Folded epochs to messages and back, and records to JSON. An epoch lists only the arms that had a share."""

from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import UTC
from typing import Any

import numpy as np
from google.protobuf import json_format

from stoprule.policies.core.claims import Gap
from stoprule.policies.core.details import NO_DETAIL, Detail
from stoprule.policies.core.epochs import Epoch, Periods, SegmentSums, Tally, TrackSums
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import Segment, Track
from stoprule.v1 import record_pb2, result_pb2
from stoprule.wire.codecs.converter import Converter
from stoprule.wire.codecs.time_codec import timestamp_to_proto

_GAPS = Converter(Gap, result_pb2.Gap)
_COLUMNS = {"shares": float, "counts": np.int64, "means": float, "squares": float, "missing": np.int64}
_SUMS = list(_COLUMNS)[1:]


def epoch_to_proto(epoch: Epoch) -> record_pb2.Epoch:
    tally, arms = epoch.tally, np.flatnonzero(epoch.shares)
    columns = (epoch.shares, tally.count, tally.mean, tally.squares, epoch.missing)
    message = record_pb2.Epoch(arm_indexes=arms.tolist(), cut_short=not epoch.whole, restarts=epoch.restarts)
    for name, column in zip(_COLUMNS, columns, strict=True):
        getattr(message, name).extend(column[arms].tolist())
    if epoch.pulled is not None and epoch.rewards is not None:
        message.tape_arm_indexes.extend(epoch.pulled.tolist())
        message.tape_rewards.extend(epoch.rewards.tolist())
    if closes := epoch.closes:
        start, end = (timestamp_to_proto(moment) if moment else None for moment in (closes.start, closes.end))
        gaps = map(_GAPS.to_proto, closes.gaps)
        message.closes.CopyFrom(
            record_pb2.Periods(count=closes.count, start_time=start, end_time=end, skipped=closes.skipped, gaps=gaps)
        )
    for name, pairs in vars(epoch.detail).items():
        if pairs:
            getattr(message, name).CopyFrom(_pairs_to_proto(pairs))
    for track in sorted(epoch.tracks, key=lambda track: track.segment is not None):
        part = epoch_to_proto(replace(epoch.of(track), closes=None, restarts=False))
        whole = message if track.metric is None else message.metrics[track.metric]
        if track.segment:
            whole.guarded.add(segment=result_pb2.Segment(**vars(track.segment)), epoch=part)
        else:
            whole.CopyFrom(part)
    for metric, sums in epoch.segments.items():
        (message if metric is None else message.metrics[metric]).segments.CopyFrom(_segments_to_proto(sums))
    return message


def epoch_from_proto(message: record_pb2.Epoch, arms: int, *, segments: int = 0, tapes: bool = False) -> Epoch:
    """Raises ValueError if its columns do not fit together."""
    listed, pulled = np.array(message.arm_indexes, dtype=np.int64), np.array(message.tape_arm_indexes, dtype=np.int64)
    if not all(((indexes >= 0) & (indexes < arms)).all() for indexes in (listed, pulled)):
        raise ValueError("it names an arm that the settings do not have")
    if any(len(getattr(message, name)) != len(listed) for name in _COLUMNS) or len(message.tape_rewards) != len(pulled):
        raise ValueError("its columns differ in length")
    columns = [np.zeros(arms, dtype=kind) for kind in _COLUMNS.values()]
    for name, column in zip(_COLUMNS, columns, strict=True):
        column[listed] = getattr(message, name)
    shares, count, mean, squares, missing = columns
    order, rewards = (pulled, np.array(message.tape_rewards)) if tapes else (None, None)
    metrics: dict[str | None, record_pb2.Epoch] = {None: message}
    metrics.update(sorted(message.metrics.items()))
    parts = {Track(name): part for name, part in metrics.items() if name is not None}
    for metric, whole in metrics.items():
        parts.update(
            (Track(metric, Segment(own.segment.attribute, own.segment.value)), own.epoch) for own in whole.guarded
        )
    further = {track: epoch_from_proto(part, arms, segments=segments) for track, part in parts.items()}
    if any((part.shares != shares).any() for part in further.values()):
        raise ValueError("a metric has other shares than the epoch")
    tracks = {track: TrackSums(part.tally, part.missing, part.detail) for track, part in further.items()}
    tally = Tally(count, mean, squares)
    detail = Detail(**{name: _pairs(getattr(message, name)) for name in vars(NO_DETAIL) if message.HasField(name)})  # type: ignore[arg-type]
    return Epoch(
        shares,
        tally,
        missing,
        not message.cut_short,
        order,
        rewards,
        _closes(message),
        detail,
        tracks,
        message.restarts,
        {name: _segments(own.segments, segments, arms) for name, own in metrics.items() if own.HasField("segments")},
    )


def _segments_to_proto(sums: SegmentSums) -> record_pb2.SegmentSums:
    keys, columns = np.flatnonzero(sums.drawn), zip(_SUMS, (*vars(sums.tally).values(), sums.missing), strict=True)
    terms = _pairs_to_proto(sums.terms) if sums.terms else None
    return record_pb2.SegmentSums(
        keys=keys.tolist(), terms=terms, **{name: own.take(keys).tolist() for name, own in columns}
    )


def _segments(message: record_pb2.SegmentSums, segments: int, arms: int) -> SegmentSums:
    sums, keys = SegmentSums.empty(segments, arms), np.array(message.keys[:], dtype=np.int64)
    if ((keys < 0) | (keys >= segments * arms)).any():
        raise ValueError("it names a segment that the settings do not have")
    for name, column in zip(_SUMS, (*vars(sums.tally).values(), sums.missing), strict=True):
        if len(given := getattr(message, name)) != len(keys):
            raise ValueError("its columns differ in length")
        column.put(keys, given[:])
    return replace(sums, terms=_pairs(message.terms) if message.HasField("terms") else None)


def _pairs_to_proto(pairs: Pairs) -> record_pb2.Pairs:
    return record_pb2.Pairs(**{key: own.tolist() for key, own in vars(pairs).items()})


def _pairs(message: record_pb2.Pairs) -> Pairs:
    columns: list[Any] = [np.array(getattr(message, field.name)[:]) for field in fields(Pairs)]
    if any(len(column) != len(message.key) for column in columns) or not message.key:
        raise ValueError("its columns differ in length, or are empty")
    return Pairs(*columns)


def _closes(message: record_pb2.Epoch) -> Periods | None:
    if not message.HasField("closes"):
        return None
    closes = message.closes
    start = closes.start_time.ToDatetime(UTC) if closes.HasField("start_time") else None
    end = closes.end_time.ToDatetime(UTC) if closes.HasField("end_time") else None
    return Periods(closes.count, start, end, closes.skipped, tuple(map(_GAPS.from_proto, closes.gaps)))


def record_to_json(pages: Iterable[record_pb2.Record]) -> str:
    record = record_pb2.Record()
    for page in pages:
        record.MergeFrom(page)
    return json_format.MessageToJson(record, preserving_proto_field_name=True, ensure_ascii=False) + "\n"
