"""Statuses and announcements to messages and back."""

from stoprule.v1 import experiment_pb2, service_pb2
from stoprule.wire.codecs.converter import Converter
from stoprule.wire.codecs.enum_codec import EnumCodec
from stoprule.wire.types.status import Announcement, Rollout, State, Status

STATES = EnumCodec(State, experiment_pb2.State.DESCRIPTOR, "state")

_STATUSES = Converter(Status, experiment_pb2.Experiment)
status_to_proto, status_from_proto = _STATUSES.to_proto, _STATUSES.from_proto

rollout_to_proto = Converter(Rollout, experiment_pb2.Rollout).to_proto

_ANNOUNCEMENTS = Converter(Announcement, service_pb2.WatchResponse)
announcement_to_proto, announcement_from_proto = _ANNOUNCEMENTS.to_proto, _ANNOUNCEMENTS.from_proto
