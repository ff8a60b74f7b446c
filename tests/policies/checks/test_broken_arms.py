import numpy as np
import pytest

from stoprule.policies.checks.broken_arms import SOUND, gains, settled

SHARES = np.array([0.7, 0.25, 0.05, 0])


@pytest.mark.parametrize("arm", range(4))
@pytest.mark.parametrize("good", [True, False])
def test_a_factor_is_fair_at_the_edge_of_the_null_and_loses_inside_it(arm, good):
    def expectation(ratio):
        odds = SHARES * np.where(np.arange(4) == arm, ratio if good else 1 / ratio, 1)
        factors = [np.exp(gains(SHARES, event * good, event * (not good))[arm]) for event in np.eye(4)]
        return odds @ factors / odds.sum()

    assert expectation(SOUND) == pytest.approx(1)
    assert expectation(1) < 1 or not SHARES[arm]


def test_no_more_than_one_unit_is_ever_staked():
    wealth, before = np.zeros(2), 0
    for events in (1, 5, 1_000, 10**12):
        wealth, before = settled(wealth, np.zeros(2), before, events), before + events
    assert 0.99 < wealth[0] <= 1
