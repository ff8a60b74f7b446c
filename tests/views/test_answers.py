import numpy as np
import pytest

from stoprule.client import BeatsControl, Binary
from stoprule.policies.certificate import certify
from stoprule.policies.core.epochs import Tally
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Verdict
from stoprule.policies.registry import create_policy
from stoprule.views import answers

OLD, NEW = 'Don\'t miss "Dune"', "a\u00a0b\u3000c\u200bd\\n"
DESIGN = Design(arms=(OLD, NEW), goal=BeatsControl(OLD), reward=Binary())


@pytest.mark.parametrize(("version", "stored"), [(1, f"{NEW!r} is above that of {OLD!r}"), (2, f"“{NEW}” is")])
def test_names_are_shown_as_typed_and_the_first_version_still_stores_their_escapes(version, stored):
    totals = Tally(np.ones(2, int), np.zeros(2), np.zeros(2))
    result = certify(create_policy(DESIGN, version=version), Verdict(1, ()), totals, 2)
    assert stored in result.certificate.claim
    assert answers.grounds(result)[0] == f"The mean of “{NEW}” is above that of “{OLD}”."
    assert answers.outcome(result) == f"arm “{NEW}”"
    assert answers.question(DESIGN) == f"Is any arm's mean above that of “{OLD}”?"
