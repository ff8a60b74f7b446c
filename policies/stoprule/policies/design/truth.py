"""Whether an answer is false, given the true means of every metric that has a guardrail."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.results import Result
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design, Question
from stoprule.policies.design.goals import Contest


def bars_of(design: Design) -> list[Question]:
    """The questions that an arm must pass."""
    return [asked for asked in design.questions if asked.design.goal.contest is Contest.BAR]


def gaps_of(bar: Design, means: Floats, *, tolerant: bool = False) -> Floats:
    """By how much each arm passes the bar. A control passes or fails it outright."""
    gaps = bar.goal.bar(tolerant=tolerant).gaps(means, bar.goal.base(bar.arms, means))
    if bar.control is not None:
        gaps[bar.control] = np.inf if bar.goal.admits_control else -np.inf
    return gaps


def is_wrong_result(design: Design, means: Mapping[Track, Floats], result: Result) -> bool:
    """Whether it names an arm that it should not, or leaves out one that it claims is not there."""
    if not design.wants_several:
        return result.complete and is_false(design, means, result.arm)
    return names_wrongly(design, means, result.arms, complete=result.complete)


def names_wrongly(design: Design, means: Mapping[Track, Floats], arms: Collection[str], *, complete: bool) -> bool:
    """The same for an answer of several arms. One that is not `complete` says nothing of the others."""
    named = np.isin(design.arms, list(arms))
    if design.goal.contest is Contest.FIELD:
        main, bar = means[MAIN], design.goal.bar(tolerant=True)
        return any((bar.gaps(main, mean) > 0).sum() >= design.count for mean in main[named].tolist())
    exhausts = complete and len(arms) < design.count
    missed = _passing(design, means, tolerant=True) & ~named
    return bool((named & ~_passing(design, means, tolerant=False)).any() or (exhausts and missed.any()))


def is_false(design: Design, means: Mapping[Track, Floats], answer: str | None) -> bool:
    """The answer "none" goes by None."""
    if not design.guardrails:
        return design.is_wrong(means[MAIN], answer)
    passing = partial(_passing, design, means)
    if answer is None:
        return bool(passing(tolerant=True).any())
    arm = design.arms.index(answer)
    beaten = (
        design.goal.contest is Contest.FIELD and design.goal.bar(tolerant=True).gaps(means[MAIN], means[MAIN][arm]) > 0
    )
    return bool(not passing(tolerant=False)[arm] or (beaten & passing(tolerant=True)).any())


def _passing(design: Design, means: Mapping[Track, Floats], *, tolerant: bool) -> Bools:
    gaps = [gaps_of(bar, means[track], tolerant=tolerant) for track, bar in bars_of(design)]
    return np.asarray((np.min(gaps, axis=0) > 0) & (np.arange(len(design.arms)) != design.control))
