"""The levels and the decision for an answer of several arms."""

from datetime import timedelta

import numpy as np
import pytest

from benchmarks import several
from benchmarks.running import Ending, judge, simulated
from stoprule.policies import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    InvalidArgumentError,
    Metric,
    NoWorseThan,
    SubGaussian,
    plan,
    simulate,
)
from stoprule.policies.betting.decision import decide
from stoprule.policies.betting.tests import reserve
from stoprule.policies.betting.tests.levels import seats_for_the_top, several_levels
from stoprule.policies.betting.tests.table import FieldRows, Table
from stoprule.policies.core.epochs import Epoch, Periods, Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from tests.support.statistics import drive, named, situation, within

DELTA = 0.1
GUARDED = {"metrics": {"kept": Metric(Binary(), AboveThreshold(0.5))}}


def design_of(arms, goal, **settings):
    return Design(arms=tuple(map(str, range(arms))), goal=goal, **{"reward": Binary()} | settings)


def fold(policy, count, means, closes=None):
    """Normal rewards with exactly these counts and means."""
    count = np.broadcast_to(count, len(policy.design.arms))
    tally = Tally(count, means * (count > 0), 1.0 * np.maximum(count - 1, 0))
    policy.fold(Epoch(count / count.sum(), tally, np.zeros_like(count), closes=closes))


@pytest.mark.parametrize("settings", [{}, GUARDED], ids=["plain", "guarded"])
@pytest.mark.parametrize(("arms", "count"), [(2, 2), (50, 2), (50, "all"), (900, 5), (900, "all")])
def test_the_levels_against_a_bar_add_up_to_delta_whichever_way_each_arm_can_be_wrong(arms, count, settings):
    design = design_of(arms, AboveThreshold(0.5, count=count), **settings)
    levels = several_levels(design, DELTA)
    either = np.maximum(np.broadcast_to(levels.above, arms), levels.below * len(design.questions))
    assert either.sum() + levels.reserve == pytest.approx(DELTA)


@pytest.mark.parametrize(("arms", "count", "tests"), [(3, 2, 2), (50, 5, 225), (60, 2, 10), (60, 30, 900)])
def test_the_levels_for_the_top_add_up_to_delta_over_the_tests_that_can_err(arms, count, tests):
    assert several_levels(design_of(arms, BestArm(count=count)), DELTA).beaten * tests == pytest.approx(DELTA)


def test_the_reserve_is_handed_out_once_and_adds_no_more_than_itself():
    design = design_of(600, AboveThreshold(0, count=3), reward=SubGaussian(1), delta=DELTA)
    policy, added = create_policy(design), []
    tests = policy.evidence.main.tests
    tests.bets.gains = lambda nulls, arms, epoch: 0  # With no bets, only the reserve moves a wealth.
    for first, last in [(0, 1), (0, 12), (0, 12), (12, 600), (0, 600)]:
        fold(policy, reserve.MANY_REWARDS * np.isin(np.arange(600), range(first, last)), np.zeros(600))
        added.append((np.expm1(tests.wealths.now) * np.exp(-tests.thresholds)).sum(axis=1))
    parts = np.array([1 / 13, 1 / 2, 1 / 2, 600 / 612, 600 / 612])
    assert np.array(added) == pytest.approx(np.outer(parts, [1, 1]) * several_levels(design, DELTA).reserve)


def test_a_seat_keeps_its_holders_losses_and_none_of_their_gains():
    design = design_of(60, BestArm(count=2), reward=SubGaussian(1), delta=1e-30)
    policy, means = create_policy(design), np.zeros(60)
    tests = policy.evidence.main.tests
    assert tests.wealths.rivals.tolist() == list(range(seats_for_the_top(design)))
    means[:5], means[57:] = 0.3, 0.6
    fold(policy, 200, means)
    before = tests.wealths.now[:-1].copy()
    assert before[:, 10].min() > 1 > -1 > before[:, 59].max()
    tests._seat(tests.strongest(np.ones(60, dtype=bool)))
    moved = tests.wealths.rivals > 5
    assert set(tests.wealths.rivals[moved]) == {57, 58, 59}
    for wealth in (tests.wealths.now, tests.wealths.peak):
        assert wealth[:-1][moved] == pytest.approx(np.minimum(before[moved], 0))


def test_an_arm_is_not_held_off_by_way_of_another():
    def top(*pairs):
        held = np.zeros((4, 4))
        held[tuple(np.transpose(pairs))] = 9
        table = Table(design_of(4, BestArm(0.1, count=2)), [FieldRows(np.arange(4), held, 5)], -np.arange(4.0))
        verdict = decide(table, lambda track: np.ones(4))
        return verdict and verdict.arms

    chain = (0, 2), (0, 3), (1, 2), (2, 3)
    assert top(*chain) is None
    assert top(*chain, (1, 3)) == (0, 1)


def test_a_policy_that_is_restored_goes_on_alike_among_very_many_arms():
    design = design_of(510, AboveThreshold(0.5, 0.02, count=2), policy="fixed")
    means, policy, restored = dict.fromkeys(design.arms, 0.5), create_policy(design), create_policy(design)
    fold(policy, reserve.MANY_REWARDS - 1, np.full(510, 0.5))
    restored.restore(policy.save())
    for each in (policy, restored):
        drive(each, means, np.random.default_rng(0), epochs=2)
    assert restored.save() == policy.save()


