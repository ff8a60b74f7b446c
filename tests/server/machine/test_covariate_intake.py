"""Each pull keeps the covariate that came with it."""

from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stoprule.policies import BestArm, Binary, InvalidArgumentError
from stoprule.v1.pulls_pb2 import NextBatchRequest
from stoprule.wire.codecs.covariate_codec import covariates_in, covariates_to_proto
from tests.support.driver import Driver

DAY = timedelta(days=1)


def driven(**settings):
    return Driver(arms=("a", "b"), goal=BestArm(0.01), reward=Binary(), **settings)


def stored(driver):
    return driver.experiment.ledger.pulls.starting_at(0, 1_000)["covariate"]


def test_a_batch_keeps_its_covariates_across_epochs():
    driver, covariates = driven(), np.where(np.arange(100) % 7, np.arange(100), np.nan)
    driver.next_batch(100, covariates)
    driver.next()
    driver.next(covariate=-2.5)
    assert len(driver.progress.epochs.open) > 1
    assert_array_equal(stored(driver), [*covariates, np.nan, -2.5])


def test_a_unit_keeps_its_first_covariate_or_its_lack_of_one():
    driver = driven()
    driver.next("ann")
    driver.next_for_units(["bob", "ann", "bob", "cy"], np.array([1.0, 2, 3, 4]))
    assert_array_equal(stored(driver), [np.nan, 1, 4])


def test_an_exposure_keeps_its_first_covariate():
    driver = driven(window=DAY, missing=0, lease=DAY)
    driver.expose(driver.lease(), ["ann"])
    driver.expose(driver.lease(), ["bob", "ann", "bob", "cy"], covariates=np.array([1.0, 2, 3, 4]))
    assert_array_equal(stored(driver), [np.nan, 1, 4])


def test_absent_covariates_cross_the_wire():
    assert_array_equal(covariates_in(NextBatchRequest(covariates=covariates_to_proto([0, None, 2]))), [0, np.nan, 2])


@pytest.mark.parametrize(
    ("column", "problem"),
    [
        ({"values": [1, np.nan]}, r"covariates\[1\]: must be a finite number"),
        ({"values": [1e101, 0]}, r"covariates\[0\]: must be a finite number"),
        ({"values": [1, 2], "absent": [2]}, "must be positions among the 2 values"),
        ({"values": [1]}, "holds 1 items for 2 pulls"),
    ],
)
def test_a_bad_column_is_refused_and_issues_nothing(column, problem):
    driver = driven()
    with pytest.raises(InvalidArgumentError, match=problem):
        driver.next_batch(2, covariates_in(NextBatchRequest(covariates=column)))
    with pytest.raises(InvalidArgumentError, match="covariate: must be a finite number"):
        driver.next(covariate=np.inf)
    assert driver.status().pulls == 0
