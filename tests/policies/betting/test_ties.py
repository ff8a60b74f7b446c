"""Processors round differently. If the last digit broke a tie, a true record could fail to verify on another one."""

from dataclasses import replace

import numpy as np
import pytest

from stoprule.policies import AboveThreshold, BestArm, Binary
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.decision import MOST_LISTED, decide
from stoprule.policies.betting.tests.table import BarRows, Table
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy

pytestmark = pytest.mark.parametrize(("lead", "winner"), [(-1e-14, 0), (0, 0), (1e-14, 0), (1e-6, 1)])


def of_three_arms(goal):
    return create_policy(Design(arms=tuple("abc"), goal=goal, reward=Binary())).evidence


def test_of_tied_arms_the_first_leads(lead, winner):
    tests = of_three_arms(BestArm()).field
    past = Past.empty(3).plus(Tally(np.full(3, 10), np.array([0.5, 0.5, 0.2]), np.array([2.5, 2.5, 1.6])))
    tests.bets.learn(replace(past, edge=past.edge + np.array([0, lead, 0])))
    assert tests.strongest(np.ones(3, dtype=bool)).tolist() == [winner, 1 - winner, 2]


def test_of_tied_arms_above_the_bar_the_first_is_the_answer(lead, winner):
    evidence = of_three_arms(AboveThreshold(0.5))
    tests = evidence.main.tests
    tests.wealths.above_threshold[:], tests.wealths.peak[0] = 4, [5, 5 + lead, 1]
    assert evidence.verdict().arm == winner


def test_of_tied_tests_the_first_is_listed(lead, winner):
    statistics = np.array([5, 5 - lead] + [4] * (MOST_LISTED - 1))
    design = Design(arms=tuple(map(str, range(len(statistics)))), goal=AboveThreshold(0.5), reward=Binary())
    rows = BarRows(np.array([0 * statistics, statistics]), np.full((2, len(statistics)), 3))
    listed = decide(Table(design, [rows]), None).evidence
    assert [each.arm for each in listed] == [winner, *range(2, len(statistics))]
