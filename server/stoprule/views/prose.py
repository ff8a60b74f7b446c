"""Finding users' names and the words of code within a sentence, so that each can be set apart."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from stoprule.policies.core.names import quoted
from stoprule.policies.design.design import Design


class Part(Enum):
    WORDS = auto()
    NAME = auto()
    CODE = auto()
    """It stood between backticks."""


def names_in(design: Design, arms: Iterable[str]) -> list[str]:
    """These arms' names and the design's others, each as a sentence has it."""
    values = (value for own in design.segments.values() for value in own)
    return [quoted(name) for name in (*arms, design.reward_name, *design.metrics, *design.segments, *values) if name]


def parts(text: str, names: Iterable[str]) -> Iterator[tuple[Part, str]]:
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    for place, piece in enumerate(re.split(f"({'|'.join([*map(re.escape, present), '`[^`]+`'])})", text)):
        if place % 2 == 0:
            yield Part.WORDS, piece
        else:
            yield (Part.CODE, piece[1:-1]) if piece.startswith("`") else (Part.NAME, piece)
