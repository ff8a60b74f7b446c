"""The gate on an answer that rests on unbounded rewards. It only withholds, so it adds no wrong answer.

A wealth trusts each variance as it looked at the time. The gate asks that the sample be large enough to have shown a
rare reward, and that the answer also stand on the whole sample, at the variances as they look now.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stoprule.policies.betting.bets import first_cohort
from stoprule.policies.betting.bets.normal import leg_variances
from stoprule.policies.betting.bets.tails import errors_needed, rarity
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.core.arrays import Bools, Ints
from stoprule.policies.core.claims import MOST_SHOWN, Reach, Shown
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
from stoprule.policies.design.design import Design


class _Tests(NamedTuple):
    """Those of one question and one kind that an answer rests on."""

    question: int
    kind: int
    legs: Ints


def held_back(parts: Sequence[TrackEvidence], verdict: Verdict) -> Bools:
    """The arms of the verdict's tests that do not pass the gate. The verdict must list all its tests."""
    held = np.zeros(len(parts[0].design.arms), dtype=bool)
    for question, kind, legs in _tests_of(parts, verdict):
        part = parts[question]
        enough = (part.bets.known.past.totals.count[legs[:, 0]] >= part.bets.fewest).all(axis=0)
        held[legs[..., ~(enough & _stand_now(part, legs)[kind])]] = True
    return held


def lacking(parts: Sequence[TrackEvidence]) -> Ints:
    """How many more rewards each arm needs before an answer may rest on it."""
    return np.asarray(np.max([part.bets.fewest - part.bets.known.past.totals.count for part in parts], axis=0).clip(0))


def fewest_pulls(parts: Sequence[TrackEvidence], held: Bools) -> int:
    """The gate lets no answer through before so many more pulls have folded. `held` is as `held_back` gives it."""
    needs, legs = lacking(parts), len(parts[0].tests.nulls.weights)
    return int((needs[held] if held.any() else np.sort(needs)[:legs]).sum())


def reaches(design: Design, parts: Sequence[TrackEvidence], verdict: Verdict) -> tuple[Reach, ...]:
    """How far the sample reaches, on each metric with unbounded rewards that the verdict rests on."""
    arms: dict[Track, set[int]] = {}
    on: dict[Track, TrackEvidence] = {}
    for question, _, legs in _tests_of(parts, verdict):
        track = design.questions[question].track
        arms.setdefault(track, set()).update(legs.ravel().tolist())
        on.setdefault(track, parts[question])
    found: dict[str | None, Reach] = {}
    for track, own in arms.items():
        reach = _reach(on[track], track.metric, sorted(own), design.delta)
        if track.segment or track.metric in found:  # The smallest segment speaks for all. Each has its own extremes.
            reach = Reach(min(reach.one_in, found.get(track.metric, reach).one_in), track.metric)
        found[track.metric] = reach
    return tuple(found.values())


def _tests_of(parts: Sequence[TrackEvidence], verdict: Verdict) -> Iterator[_Tests]:
    groups: dict[tuple[int, Side], list[Rejection]] = {}
    for test in verdict.evidence:
        if parts[test.question].bets.fewest:
            groups.setdefault((test.question, test.side), []).append(test)
    for (question, side), group in groups.items():
        arms = [test.arm for test in group]
        if isinstance(tests := parts[question].tests, BarTests):
            yield _Tests(question, side, tests.legs(np.array(arms)))
        else:
            yield _Tests(question, -1, np.array([arms, [test.rival for test in group]])[:, None])


def _stand_now(part: TrackEvidence, legs: Ints) -> Bools:
    """By kind and test: whether the excess over all the rewards so far is clear of its null."""
    bets, nulls = part.bets, part.tests.nulls
    known = bets.known if bets.excused is None else first_cohort.surer_estimates(bets.known, bets.excused)
    totals, edge = known.past.totals, known.past.edge
    # Two arms are compared within each epoch, so that drift and changing shares do not mislead.
    means = totals.mean if len(legs) == 1 else edge + totals.count @ (totals.mean - edge) / max(known.seen, 1)
    by_leg = leg_variances(known, nulls, legs) / np.maximum(totals.count[legs], 1)
    needed = errors_needed(known.past, nulls, legs, by_leg) * np.sqrt(by_leg.sum(axis=0))
    return np.asarray(nulls.excess(means[legs]) >= needed)


def _reach(part: TrackEvidence, metric: str | None, arms: Sequence[int], delta: float) -> Reach:
    counts = set(part.bets.known.past.totals.count[arms].tolist())
    one_in = int(min(rarity(count, part.bets.fewest, delta) for count in counts))
    step = 10 ** max(len(str(one_in)) - 2, 0)  # It is rounded down to two digits.
    shown: tuple[Shown, ...] = ()
    if (seen := part.extremes) and len(arms) <= MOST_SHOWN:
        shown = tuple(Shown(part.design.arms[arm], float(seen.least[arm]), float(seen.greatest[arm])) for arm in arms)
    return Reach(one_in // step * step, metric, shown if all(math.isfinite(own.least) for own in shown) else ())
