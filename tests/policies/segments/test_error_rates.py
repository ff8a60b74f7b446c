"""Wrong answers and false warnings, on short forms of the audit's cases."""

import numpy as np
import pytest

from benchmarks.segments import WEEKEND, Guarded, Harmless
from tests.support.statistics import within

DELTA = 0.05


@pytest.mark.error_rate(delta=DELTA, quick=10)
@pytest.mark.parametrize(
    "is_wrong",
    [
        Guarded("2%", (0.02,), steady=True, lengths=(1, 1, 2)).is_wrong,
        Guarded("weekend", **WEEKEND, lengths=(1, 4, 2)).is_wrong,
        Harmless("100", days=3).warns,
    ],
    ids=["a small segment at the limit", "a mix that shifts by weekday", "no harm in 100 segments"],
)
def test_errors_stay_within_delta(is_wrong, runs):
    assert within(sum(map(is_wrong, np.random.default_rng(0).spawn(runs))), runs, DELTA)
