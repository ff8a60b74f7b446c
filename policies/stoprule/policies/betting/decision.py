"""The one rule that turns tests into an answer. The server, `analyze` and the forecast all use it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.tests.table import BELOW, Table, coarse
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.claims import Claim, Failure, Reason
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.verdicts import Rejection, Side, Verdict
from stoprule.policies.design.design import Design

MOST_LISTED = 100


def true_answers(
    candidates: Bools, passed: Bools, out: Bools, field: tuple[Ints, Bools] | None = None
) -> tuple[Bools, Bools]:
    """The arms that the tests certify, and whether they certify "none". Arms are the last axis, and runs may lead.

    An arm must have `passed` every bar. For the best arm, `field` has the possible answers and the arms that each has
    held off, and every other arm must be held off or be `out`. The answer is "none" when every candidate is out.
    """
    certified = candidates & passed
    if field:
        answers, beaten = field
        settled = beaten | out[..., None, :] | (answers[..., None] == np.arange(out.shape[-1]))
        unopposed = np.zeros(certified.shape, dtype=bool)
        np.put_along_axis(unopposed, answers, settled.all(axis=-1), axis=-1)
        certified = certified & unopposed
    return certified, np.asarray(~(candidates & ~out).any(axis=-1))


def decide(table: Table, means: Callable[[Track], Floats]) -> Verdict | None:
    """The answer, if the table certifies one. `means` gives the arms' means on a track."""
    verdict = decide_in_full(table, means)
    return verdict and replace(verdict, evidence=listed(table.design, verdict.evidence))


def decide_in_full(table: Table, means: Callable[[Track], Floats]) -> Verdict | None:
    """The same, with all its tests, however many they are."""
    design, field = table.design, table.field
    held_off = (field.answers, field.statistic >= field.threshold) if field else None
    certified, none = true_answers(design.candidates, table.passed, table.out, held_off)
    failures: tuple[Failure, ...] = ()
    if certified.any():
        arm = _preferred(table, certified)
        evidence = [*_passes(table, arm), *_against_others(table, arm)]
    elif none:
        arm, others = None, np.flatnonzero(design.candidates).tolist()
        evidence = [test for other in others for test in _fails(table, other)]
        if design.guardrails:
            tracks = (design.questions[_worst_bar(table, other)].track for other in others)
            failures = tuple(Failure(design.arms[o], track.metric) for o, track in zip(others, tracks, strict=True))
    else:
        return None
    return Verdict(arm, tuple(evidence), _refutation(design, arm, means) or Claim(failures=failures))


def _preferred(table: Table, certified: Bools) -> int:
    arms = table.field.answers if table.field else np.arange(len(certified))
    preference = coarse(table.margins[Side.ABOVE].min(axis=0)) if table.preference is None else table.preference
    return int(arms[np.argmax(np.where(certified, preference, -np.inf)[arms])])


def _worst_bar(table: Table, arm: int) -> int:
    return list(table.bars)[int(np.argmax(coarse(table.margins[BELOW, :, arm])))]


def _at_bar(table: Table, place: int, side: Side, arm: int) -> Iterator[Rejection]:
    if arm != table.design.questions[place].design.control:
        rows = table.bars[place]
        yield Rejection(float(rows.statistic[side, arm]), float(rows.threshold[side, arm]), side, arm, place)


def _passes(table: Table, arm: int) -> Iterator[Rejection]:
    for place in table.bars:
        yield from _at_bar(table, place, Side.ABOVE, arm)


def _fails(table: Table, arm: int) -> Iterator[Rejection]:
    return _at_bar(table, _worst_bar(table, arm), Side.BELOW, arm)


def _against_others(table: Table, answer: int) -> Iterator[Rejection]:
    if not (field := table.field):
        return
    for arm, statistic in enumerate(field.statistic[field.answers.tolist().index(answer)].tolist()):
        if arm != answer and statistic >= field.threshold:
            yield Rejection(statistic, field.threshold, Side.BEATEN, arm)
        elif arm != answer:
            yield from _fails(table, arm)


def listed(design: Design, evidence: Sequence[Rejection]) -> tuple[Rejection, ...]:
    """Of very many tests, those that passed most narrowly. With guardrails the answer's own come first, and stay."""
    if design.guardrails:
        return tuple(evidence[:MOST_LISTED])
    narrowest = np.argsort(coarse(np.array([test.statistic for test in evidence])), kind="stable")[:MOST_LISTED]
    return tuple(evidence[place] for place in np.sort(narrowest).tolist())


def _refutation(design: Design, answer: int | None, means: Callable[[Track], Floats]) -> Claim | None:
    """A relative bar says the opposite of what is meant if the mean that it stands on is negative."""
    for track, own in design.guardrails.items():
        if own.goal.relative and means(track)[own.control] < 0:
            return Claim(reason=Reason.NEGATIVE_GUARDRAIL, subject=track.metric)
    base = answer if design.control is None else design.control
    if design.goal.relative and base is not None and means(Track())[base] < 0:
        return Claim(reason=Reason.NEGATIVE_MEAN, subject=design.arms[base])
    return None
