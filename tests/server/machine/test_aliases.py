"""Two ids that are one unit."""

from datetime import timedelta

import numpy as np
import pytest

from stoprule.policies import BeatsControl, Binary
from tests.server.store.test_ledgers import database, sql_ledgers  # noqa: F401
from tests.support.driver import Driver
from tests.support.memory_ledger import MemoryLedger
from tests.support.statistics import within

HOUR = timedelta(hours=1)
SETTINGS = {"arms": ["old", "new"], "goal": BeatsControl("old", tolerance=0.01), "reward": Binary()}
SETTINGS |= {"window": HOUR, "missing": 0, "policy": "fixed"}


@pytest.fixture
def start(database):  # noqa: F811
    return lambda **more: Driver(new_ledger=sql_ledgers(database) if database else MemoryLedger, **SETTINGS | more)


def rewards(driver):
    return np.nan_to_num(driver.experiment.ledger.pulls.starting_at(0, 100)["reward"]).tolist()


def test_all_the_ids_of_a_unit_share_its_earliest_pull(start):
    driver = start()
    first, second, _ = driver.next_for_units(["phone", "laptop", "stranger"]).ids
    fates = driver.alias(["ann", "mail", "mail", "ann", "", "x"], ["laptop", "ann", "phone", "phone", "y", "x"])
    assert fates == ["accepted", "accepted", "conflict", "duplicate", "invalid", "duplicate"]
    driver.restart()
    batch = driver.next_for_units(["ann", "laptop", "mail", "phone"])
    assert (batch.ids, batch.units) == ([first] * 4, ["ann", "laptop", "mail", "phone"])
    assert driver.report_units(["laptop", "ann"], [1, 1]) == ["accepted", "duplicate"]
    assert rewards(driver) == [1, 0, 0]
    status = driver.status()
    assert (status.pulls, status.pending, status.released, status.aliases, status.alias_conflicts) == (3, 2, 0, 3, 1)
    assert "alias_conflicts" in [warning.code for warning in status.warning_details]
    assert driver.report(second, 0) == "accepted"


def test_ids_that_are_joined_before_either_is_served_get_one_pull(start):
    driver = start()
    driver.alias(["a"], ["b"])
    batch = driver.next_for_units(["b", "a"])
    assert (len(set(batch.ids)), batch.is_new, batch.units) == (1, [True, False], ["b", "a"])


def test_a_held_reward_finds_its_pull_whichever_of_alias_and_exposure_comes_first(start):
    driver = start(lease=HOUR)
    lease = driver.lease()
    assert driver.report_units(["ann", "bob"], [1, 1]) == ["held", "held"]
    driver.expose(lease, ["ann's cookie"])
    driver.alias(["ann", "bob"], ["ann's cookie", "bob's cookie"])
    assert rewards(driver) == [1]
    driver.expose(lease, ["bob's cookie"])
    assert rewards(driver) == [1, 1]


def test_an_exposure_that_follows_its_alias_is_enrolled_and_the_one_shown_first_takes_the_rewards(start):
    driver = start(lease=HOUR)
    lease = driver.lease()
    driver.alias(["ann"], ["cookie"])
    assert driver.expose(lease, ["ann"], [driver.micros + 2])[1] == ["accepted"]
    assert driver.expose(lease, ["cookie"], [driver.micros + 1])[1] == ["accepted"]
    driver.report(unit="ann", reward=1)
    assert (rewards(driver), driver.status().alias_conflicts) == ([0, 1], 1)


def test_a_long_chain_in_one_batch_ends_at_its_one_pull():
    driver, ids = Driver(**SETTINGS), [str(number) for number in range(5_000)]
    pull = driver.next(ids[2_500])
    assert set(driver.alias(ids[1:], ids[:-1])) == {"accepted"}
    assert set(driver.next_for_units(ids).ids) == {pull.id}


def false_answers(runs, *, drops_conflicts):
    """The arms are the same. Everyone who buys logs in first, and half of the accounts have been served already."""
    errors = 0
    for seed in range(runs):
        driver = Driver(**SETTINGS, seed=seed, weights={"old": 1, "new": 4}, max_pulls=8_000, on_mismatch="warn")
        rng, day = np.random.default_rng(seed), 0
        while not driver.result:
            day += 1
            cookies = driver.next_for_units([f"{day}:{user}" for user in range(500)])
            buyers = [place for place in range(len(cookies)) if rng.random() < 0.4]
            logins = [cookies.units[place] for place in buyers]
            accounts = [f"account of {cookie}" for cookie in logins]
            served = driver.next_for_units(accounts[::2])
            if drops_conflicts:
                pairs = zip(buyers[::2], served.ids, served.arms, strict=False)
                driver.release(
                    [pull for at, own, arm in pairs if arm != cookies.arms[at] for pull in (own, cookies.ids[at])]
                )
            driver.alias(accounts, logins)
            driver.report_units(accounts, [1] * len(accounts))
            driver.jump(2 * HOUR)
        errors += driver.result.arm is not None
    return errors


@pytest.mark.error_rate(delta=0.05, quick=4)
def test_aliases_keep_the_error_rate_when_logging_in_goes_with_buying(runs):
    assert within(false_answers(runs, drops_conflicts=False), runs, 0.05)


@pytest.mark.faults
def test_dropping_the_pulls_whose_arms_disagree_would_not():
    assert not within(false_answers(10, drops_conflicts=True), 10, 0.05)
