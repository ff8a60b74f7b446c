import numpy as np
import pytest

from stoprule.policies.design.share_limits import Limits

ARMS = tuple("abcdef")


@pytest.mark.parametrize("seed", range(20))
def test_any_plan_is_brought_within_the_limits(seed):
    rng = np.random.default_rng(seed)
    feasible = rng.dirichlet(np.ones(6))
    floors, caps = feasible * rng.random(6) * (rng.random(6) < 0.6), np.minimum(1, feasible + rng.random(6) ** 4)
    wanted = rng.dirichlet(np.full(6, 0.1)) * np.append(1, rng.random(5) < 0.5)
    limits = Limits.of(ARMS, dict(zip(ARMS, floors, strict=True)), dict(zip(ARMS, caps, strict=True)))
    shares = limits.apply(wanted / wanted.sum())
    assert ((floors <= shares) & (shares <= caps)).all()
    assert shares.sum() == pytest.approx(1, abs=1e-9)


def test_arms_that_no_limit_binds_keep_their_proportions():
    shares = Limits.of(ARMS, {"a": 0.4}, {}, retired=[5]).apply(np.array([0.1, 0.3, 0.6, 0, 0, 0]))
    assert shares == pytest.approx([0.4, 0.2, 0.4, 0, 0, 0])


def test_what_a_capped_arm_cannot_take_is_spread_over_the_rest():
    shares = Limits.of(ARMS, {}, {"a": 0.2}, retired=[5]).apply(np.array([1.0, 0, 0, 0, 0, 0]))
    assert shares == pytest.approx([0.2] * 5 + [0])
