"""Results to messages and back."""

from stoprule.policies.core.results import Result
from stoprule.v1 import result_pb2
from stoprule.wire.codecs.converter import Converter

_RESULTS = Converter(Result, result_pb2.Result)
result_to_proto, result_from_proto = _RESULTS.to_proto, _RESULTS.from_proto
