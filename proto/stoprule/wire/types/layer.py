"""Layers, which keep experiments apart: each takes its own range of one hash of the units."""

from dataclasses import dataclass

from stoprule.policies.core.errors import InvalidArgumentError, check_number, check_text
from stoprule.policies.core.names import quoted, visible
from stoprule.policies.design.design import MAX_NAME
from stoprule.wire.types.lease import LayerBounds, bound_of


@dataclass(frozen=True)
class Layer:
    """Only the units whose hash for the layer `name` is at least `low` and below `high` may enter."""

    name: str
    low: float
    high: float

    def __post_init__(self) -> None:
        check_text("layer.name", self.name, longest=MAX_NAME)
        if visible(self.name) != self.name:
            raise InvalidArgumentError("layer.name", f"must hold no control character, unlike {self.name!r}")
        for field, end in (("layer.low", self.low), ("layer.high", self.high)):
            check_number(field, end)
            if not 0 <= end <= 1:
                raise InvalidArgumentError(field, f"must be from 0 to 1, such as 0.5 for the middle, not {end!r}")
        if self.bounds.low >= self.bounds.high:
            raise InvalidArgumentError(
                "layer.high", f"must be above `low`, or no unit could enter; it is {self.high!r}"
            )

    @property
    def bounds(self) -> LayerBounds:
        return LayerBounds(f"layer:{self.name}", bound_of(self.low), bound_of(self.high))

    def __str__(self) -> str:
        return f"{self.low:.10g} to {self.high:.10g} of the layer {quoted(self.name)}"
