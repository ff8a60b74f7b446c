"""Which track sets the duration of an experiment with guardrails, by a normal approximation of each test's cost."""

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.truth import bars_of, gaps_of
from stoprule.policies.planner.proposal import Proposal


def slowest_track(proposal: Proposal) -> tuple[Track, bool]:
    """That of the last test to pass on the quickest way to an answer, and whether there is any way."""
    design, bars = proposal.design, bars_of(proposal.design)
    tracks, candidates = [track for track, _ in bars], np.arange(len(design.arms)) != design.control
    above, below = np.array([_costs(proposal, track, bar) for track, bar in bars]).swapaxes(0, 1)
    out = below.min(axis=0)
    if design.announces:  # Enough arms pass, or else every arm is settled.
        passes = [(above[:, arm].max(), tracks[above[:, arm].argmax()]) for arm in np.flatnonzero(candidates)]
        fails = [(out[arm], tracks[below[:, arm].argmin()]) for arm in np.flatnonzero(candidates)]
        settled = max((min(pair, key=_pulls) for pair in zip(passes, fails, strict=True)), key=_pulls)
        cost, track = min(sorted(passes, key=_pulls)[design.count - 1], settled, key=_pulls)
        return track, bool(np.isfinite(cost))
    ways = []
    for arm in np.flatnonzero(candidates).tolist():
        tests = list(zip(above[:, arm].tolist(), tracks, strict=True))
        if design.goal.contest is Contest.FIELD:  # Each other arm must be held off, or be put out.
            held = _cost(-design.goal.bar(tolerant=True).gaps(proposal.centres, proposal.centres[arm]), proposal, arm)
            for other in np.flatnonzero(np.arange(len(out)) != arm):
                tests.append(
                    (held[other], MAIN) if held[other] <= out[other] else (out[other], tracks[below[:, other].argmin()])
                )
        ways.append(max(tests, key=_pulls))
    last = int(np.argmax(np.where(candidates, out, -np.inf)))
    cost, track = min([*ways, (out[last], tracks[below[:, last].argmin()])], key=_pulls)
    return track, bool(np.isfinite(cost))


def _pulls(test: tuple[float, Track]) -> float:
    return test[0]


def _costs(proposal: Proposal, track: Track, bar: Design) -> tuple[Floats, Floats]:
    """Of showing that each arm passes the bar, and that it does not."""
    own, share = proposal.of_track(track), proposal.share_of(track)
    passes, fails = gaps_of(bar, own.centres), -gaps_of(bar, own.centres, tolerant=True)
    costs = np.array([_cost(passes, own, bar.control), _cost(fails, own, bar.control)])
    above, below = costs / share if share else np.where(costs > 0, np.inf, 0)
    return above, below


def _cost(gaps: Floats, own: Proposal, base: int | None) -> Floats:
    noise = own.deviations + (0 if base is None else own.deviations[base])
    return np.where(gaps > 0, (noise / np.where(gaps > 0, gaps, 1)) ** 2, np.inf)
