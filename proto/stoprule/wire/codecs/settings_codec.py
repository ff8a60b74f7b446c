"""Settings to messages and back."""

from stoprule.v1 import settings_pb2
from stoprule.wire.codecs.converter import Converter
from stoprule.wire.types.settings import Settings

_SETTINGS = Converter(Settings, settings_pb2.Settings)
settings_to_proto, settings_from_proto = _SETTINGS.to_proto, _SETTINGS.from_proto
