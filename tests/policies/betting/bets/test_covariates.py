"""What is learned from a covariate, however it is scaled and whatever is wrong with it."""

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BeatsControl, Binary, Continuous, SubGaussian, simulate
from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from stoprule.policies.summaries import with_observed

GOAL, EVEN = BeatsControl("a", tolerance=0.02), np.full(2, 0.5)


def fed(distort, goal=GOAL, reward=Continuous(), epochs=12):  # noqa: B008
    """The undistorted covariate explains half of the variance."""
    policy, rng = create_policy(Design(arms=("a", "b"), goal=goal, reward=reward)), np.random.default_rng(0)
    for _ in range(epochs):
        arms, known = rng.integers(2, size=350), rng.normal(size=350)
        observed = Observed(arms, known + rng.normal(size=350), distort(known, rng.random(350), arms))
        policy.fold(with_observed(Epoch.empty(EVEN), MAIN, observed, policy.evidence.detail(MAIN, observed)))
    return policy


@pytest.mark.parametrize(
    ("distort", "removed"),
    [
        (lambda z, *_: z, 0.5),
        (lambda z, *_: -1e90 * z, 0.5),
        (lambda z, *_: 1e-90 * z, 0.5),
        (lambda z, *_: 1.8e9 + z, 0.5),
        (lambda z, *_: np.exp(3 * z), 0.47),
        (lambda z, u, _: np.where(u < 0.01, 1e100, z), 0.49),
        (lambda z, u, _: np.where(u < 0.2, -999, z), 0.4),
        (lambda z, *_: np.where(z < 0, np.nan, z), 0.41),
        (lambda z, *_: 1.0 * (z > 0), 0.32),
        (lambda z, *_: 0 * z + 7, 0),
        (lambda z, u, _: 1 / u**2, 0),
    ],
    ids=["plain", "huge", "tiny", "far", "skewed", "outliers", "code", "absent", "flag", "constant", "noise"],
)
def test_scale_and_outliers_do_no_harm(distort, removed):
    use = fed(distort).evidence.main.covariate_use()
    assert use.variance_removed == pytest.approx(removed, abs=0.03 if removed else 0.003)
    assert not use.uneven


def test_a_covariate_that_the_arm_moves_is_found_and_dropped():
    policy = fed(lambda z, _, arms: z + 0.3 * arms)
    assert policy.evidence.main.covariate_use().uneven == ("a", "b")
    assert not policy.evidence.main.detail(Observed(np.zeros(1, dtype=int), np.ones(1), np.ones(1))).residuals


@pytest.mark.parametrize("design", [{"goal": AboveThreshold(0)}, {"reward": SubGaussian(2)}])
def test_a_threshold_and_a_promised_sigma_ignore_it(design):
    policy, without = (fed(distort, **design, epochs=3) for distort in (lambda z, *_: z, lambda z, *_: np.nan * z))
    assert policy.save() == without.save()


def test_a_restored_policy_goes_on_alike():
    policy = fed(lambda z, *_: z, epochs=3)
    twin = create_policy(policy.design)
    twin.restore(policy.save())
    observed = Observed(np.arange(40) % 2, np.linspace(-2, 2, 40), np.linspace(-1, 1, 40))
    for each in (policy, twin):
        each.fold(with_observed(Epoch.empty(EVEN), None, observed, each))
    assert twin.save() == policy.save()


def test_a_correlation_of_nine_tenths_saves_most_pulls():
    def pulls(correlation):
        means = {"a": 0.3, "b": 0.35}
        return simulate(means, goal=GOAL, reward=Binary(), runs=5, seed=0, correlation=correlation).pulls.mean()

    assert pulls(-0.9) < 0.5 * pulls(0)
    with pytest.raises(InvalidArgumentError, match="correlation: must be between -1 and 1"):
        pulls(70)
