import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, chi2, multinomial

from stoprule.policies.checks import split_alarm
from stoprule.policies.checks.sample_ratio import LEVEL, SampleRatio
from stoprule.policies.checks.split_alarm import FEWEST_IN_A_COHORT, FOR_FIRST_COHORT, SplitAlarm

ARMS, EVEN = tuple("abcd"), np.full(4, 0.25)


def rings(kind, epochs):
    alarm = kind.start(4)
    for count in epochs:
        alarm.fold(EVEN, np.asarray(count))
    return [warning.message for warning in alarm.warnings(ARMS)]


def test_each_factor_has_the_expectation_1_after_any_past():
    alarm, shares = SplitAlarm.start(4), np.array([0.7, 0, 0.2, 0.1])
    alarm.fold(EVEN, np.array([9, 2, 14, 5]))
    counts = [np.array([a, 0, c, 12 - a - c]) for a, c in product(range(13), repeat=2) if a + c <= 12]
    mean = sum(multinomial.pmf(count, 12, shares) * np.exp(alarm.gains(shares, count)) for count in counts)
    assert mean == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("share", [0.5, 0.2, 0.01])
def test_the_look_at_the_smallest_first_cohort_keeps_its_part_of_the_level(share):
    """The chi-square tail is an approximation, so the part leaves room for its error."""
    pulls = math.ceil(FEWEST_IN_A_COHORT / share)
    count = np.arange(pulls + 1)
    statistic = (count - pulls * share) ** 2 / (pulls * share * (1 - share))
    chance = binom.pmf(count, pulls, share) @ (statistic >= chi2.isf(split_alarm.COHORT_TAIL, 1))
    assert chance <= FOR_FIRST_COHORT * LEVEL


def test_healthy_traffic_under_moving_shares_raises_no_alarm():
    rng = np.random.default_rng(0)
    for _ in range(10):
        alarm = SplitAlarm.start(4)
        for shares in rng.dirichlet([0.5] * 4, 100):
            alarm.fold(shares, rng.multinomial(rng.integers(2_000), shares))
        assert not alarm.warnings(ARMS)


@pytest.mark.parametrize("epochs", [[[3_480, 3_200, 3_430, 3_230]], [[70, 63, 69, 64]] * 60], ids=["cohort", "stream"])
def test_a_skew_of_all_arms_is_found_where_version_1_misses_it(epochs):
    assert "'b' has fewer" in rings(SplitAlarm, epochs)[0]
    assert not rings(SampleRatio, epochs)


def test_a_loss_that_starts_late_is_found_soon_and_blamed_on_its_arm():
    rng = np.random.default_rng(0)
    lossy = rng.binomial(rng.multinomial(10_000, EVEN), [1, 1, 0.8, 1])
    assert "'c' has fewer" in rings(SplitAlarm, [*rng.multinomial(5_000, EVEN, 200), lossy])[0]