def test_for_the_top_a_running_period_takes_no_arm_out_and_brings_none_back():
    policy = create_policy(design_of(5, BestArm(count=2), reward=SubGaussian(1), period=timedelta(days=7)))

    def served():
        return (policy.plan(situation(policy, np.random.default_rng(0))).shares > 0).tolist()

    fold(policy, 2_000, np.array([1, 0.5, 0.5, 0.02, -0.1]), closes=Periods())
    assert served() == [True, True, True, False, False]
    fold(policy, np.array([20_000, 20_000, 20_000, 0, 0]), np.array([1, -3, -3, 0, 0]))
    assert served() == [True, True, True, False, False]


TRIALS = [
    *((trial.case, trial.method) for trial in several.trials(3, DELTA)),
    *((case, simulated("auto")) for case in several.with_a_period(3, DELTA)[1:]),
]


@pytest.mark.error_rate(delta=DELTA, quick=15)
@pytest.mark.parametrize(("case", "method"), TRIALS, ids=[case.name for case, _ in TRIALS])
def test_errors_stay_within_delta(case, method, runs):
    sample = judge(case, list(method(case, runs, 0)))
    assert not sample.unanswered
    assert within(sample.wrong, runs, DELTA)


@pytest.mark.parametrize(
    ("place", "right", "wrong"),
    [
        (0, [""], ["0", "012"]),
        (1, ["012"], ["", "01"]),
        (2, ["1"], ["", "12"]),
        (3, ["0"], ["", "01"]),
        (4, ["01"], ["02", "12"]),
    ],
)
def test_the_audit_counts_any_wrong_or_missing_arm(place, right, wrong):
    case = TRIALS[place][0]
    for answers, errors in ((right, 0), (wrong, len(wrong))):
        assert judge(case, [Ending(1, True, None, tuple(arms)) for arms in answers]).wrong == errors


def test_an_incomplete_answer_is_wrong_only_by_an_arm_that_it_names():
    ends = [Ending(1, False, None, arms) for arms in ((), ("1",), ("2",))]
    assert judge(TRIALS[2][0], ends).wrong == 1


@pytest.mark.parametrize(
    ("goal", "settings", "problem"),
    [
        (lambda: AboveThreshold(0.5, count=0), {}, 'goal.count: must be a whole number from 1 up, or "all", not 0'),
        (lambda: AboveThreshold(0.5, count=2.5), {}, "goal.count: must be a whole number"),
        (lambda: NoWorseThan("0", 0.1, count=True), {}, "goal.count: must be a whole number"),
        (lambda: BestArm(count="all"), {}, "goal.count: must be a whole number from 1 up, not 'all'"),
        (lambda: AboveThreshold(0.5, count=5), {}, "goal.count: is 5, and these arms allow at most 4"),
        (lambda: BeatsControl("0", count=4), {}, "goal.count: is 4, and these arms allow at most 3"),
        (lambda: BestArm(count=4), {}, "goal.count: is 4, and these arms allow at most 3"),
        (lambda: BestArm(count=2), GUARDED, "guardrail: does not go with a count on BestArm"),
        (lambda: BestArm(count=2), {"policy": "lil-ucb"}, "goal.count: 'lil-ucb' does not support"),
        (BestArm, {"guardrail": AboveThreshold(0.5, count=2)}, "guardrail.count: belongs to the goal"),
    ],
)
def test_a_count_that_cannot_be_met_is_refused_by_field(goal, settings, problem):
    with pytest.raises(InvalidArgumentError, match=problem):
        create_policy(design_of(4, goal(), **settings))


def test_a_simulation_tells_its_runs_apart_by_their_whole_answers():
    goal, means = AboveThreshold(0.5, count="all"), named([0.9, 0.8, 0.1])
    whole = simulate(means, goal=goal, reward=Binary(), runs=3, seed=0)
    cut = simulate(means | {"d": 0.5}, goal=goal, reward=Binary(), runs=3, seed=0, max_pulls=500)
    assert ("  'a' and 'b'  3" in repr(whole), "  at least 'a' and 'b'  3" in repr(cut)) == (True, True)
    frame = cut.to_frame()
    assert (frame.certified.tolist(), frame.complete.tolist()) == ([2] * 3, [False] * 3)


def test_the_bound_of_a_plan_is_for_the_whole_answer():
    def bound(goal):
        return plan(named([2, 1, -0.5]), goal=goal, reward=SubGaussian(1), policies=()).bound

    times = [bound(AboveThreshold(0, count=count)).characteristic_time for count in (1, 2, "all")]
    assert times == pytest.approx([2 / 4, 2 / 4 + 2, 2 / 4 + 2 + 8])
    assert bound(BestArm(count=2)).pulls < bound(BestArm()).pulls


def test_a_plan_counts_only_whole_answers_as_finished():
    asked = {"goal": AboveThreshold(0.5, count="all"), "reward": Binary(), "runs": 3, "max_pulls": 500}
    finished = [plan(named([0.9, other]), **asked).costs[0].finish_chance for other in (0.1, 0.501)]
    assert finished == [1, 0]
