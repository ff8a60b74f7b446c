"""Which metric sets the duration of an experiment with guardrails, by a normal approximation of each test's cost."""

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.truth import bars_of, gaps_of
from stoprule.policies.planner.proposal import Proposal


def slowest_metric(proposal: Proposal) -> tuple[str | None, bool]:
    """That of the last test to pass on the quickest way to an answer, and whether there is any way."""
    design, bars = proposal.design, bars_of(proposal.design)
    names, candidates = [track.metric for track, _ in bars], np.arange(len(design.arms)) != design.control
    above, below = np.array([_costs(proposal.of_metric(track.metric), bar) for track, bar in bars]).swapaxes(0, 1)
    out = below.min(axis=0)
    if design.announces:  # Enough arms pass, or else every arm is settled.
        passes = [(above[:, arm].max(), names[above[:, arm].argmax()]) for arm in np.flatnonzero(candidates)]
        fails = [(out[arm], names[below[:, arm].argmin()]) for arm in np.flatnonzero(candidates)]
        settled = max((min(pair, key=_pulls) for pair in zip(passes, fails, strict=True)), key=_pulls)
        cost, name = min(sorted(passes, key=_pulls)[design.count - 1], settled, key=_pulls)
        return name, bool(np.isfinite(cost))
    ways = []
    for arm in np.flatnonzero(candidates).tolist():
        tests = list(zip(above[:, arm].tolist(), names, strict=True))
        if design.goal.contest is Contest.FIELD:  # Each other arm must be held off, or be put out.
            held = _cost(-design.goal.bar(tolerant=True).gaps(proposal.centres, proposal.centres[arm]), proposal, arm)
            for other in np.flatnonzero(np.arange(len(out)) != arm):
                tests.append(
                    (held[other], None) if held[other] <= out[other] else (out[other], names[below[:, other].argmin()])
                )
        ways.append(max(tests, key=_pulls))
    last = int(np.argmax(np.where(candidates, out, -np.inf)))
    cost, name = min([*ways, (out[last], names[below[:, last].argmin()])], key=_pulls)
    return name, bool(np.isfinite(cost))


def _pulls(test: tuple[float, str | None]) -> float:
    return test[0]


def _costs(own: Proposal, bar: Design) -> tuple[Floats, Floats]:
    """Of showing that each arm passes the bar, and that it does not."""
    passes, fails = gaps_of(bar, own.centres), -gaps_of(bar, own.centres, tolerant=True)
    return _cost(passes, own, bar.control), _cost(fails, own, bar.control)


def _cost(gaps: Floats, own: Proposal, base: int | None) -> Floats:
    noise = own.deviations + (0 if base is None else own.deviations[base])
    return np.where(gaps > 0, (noise / np.where(gaps > 0, gaps, 1)) ** 2, np.inf)
