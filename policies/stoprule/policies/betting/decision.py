"""The one rule that turns tests into an answer. The server, `analyze` and the forecast all use it."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace

import numpy as np

from stoprule.policies.betting.tests.table import BELOW, FieldRows, Table, coarse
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


def decide_in_full(table: Table, means: Callable[[Track], Floats], announced: Sequence[int] = ()) -> Verdict | None:
    """The same, with all its tests, however many they are. The `announced` arms are in it, and need no tests."""
    design, field = table.design, table.field
    if field and design.wants_several:
        top = _top(table, field)
        return _verdict(table, means, (), top, ()) if top else None
    found = certified_arms(table, announced)[: design.count - len(announced)]
    if len(announced) + len(found) == design.count:
        return _verdict(table, means, announced, found, ())
    others = design.candidates.copy()
    others[[*announced, *found]] = False
    if (others & ~table.out).any():
        return None
    return _verdict(table, means, announced, found, np.flatnonzero(others).tolist())


def certified_arms(table: Table, announced: Sequence[int] = ()) -> list[int]:
    """The further arms that the tests certify, each by itself. The one that is preferred comes first."""
    field, candidates = table.field, table.design.candidates.copy()
    candidates[list(announced)] = False
    held_off = (field.answers, field.statistic >= field.threshold) if field else None
    certified, _ = true_answers(candidates, table.passed, table.out, held_off)
    if not certified.any():
        return []
    arms = field.answers[certified[field.answers]] if field else np.flatnonzero(certified)
    return _by_preference(table, arms).tolist()  # type: ignore[no-any-return]


def decide_arm(table: Table, means: Callable[[Track], Floats], arm: int) -> Verdict:
    """The verdict on one of the `certified_arms` alone."""
    return _verdict(table, means, (), [arm], ())


def _verdict(
    table: Table, means: Callable[[Track], Floats], announced: Sequence[int], found: Sequence[int], out: Sequence[int]
) -> Verdict:
    design, named = table.design, [*announced, *found]
    evidence = [test for arm in found for test in (*_passes(table, arm), *_against_others(table, arm, found))]
    evidence += [test for arm in out for test in _fails(table, arm)]
    tracks = {arm: design.questions[_worst_bar(table, arm)].track for arm in out if design.guardrails}
    failures = tuple(Failure(design.arms[arm], *track) for arm, track in tracks.items())
    return Verdict.naming(named, evidence, _refutation(design, named, means) or Claim(failures=failures))


def _top(table: Table, field: FieldRows) -> list[int]:
    """So many arms that have each held off all the others, if it finds them.

    Tolerances would add up along a chain, so it is not enough that an arm was held off by one that is itself held off.
    """
    count, held = table.design.count, field.statistic >= field.threshold
    answers, rows = np.unique(field.answers, return_index=True)
    # For each arm that may be in the answer, the arms that must then be in it too.
    needs = {int(arm): ~held[row] for arm, row in zip(answers, rows, strict=True) if (~held[row]).sum() <= count}
    top: list[int] = []
    for arm in _by_preference(table, np.array(list(needs), dtype=np.int64)).tolist():
        trial = top if arm in top else [*top, arm]
        for member in trial:  # The list grows as it is read.
            if member not in needs:
                break
            trial += [other for other in np.flatnonzero(needs[member]).tolist() if other not in trial]
        else:
            top = trial if len(trial) <= count else top
    return top if len(top) == count else []


def _by_preference(table: Table, arms: Ints) -> Ints:
    if not len(arms):
        return arms
    preference = coarse(table.margins[Side.ABOVE].min(axis=0)) if table.preference is None else table.preference
    return arms[np.argsort(-preference[arms], kind="stable")]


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


def _against_others(table: Table, answer: int, named: Container[int]) -> Iterator[Rejection]:
    if not (field := table.field):
        return
    for arm, statistic in enumerate(field.statistic[field.answers.tolist().index(answer)].tolist()):
        if arm not in named and statistic >= field.threshold:
            yield Rejection(statistic, field.threshold, Side.BEATEN, arm, rival=answer)
        elif arm not in named:
            yield from _fails(table, arm)


def listed(design: Design, evidence: Sequence[Rejection]) -> tuple[Rejection, ...]:
    """Of very many tests, those that passed most narrowly. With guardrails the answer's own come first, and stay."""
    if design.guardrails:
        return tuple(evidence[:MOST_LISTED])
    narrowest = np.argsort(coarse(np.array([test.statistic for test in evidence])), kind="stable")[:MOST_LISTED]
    return tuple(evidence[place] for place in np.sort(narrowest).tolist())


def _refutation(design: Design, named: Sequence[int], means: Callable[[Track], Floats]) -> Claim | None:
    """A relative bar says the opposite of what is meant if the mean that it stands on is negative."""
    for track, own in design.guardrails.items():
        if own.goal.relative and means(track)[own.control] < 0:
            return Claim(reason=Reason.NEGATIVE_GUARDRAIL, subject=track.metric)
    for base in named if design.control is None else [design.control]:
        if design.goal.relative and means(Track())[base] < 0:
            return Claim(reason=Reason.NEGATIVE_MEAN, subject=design.arms[base])
    return None
