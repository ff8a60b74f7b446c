import math

import pytest

from stoprule.client import Binary, Continuous
from stoprule.policies.display.units import Units, number
from stoprule.views.figures import share
from stoprule.wire.types.status import Estimate

RATE, AMOUNT = Units.of_means(Binary()), Units.of_means(Continuous())
POINTS = Units.of_lifts(Binary(), relative=False)
PERCENT = Units.of_lifts(Continuous(), relative=True)


@pytest.mark.parametrize(
    ("units", "estimate", "text"),
    [
        (RATE, (0.1234, 0.1, 0.15), "12.3% (10.0 to 15.0)"),
        (POINTS, (0.023, -0.00001, 0.05), "+2.3 (0.0 to +5.0)"),
        (POINTS, (0.008004, None, None), "+0.8 (no bounds)"),
        (POINTS, (-0.002, -0.3, 0.3), "0 (-30 to +30)"),
        (PERCENT, (0.23, -0.05, None), "+23% (at least -5)"),
        (AMOUNT, (1_266_234.5, None, None), "1,266,234 (no bounds)"),
        (AMOUNT, (1.2e-7, None, 2e-7), "0.00000012 (at most 0.0000002)"),
        (AMOUNT, (1.23e-7, 1e-7, 2e-7), "0.00000012 (0.00000010 to 0.00000020)"),
        (AMOUNT, (-3e30, -3e30, -3e30), "-3e+30 (-3e+30 to -3e+30)"),
        (AMOUNT, (0, 0, 0), "0 (0 to 0)"),
    ],
)
def test_a_figure_has_its_unit_and_the_digits_that_its_interval_deserves(units, estimate, text):
    assert str(units.figure(Estimate(*estimate))) == text


def test_plain_numbers():
    assert [number(value) for value in (20.0, 1000, 9.99999, -0.0, math.inf)] == ["20", "1,000", "10", "0", "inf"]
    assert [share(part) for part in (0, 0.00005, 0.5)] == ["0.0%", "0.005%", "50.0%"]
    assert RATE.text(0.07) == "7%"
    assert POINTS.phrase(Estimate(0.01, -0.1, 0.1), ranged=True) == "+1 point (-10 to +10)"
