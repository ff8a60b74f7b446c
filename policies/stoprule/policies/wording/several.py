"""The claim of an answer whose arms were certified at different times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from stoprule.policies.core.claims import MOST_SHOWN, Claim, Reach
from stoprule.policies.design.design import Design
from stoprule.policies.wording.claims import claim


class Named(NamedTuple):
    """Arms that were certified together. With no arms, it is that no other is left."""

    arms: Sequence[int]
    parts: Claim


def several(design: Design, named: Sequence[Named]) -> str:
    """With a period, arms share a sentence only if they share their dates."""
    groups: dict[object, list[Named]] = {}
    for each in named:
        groups.setdefault((each.parts.start_time, each.parts.periods) if design.period else None, []).append(each)
    return " ".join(
        claim(
            design,
            [arm for each in group for arm in each.arms],
            _together([each.parts for each in group]),
            no_other=not group[-1].arms,
        )
        for group in groups.values()
    )


def _together(claims: Sequence[Claim]) -> Claim:
    """The latest, with every caveat of the earlier ones."""
    reaches: dict[str | None, list[Reach]] = {}
    for reach in (reach for parts in claims for reach in parts.reaches):
        reaches.setdefault(reach.metric, []).append(reach)
    return replace(
        claims[-1],
        shorter=tuple(dict.fromkeys(coverage for parts in claims for coverage in parts.shorter)),
        reaches=tuple(map(_narrowest, reaches.values())),
        restarts=max(parts.restarts for parts in claims),
    )


def _narrowest(reaches: Sequence[Reach]) -> Reach:
    """The control is in each of them, and had shown least in the first."""
    shown = {own.arm: own for reach in reversed(reaches) for own in reach.shown}
    is_whole = all(reach.shown for reach in reaches) and len(shown) <= MOST_SHOWN
    named = tuple(shown[arm] for arm in sorted(shown)) if is_whole else ()
    return Reach(min(reach.one_in for reach in reaches), reaches[0].metric, named)
