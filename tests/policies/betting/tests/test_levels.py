import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, SubGaussian
from stoprule.policies.betting.tests.levels import split_delta
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from stoprule.policies.simulation.simulator import results
from tests.support.statistics import drive, named


@pytest.mark.parametrize("candidates", [1, 2, 3, 10, 5_000])
def test_levels_add_up_to_delta_whichever_arm_is_good(candidates):
    above, below = split_delta(0.05, candidates)
    assert above.sum() <= 0.05 * (1 + 1e-12)
    assert above.sum() - above.min() + below == pytest.approx(0.05)


@pytest.mark.parametrize("means", [(0.1, 0.9), (0.9, 0.1)])
@pytest.mark.parametrize("goal", [BeatsControl("a"), BestArm()], ids=str)
@pytest.mark.parametrize(("version", "for_centres"), [(1, 0), (2, 0.0003)])
def test_between_two_arms_an_answer_needs_a_wealth_of_one_over_delta(goal, means, version, for_centres):
    [answer] = results(
        Design(arms=("a", "b"), goal=goal, reward=Binary(), delta=0.03), named(means), 1, 0, version=version
    )
    [test] = answer.certificate.evidence
    assert test.statistic >= test.threshold == pytest.approx(-np.log(0.03 - for_centres))


def test_arms_that_open_together_share_their_levels_evenly():
    policy = create_policy(Design(arms=tuple("abcde"), goal=AboveThreshold(0.5), reward=Binary(), policy="fixed"))
    drive(policy, named([0.5] * 5), np.random.default_rng(0), epochs=1)
    assert np.exp(-policy.evidence.main.tests.wealths.above_threshold).std() == pytest.approx(0)


@pytest.mark.parametrize("arms", [3, 12])
def test_the_best_arms_wealth_towards_any_bad_answer_averages_at_most_one(arms):
    """With no union over answers, even the largest of them must."""
    means = named([0.0] * (arms - 1) + [0.2])
    design = Design(arms=tuple(means), goal=BestArm(tolerance=0.2), reward=SubGaussian(1), delta=1e-9)
    rng, wealths = np.random.default_rng(1), []
    for _ in range(150):
        policy = create_policy(design)
        drive(policy, means, rng, epochs=8)
        bad = policy.evidence.main.tests.seats(np.arange(arms - 1))
        wealths.append(np.exp(policy.evidence.main.tests.wealths.now[bad, -1].max()))
    assert 0.5 < np.mean(wealths) < 1 + 3 * np.std(wealths) / np.sqrt(len(wealths))
