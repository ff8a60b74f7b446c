"""The CSV reader takes the rounded sums that the server takes, and refuses the impossible ones."""

import pytest

from stoprule.policies import Bounded, InvalidArgumentError
from stoprule.policies.design.sums import centred


def log(row):
    return f"date,variant,count,sum,squares\n2026-03-01,old,{row}\n2026-03-01,new,{row}\n"


def on_the_server(row, high):
    count, total, squares = row.split(",")
    return centred(Bounded(0, high), int(count), float(total), float(squares), field="sums")


@pytest.mark.parametrize(
    ("row", "high", "mean"),
    [
        ("1030,20589.70,411588.1", 50, 19.99),  # Every order is 19.99, so the squares are 411588.103.
        ("1030,20589.70,411588.11", 19.99, 19.99),
        ("3,0.30000000000000004,0.030000000000000006", 0.1, 0.1),
    ],
)
def test_equal_rewards_have_no_variance_however_their_sums_were_rounded(analyze, row, high, mean):
    assert on_the_server(row, high) == pytest.approx((mean, 0), abs=1e-9)
    totals = analyze(log(row), f"--weights even --reward bounded:0:{high}")["totals"]
    assert [total["mean"] for total in totals] == pytest.approx([mean, mean])


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("1030,20589.70,411500", "at least the sum squared over the count"),
        ("10,250,12600", "too large for the range"),
        ("10,501,25100", "the mean must be from 0 to 50"),
    ],
)
def test_impossible_sums_are_refused_by_both(analyze, row, words):
    with pytest.raises(InvalidArgumentError):
        on_the_server(row, 50)
    assert words in analyze.error(log(row), "--weights even --reward bounded:0:50")
