from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from stoprule.client import BeatsControl, Binary
from stoprule.policies.certificate import Grounds
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from stoprule.views import answers
from tests.support.driver import Driver

OLD, NEW = 'Don\'t miss "Dune"', "a\u00a0b\u3000c\u200bd\\n"
DESIGN = Design(arms=(OLD, NEW), goal=BeatsControl(OLD), reward=Binary())


def test_names_are_shown_as_typed():
    totals = Tally(np.ones(2, int), np.zeros(2), np.zeros(2))
    result = Grounds.of(create_policy(DESIGN), totals, 2).certify(Verdict(1, ()))
    assert answers.grounds(result)[0] == f"The mean of “{NEW}” is above that of “{OLD}”."
    assert answers.outcome(result) == f"arm “{NEW}”"
    assert answers.question(DESIGN) == f"Is any arm's mean above that of “{OLD}”?"


@pytest.mark.parametrize(("seconds", "words"), [(3, "3 seconds"), (0.5, "0.5 seconds"), (129_600, "36 hours")])
def test_a_window_is_in_words(seconds, words):
    driver = Driver(arms=[OLD, NEW], goal=DESIGN.goal, reward=Binary(), window=timedelta(seconds=seconds), missing=0)
    driver.cancel()
    certificate = driver.result.certificate
    assert f"within {words} of the pull" in " ".join(certificate.assumptions)
    stored = tuple(each.replace(words, str(timedelta(seconds=seconds))) for each in certificate.assumptions)
    released = replace(driver.result, certificate=replace(certificate, assumptions=stored))
    assert answers.assumptions(released) == list(certificate.assumptions)
