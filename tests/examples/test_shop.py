import pytest

from tests.support.docs import run_python

pytestmark = pytest.mark.faults


def test_the_shop_ships_the_safe_page_and_not_the_one_that_converts_best(server):
    printed = run_python("examples/shop.py", STOPRULE_LISTEN=server.address)
    assert "The mean of 'one-click' is above that of 'classic'" in printed
    assert "On 'refund', the mean of 'one-click' is below" in printed
    assert "refund: passed\npushy" in printed
    assert "Rolled out 'one-click'. Over the holdout its lift is +" in printed
