"""Refusing JSON by its shape before it is parsed, which can take fifty times its size in memory."""

from itertools import accumulate

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.wire.types.failures import ResourceExhaustedError

MAX_DEPTH = 32
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in b'[]{},"')


class JsonLimits:
    """Takes one document, a piece at a time. What is malformed is left for the parser to refuse."""

    def __init__(self, field: str, most_values: int) -> None:
        self._field, self._most_values = field, most_values
        self._depth = self._commas = self._brackets = self._quotes = 0
        self._backslash = b""
        """It ended the last piece, and escapes the first byte of the next."""

    def check(self, piece: bytes) -> None:
        unescaped = (self._backslash + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._backslash = b"\\" if unescaped.endswith(b"\\") else b""
        runs = unescaped.translate(None, _OTHER_BYTES).split(b'"')
        outside_strings = b"".join(runs[self._quotes % 2 :: 2])
        brackets = outside_strings.replace(b",", b"")
        depths = list(accumulate(map(_STEPS.__getitem__, brackets), initial=self._depth))
        if max(depths) > MAX_DEPTH:
            raise InvalidArgumentError(self._field, f"is nested too deeply; the limit is {MAX_DEPTH} levels")
        self._depth = depths[-1]
        self._quotes += len(runs) - 1
        self._commas += len(outside_strings) - len(brackets)
        self._brackets += len(brackets)
        if self._commas + self._brackets // 2 > self._most_values:
            raise ResourceExhaustedError(f"{self._field}: may have at most {self._most_values:,} values in JSON")
