"""Many projected runs side by side, in steps that grow, each under a sketch of the allocation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.decision import true_answers
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.forecast.z_scores import ZScores
from stoprule.policies.betting.provisional import provisional
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.table import ABOVE
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Situation
from stoprule.policies.core.readings import NO_ARM, Prospects

MOST_ARMS, SAMPLED_ARMS = 40, 16
"""Of more arms than this, the strongest take part, and a sample stands for the rest."""
CELLS, FEWEST_RUNS, MOST_RUNS = 2_000, 100, 400
"""The runs times their arms, which sets the time that it takes."""
FIRST_STEP, GROWTH, MOST_STEPS = 0.01, 1.4, 50
"""The first step, as a part of the pulls so far, and the factor by which the pulls to come grow with each."""
ENOUGH = 0.98
"""Once this part of the runs has ended, the rest count as never ending."""
DISCOUNT = 0.4
"""A run counts less by this power of its whole length. More narrows the range, and makes it too hopeful early on."""
FOCUS = 1.5
"""Against a bar, an arm's share grows by this many nats with each unit of its z-score."""
EVENNESS = 0.6
"""For the best arm, a challenger's share goes by this power of the pulls that it takes to beat it."""


def prospects_of(evidence: JointEvidence, situation: Situation, *, even: bool) -> Prospects | None:
    """If `even`, the split is the user's or else even, and stays so."""
    for copy, theirs, taken in provisional(evidence, situation):
        if prospects := _project(copy, theirs, even=even):
            return replace(prospects, pulls=prospects.pulls + taken)
    return _project(evidence, situation, even=even)


