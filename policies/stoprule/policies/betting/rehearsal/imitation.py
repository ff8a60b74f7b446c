"""Many imitated runs side by side, in steps that grow, each under a sketch of the allocation."""

from collections.abc import Sequence

import numpy as np

from stoprule.policies.betting.rehearsal.stand_ins import StandIn
from stoprule.policies.betting.v1.bar_tests import ABOVE, BarTests
from stoprule.policies.betting.v1.best_tests import BestTests
from stoprule.policies.betting.v1.bettor import Bettor
from stoprule.policies.betting.v2.guardrails import Guarded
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


def rehearse(policy: Bettor | Guarded, situation: Situation, *, even: bool) -> Prospects | None:
    """If `even`, the split is the user's or else even, and stays so."""
    parts = [part.tests for _, part in policy.parts] if isinstance(policy, Guarded) else [policy.tests]
    main, design = parts[0], parts[0].design
    for tests in parts:
        tried = tests.rule.ready & (tests.rule.past.totals.count > 0)
        if tried.sum() < (2 if tests.design.goal.threshold is None else 1):
            return None
    arms, copies = _cast(parts, situation, even=even)
    runs = min(max(CELLS // len(arms), FEWEST_RUNS), MOST_RUNS)
    stand_ins = [StandIn(tests, arms, runs, situation.rng) for tests in parts]
    candidates = (arms != design.control) & ~design.vacant[arms]
    live = np.tile(candidates & ~_out(stand_ins, [each.decided[:, None] for each in stand_ins], arms), (runs, 1))
    split = (1.0 if situation.weights is None else situation.weights[arms]) * ~situation.retired[arms]

    # A search ends with the first good arm, however many more there are. Only "none" needs them all.
    counted = np.ones(len(arms)) if isinstance(main, BarTests) and not (even or design.period) else copies
    everyone = np.zeros(runs)
    pulls, answers = np.full(runs, np.inf), np.full(runs, NO_ARM)
    done, step = 0.0, max(2.0, FIRST_STEP * main.rule.seen)
    for _ in range(MOST_STEPS):
        shares = split * (np.ones(live.shape) if even else _shares(stand_ins, live, counted))
        shares *= step / np.maximum(shares @ counted, 1e-300)[:, None]
        everyone += shares @ copies
        rejected = [each.step(shares) for each in stand_ins]
        live &= ~_out(stand_ins, rejected, arms)
        winners = live & ~situation.retired[arms] & _qualified(stand_ins, rejected, arms, live)
        ended = np.isinf(pulls) & (winners.any(axis=1) | ~live.any(axis=1))
        best = arms[np.where(winners, stand_ins[0].scores[0], -np.inf).argmax(axis=1)]
        answers[ended] = np.where(winners.any(axis=1), best, NO_ARM)[ended]
        pulls[ended] = done + step * situation.rng.random(int(ended.sum()))
        pulls *= np.where(ended & (answers == NO_ARM), np.maximum(everyone / (done + step), 1), 1)
        if np.isfinite(pulls).mean() >= ENOUGH:
            break
        if isinstance(main, BestTests):
            stand_ins[0].follow_leader(live)
        done += step
        step = max(step, (GROWTH - 1) * done)
    return _discounted(pulls, answers, main.rule.seen)


def _discounted(pulls: Floats, answers: Ints, seen: int) -> Prospects:
    """Thin out the long runs and repeat the short ones, since a look seldom falls at the very start of a run."""
    order, ended = np.argsort(pulls), int(np.isfinite(pulls).sum())
    if ended:
        weights = np.cumsum((seen + pulls[order[:ended]]) ** -DISCOUNT)
        order[:ended] = order[np.searchsorted(weights, (np.arange(ended) + 0.5) / ended * weights[-1])]
    return Prospects(pulls[order], answers[order])


def _cast(parts: Sequence[BarTests | BestTests], situation: Situation, *, even: bool) -> tuple[Ints, Floats]:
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


def _out(stand_ins: Sequence[StandIn], rejected: Sequence[Bools], arms: Ints) -> Bools:
    """The arms that some test has put out. No test is of its own base, though a control may fail by definition."""
    out = np.zeros(rejected[0].shape[1:], dtype=bool)
    for each, theirs in zip(stand_ins, rejected, strict=True):
        is_base = np.arange(len(arms)) == each.base[: len(out)]
        out |= np.where(is_base, _bars_control(each), theirs[-1])
    return out


def _bars_control(stand_in: StandIn) -> bool:
    return isinstance(stand_in.tests, BarTests) and not stand_in.tests.design.goal.admits_control


def _qualified(stand_ins: Sequence[StandIn], rejected: Sequence[Bools], arms: Ints, live: Bools) -> Bools:
    qualified = np.ones(live.shape, dtype=bool)
    for each, theirs in zip(stand_ins, rejected, strict=True):
        if isinstance(each.tests, BarTests):
            qualified &= theirs[ABOVE] | (arms == each.tests.control)
        else:
            qualified &= live.sum(axis=1, keepdims=True) == 1
    return qualified


def _shares(stand_ins: Sequence[StandIn], live: Bools, copies: Floats) -> Floats:
    """Roughly what `auto` would do."""
    main, places = stand_ins[0], np.arange(live.shape[1])
    if main.tests.design.period:
        shares = 1.0 * live
    elif isinstance(main.tests, BarTests):
        slowest = np.min([each.scores[ABOVE] for each in stand_ins], axis=0)
        shares = live * np.exp(FOCUS * np.clip(slowest, -20, 3))
    else:
        shares = live * (np.maximum(main.excess[0], 0) ** 2 + main.noise[0]) ** -EVENNESS
        shares[(places == main.base) & (live.sum(axis=1, keepdims=True) > 1)] = 0
    level = np.sqrt(shares**2 @ copies)[:, None]
    for each in stand_ins:
        shares = np.where(places == each.base, level, shares)
    return np.asarray(shares)
