"""A slice of `make audit`: every condition, goal and reward model, on fewer runs at a larger delta."""

import numpy as np
import pytest

from benchmarks.audit import exceeds
from benchmarks.cases import TEN_VARIANTS
from benchmarks.hardest import revenue, trials
from benchmarks.running import Ending, judge
from benchmarks.tapes import Tapes

DELTA, RUNS = 0.1, 20
SLICE = list(trials(DELTA))[::7]


@pytest.mark.parametrize("trial", SLICE, ids=lambda trial: f"{trial.condition}: {trial.case.name}")
def test_errors_stay_within_delta(trial):
    sample = judge(trial.case, list(trial.method(trial.case, RUNS, 0)))
    assert not sample.unanswered
    assert not exceeds(sample.wrong, RUNS, DELTA)


def test_every_case_has_a_wrong_answer_and_the_audit_would_catch_it():
    for trial in trials():
        answers = [arm for arm in trial.case.design().arms if arm != getattr(trial.case.goal, "control", None)]
        if type(trial.case.goal).__name__ != "BestArm":
            answers.append(None)
        verdicts = [exceeds(judge(trial.case, [Ending(1, True, answer)] * 5).wrong, 5, 0.05) for answer in answers]
        assert set(verdicts) == {True, False}, trial


def test_skewed_revenue_is_as_the_docs_describe_it():
    orders = revenue(1)
    values, chances = np.array(orders.values), np.array(orders.counts)
    assert (chances[0], values @ chances) == pytest.approx((0.99, 1))
    assert np.sqrt((values - 1) ** 2 @ chances) == pytest.approx(15, abs=0.1)


def test_peers_read_the_same_rewards_however_they_ask_for_them():
    at_once, in_parts = (Tapes(TEN_VARIANTS.means, np.random.default_rng(0)) for _ in range(2))
    hits = at_once.read(np.full(11, 100_000))
    assert hits.tolist() == sum(in_parts.read(np.full(11, count)) for count in (1, 60_000, 39_999)).tolist()
    assert hits / 100_000 == pytest.approx(TEN_VARIANTS.means, abs=0.003)