def _project(evidence: JointEvidence, situation: Situation, *, even: bool) -> Prospects | None:
    parts = [part.tests for part in evidence.parts]
    main, design = parts[0], parts[0].design
    for tests in parts:
        tried = tests.bets.known.ready & (tests.bets.known.past.totals.count > 0)
        if tried.sum() < (2 if tests.design.goal.threshold is None else 1):
            return None
    if evidence.field and design.count >= MOST_ARMS - SAMPLED_ARMS and len(design.arms) > MOST_ARMS:
        return None  # The arms that take part would not reach to the k-th place.
    arms, copies = _taking_part(parts, situation, even=even)
    runs = min(max(CELLS // len(arms), FEWEST_RUNS), MOST_RUNS)
    scores = [ZScores(tests, arms, runs, situation.rng) for tests in parts]
    candidates = design.candidates[arms]
    live = np.tile(candidates & ~_out(scores, [each.decided[:, None] for each in scores], arms), (runs, 1))
    announced = [each.arm for each in evidence.announced]
    named = np.tile(np.isin(arms, announced), (runs, 1))
    live, wanted = live & ~named, design.count - len(announced) + copies @ named[0]
    split = (1.0 if situation.weights is None else situation.weights[arms]) * ~situation.retired[arms]

    # A search ends with the first good arm, however many more there are. Only "none" needs them all.
    is_search = isinstance(main, BarTests) and not (even or design.period or design.wants_several)
    counted = np.ones(len(arms)) if is_search else copies
    everyone, sizes = np.zeros(runs), evidence.sizes
    pulls, answers = np.full(runs, np.inf), np.full(runs, NO_ARM)
    done, step = 0.0, max(2.0, FIRST_STEP * main.bets.known.seen)
    for _ in range(MOST_STEPS):
        shares = split * (1.0 * (~named | (arms == design.shared_control)) if even else _shares(scores, live, counted))
        shares = step * (shares / np.maximum(shares @ counted, 1e-300)[:, None])
        everyone += shares @ copies
        rejected = [each.step(shares * size) for each, size in zip(scores, sizes, strict=True)]
        passed = _passed(scores, rejected, arms) & ~situation.retired[arms]
        named |= live & passed & design.announces
        # An arm that a leader has held off is taken to be out for good, so only one that is left can be the best.
        live &= ~named & ~_out(scores, rejected, arms)
        if design.announces:
            winners, is_over = named, (named @ copies >= wanted) | ~live.any(axis=1)
        elif design.wants_several:
            winners, is_over = live, live.sum(axis=1) <= design.count
        else:
            field = (live.argmax(axis=1)[:, None], ~live[:, None]) if evidence.field else None
            winners, none = true_answers(live, passed, ~live, field)
            is_over = winners.any(axis=1) | none
        ended = np.isinf(pulls) & is_over
        best = arms[np.where(winners, scores[0].scores[0], -np.inf).argmax(axis=1)]
        answers[ended] = np.where(winners.any(axis=1), best, NO_ARM)[ended]
        pulls[ended] = done + step * situation.rng.random(int(ended.sum()))
        pulls *= np.where(ended & (answers == NO_ARM), np.maximum(everyone / (done + step), 1), 1)
        if np.isfinite(pulls).mean() >= ENOUGH:
            break
        if isinstance(main, FieldTests):
            scores[0].follow_leader(live)
        done += step
        step = max(step, (GROWTH - 1) * done)
    return _discounted(pulls, answers, main.bets.known.seen)


def _discounted(pulls: Floats, answers: Ints, seen: int) -> Prospects:
    """Thin out the long runs and repeat the short ones, since a look seldom falls at the very start of a run."""
    order, ended = np.argsort(pulls), int(np.isfinite(pulls).sum())
    if ended:
        weights = np.cumsum((seen + pulls[order[:ended]]) ** -DISCOUNT)
        order[:ended] = order[np.searchsorted(weights, (np.arange(ended) + 0.5) / ended * weights[-1])]
    return Prospects(pulls[order], answers[order])


def _taking_part(parts: Sequence[BarTests | FieldTests], situation: Situation, *, even: bool) -> tuple[Ints, Floats]:
    """The arms that take part, and how many arms' pulls each stands for."""
    main, count = parts[0], len(situation.retired)
    if count <= MOST_ARMS:
        return np.arange(count), np.ones(count)
    if isinstance(main, BarTests):
        strength, live = main.wealths.now[ABOVE], main.live
    else:
        strength, live = main.ranking.score, main.challengers(main.strongest(np.ones(count, dtype=bool))[:1])[0]
        live[np.argmax(strength)] = True
    needed = np.isin(np.arange(count), [tests.design.control for tests in parts if tests.design.control is not None])
    order = np.lexsort((-strength, ~live, ~needed))[: count if even else max(2, int((live | needed).sum()))]
    first, rest = np.split(order, [MOST_ARMS - SAMPLED_ARMS])
    sample = rest[np.linspace(0, len(rest) - 1, min(SAMPLED_ARMS, len(rest))).astype(int)]
    return np.append(first, sample), np.append(
        np.ones(len(first)), np.full(len(sample), len(rest) / SAMPLED_ARMS).clip(1)
    )


def _out(scores: Sequence[ZScores], rejected: Sequence[Bools], arms: Ints) -> Bools:
    """The arms that some test has put out. No test is of its own base, though a control may fail by definition."""
    out = np.zeros(rejected[0].shape[1:], dtype=bool)
    for each, theirs in zip(scores, rejected, strict=True):
        is_base = np.arange(len(arms)) == each.base[: len(out)]
        out |= np.where(is_base, _bars_control(each), theirs[-1])
    return out


def _bars_control(scores: ZScores) -> bool:
    return isinstance(scores.tests, BarTests) and not scores.tests.design.goal.admits_control


def _passed(scores: Sequence[ZScores], rejected: Sequence[Bools], arms: Ints) -> Bools:
    """The arms that are above every bar. A control that fails its own is out."""
    passed = np.ones(rejected[0].shape[1:], dtype=bool)
    for each, theirs in zip(scores, rejected, strict=True):
        if isinstance(each.tests, BarTests):
            passed &= theirs[ABOVE] | (arms == each.tests.control)
    return passed


def _shares(scores: Sequence[ZScores], live: Bools, copies: Floats) -> Floats:
    """Roughly what `auto` would do."""
    main, places = scores[0], np.arange(live.shape[1])
    design = main.tests.design
    if design.period or (design.announces and 2 * design.count >= design.contenders):
        shares = 1.0 * live
    elif isinstance(main.tests, BarTests):
        slowest = np.min([each.scores[ABOVE] for each in scores], axis=0)
        shares = live * np.exp(FOCUS * np.clip(slowest, -20, 3))
    else:
        # An arm far ahead of the k-th needs as few pulls as one far behind it.
        gap = main.excess[0] if design.wants_several else np.maximum(main.excess[0], 0)
        shares = live * (gap**2 + main.noise[0]) ** -EVENNESS
        shares[(places == main.base) & (live.sum(axis=1, keepdims=True) > 1)] = 0
    level = np.sqrt(shares**2 @ copies)[:, None]
    for each in scores:
        shares = np.where(places == each.base, level, shares)
    return np.asarray(shares)
