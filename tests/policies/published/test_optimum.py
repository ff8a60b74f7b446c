import math

import numpy as np
import pytest
from scipy.special import rel_entr

from stoprule.policies.published.parts.optimum import balance, bernoulli_best_arm, gaussian_divergences


@pytest.mark.parametrize(
    ("means", "time", "shares"),
    [
        ([0.5, 0.45, 0.43, 0.4], 990, [0.417, 0.390, 0.136, 0.057]),
        ([0.3, 0.21, 0.2, 0.19, 0.18], 327, [0.336, 0.251, 0.177, 0.132, 0.104]),
    ],
)
def test_it_gives_the_figures_of_garivier_and_kaufmann(means, time, shares):
    optimum = bernoulli_best_arm(means[::-1])
    assert optimum.time == pytest.approx(time, rel=0.005)
    assert optimum.shares[::-1] == pytest.approx(shares, abs=0.001)


@pytest.mark.parametrize("others", [1, 4, 900])
def test_equal_gaussian_gaps_have_their_closed_form(others):
    optimum = balance(gaussian_divergences(np.full(others, 0.5 / 3)), others)
    assert optimum.time == pytest.approx(2 * (3 / 0.5) ** 2 * (1 + math.sqrt(others)) ** 2)
    assert optimum.shares[0] == pytest.approx(1 / (1 + math.sqrt(others)))


def test_a_tie_at_the_top_takes_for_ever():
    optimum = bernoulli_best_arm([1, 0.2, 1])
    assert (optimum.time, optimum.shares.tolist()) == (math.inf, [0.5, 0, 0.5])


def test_no_nearby_shares_do_better_even_at_rates_of_0_and_1():
    def time(means, shares):
        common = (shares[0] * means[0] + shares[1:] * means[1:]) / (shares[0] + shares[1:])
        nats = [
            w * (rel_entr(p, common) + rel_entr(1 - p, 1 - common))
            for w, p in [(shares[0], means[0]), (shares[1:], means[1:])]
        ]
        return 1 / sum(nats).min()

    rng = np.random.default_rng(1)
    for _ in range(60):
        means = np.sort(rng.choice([0, 1e-4, 0.01, 0.3, 0.301, 0.9, 0.999, 1], rng.integers(2, 6), replace=False))[::-1]
        optimum = bernoulli_best_arm(means)
        assert time(means, optimum.shares) == pytest.approx(optimum.time, rel=1e-5)
        nearby = optimum.shares * rng.uniform(0.97, 1.03, (10, len(means)))
        assert min(time(means, shares / shares.sum()) for shares in nearby) >= optimum.time * (1 - 1e-5)
