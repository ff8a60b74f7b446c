"""Li and Cheung 2026: SEE against its pseudocode and lemmas, and PSEEB's brackets."""

from contextlib import suppress
from itertools import pairwise
from math import ceil, inf, log, log2, sqrt

import pytest

from stoprule.policies.published.parts.see_copy import Copy, CopyState, Schedule
from stoprule.policies.published.tapes.sources import Starved
from tests.policies.published.scripts import Script, standard_policy


def pseudocode(script, bracket, arms, delta, c, beta):
    """Algorithm 2 line by line, with nothing kept between steps that it does not keep itself."""

    def bound(history, confidence, width):
        if not (t := len(history)):
            return width * inf
        k = max(ceil(log2(t)), 1)
        return sum(history) / t + width * sqrt(2 * 2**k * log(2 * k**2 / (confidence / arms))) / t

    ee, et, q, a = {arm: [] for arm in bracket}, {arm: [] for arm in bracket}, {}, None
    k = 0
    while True:
        k += 1
        budget = (c + 1) ** 2 * beta**k * log(4 * arms * 3**k)
        while True:
            if a is not None and bound(ee[a], 3**-k, -c) >= 0:
                q[a] = ee[a].pop()
                while len(et[a]) <= (c + 3) ** 2 / (c - 1) ** 2 * beta**k * log(4 * arms * 5**k / delta) - 1:
                    et[a].append(script.read(a))
                    if bound(et[a], delta / 5**k, -1) > 0:
                        return a
                break
            if all(bound(ee[arm], 3**-k, 1) <= 0 for arm in bracket):
                if 3**-k <= delta / 3 and len(bracket) == arms:
                    return None
                break
            if all(len(ee[arm]) > budget - 1 for arm in bracket):
                break
            a = max((arm for arm in bracket if len(ee[arm]) <= budget - 1), key=lambda arm: bound(ee[arm], 3**-k, 1))
            ee[a].append(q.pop(a) if a in q else script.read(a))


class Misleading(Script):
    """Every arm's first rewards are far too high, which sends arms into exploitation that fail there."""

    def read(self, arm):
        return super().read(arm) + 9 * (self.order.count(arm) <= 2)


@pytest.mark.parametrize("source", [Script, Misleading])
@pytest.mark.parametrize("means", [[-0.6, -0.5, -0.8], [-0.3, 0.5, 0.1], [-0.1, 0.2, 0]])
@pytest.mark.parametrize(("c", "beta"), [(1.01, 2), (3, 1.1)])
def test_see_pulls_as_its_pseudocode(source, means, c, beta):
    policy = standard_policy("see", 3, options={"c": c, "beta_base": beta})
    ours, theirs, answer = source(means, limit=1_200), source(means, limit=1_200), "unfinished"
    policy.advance(ours)
    with suppress(Starved):
        answer = pseudocode(theirs, [0, 1, 2], 3, 0.05, c, beta)
    assert ours.order == theirs.order
    assert (policy.verdict().arm if policy.verdict() else "unfinished") == answer


def test_a_bracket_with_no_good_arm_skips_only_phases_that_have_no_pull():
    copy = Copy(Schedule(8, 0.05, 1.01, 3, 2, 5), CopyState.empty(2))
    ours, theirs = Script([-5, -4], limit=60), Script([-5, -4], limit=60)
    with suppress(Starved):
        pseudocode(theirs, [0, 1], 8, 0.05, 1.01, 2)
    while len(ours.order) < 20_000 and not copy.none_good:
        ours.limit += 1
        copy.feed(copy.wanted, ours.read(copy.wanted))
        if copy.state.phase > 2_000:  # 2^k and 3^-k left the range of floats long ago.
            break
    assert ours.order[:60] == theirs.order
    assert copy.state.phase > 2_000


def test_lemmas_14_15_and_20_hold_after_every_pull():
    schedule, script = Schedule(3, 0.05, 3, 3, 1.1, 5), Script([-0.05, 0, -0.02])
    copy, explored, most_held, at_budget = Copy(schedule, CopyState.empty(3)), 0, 0, False
    for _ in range(4_000):
        state, exploring = copy.state, copy.state.candidate is None
        lucky = exploring and state.explored.counts[copy.wanted] == 100
        copy.feed(copy.wanted, script.read(copy.wanted) + 200 * lucky)
        explored += exploring
        budget = 4**2 * 1.1**state.phase * log(4 * 3 * 3**state.phase)
        assert explored == sum(state.explored.counts) + len(state.held)
        assert len(state.held) <= 3
        assert max(state.explored.counts) <= budget
        most_held, at_budget = max(most_held, len(state.held)), at_budget or max(state.explored.counts) > budget - 1
    assert most_held
    assert at_budget


@pytest.mark.parametrize(("arms", "sizes"), [(1, [1]), (2, [1, 2]), (8, [1, 2, 4, 8]), (10, [1, 2, 4, 8, 10])])
def test_brackets_are_nested_and_share_delta(arms, sizes):
    policy = standard_policy("pseeb", arms)
    assert [len(set(bracket)) for bracket in policy.brackets] == sizes
    assert all(set(inner) < set(outer) for inner, outer in pairwise(policy.brackets))
    assert policy.schedule.delta == 0.05 / len(sizes)


def test_the_seed_sets_the_brackets():
    one, same, other = (standard_policy("pseeb", 20, seed).brackets for seed in (1, 1, 2))
    assert one == same != other


def test_copies_take_turns_and_share_no_rewards():
    policy, script = standard_policy("pseeb", 10), Script([0] * 10, limit=500)
    policy.advance(script)
    for turn, (bracket, state) in enumerate(zip(policy.brackets, policy.state.states, strict=True)):
        own = script.order[turn::5]
        assert set(own) == set(bracket)
        assert sum(state.explored.counts) + len(state.held) + sum(state.exploited.counts) == len(own) == 100


def test_only_the_full_bracket_answers_none():
    policy = standard_policy("pseeb", 5)
    means = [-3] * 5
    means[policy.brackets[-1][-1]] = 0.4
    policy.advance(Script(means))
    assert all(state.phase > policy.schedule.first_sure_phase for state in policy.state.states[:-1])
    assert policy.verdict().arm == policy.brackets[-1][-1]
    policy, script = standard_policy("pseeb", 5), Script([-1] * 5)
    policy.advance(script)
    assert policy.verdict().arm is None
    assert len(script.order) % 4 == 0
