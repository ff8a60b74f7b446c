import pytest

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Continuous, NoWorseThan
from stoprule.policies.core.claims import Claim
from stoprule.policies.design.design import Design
from stoprule.policies.wording import claims


@pytest.mark.parametrize(
    ("goal", "arm", "claim"),
    [
        (AboveThreshold(0.1, 0.2), 1, "The mean of 'new' is above 0.1."),
        (AboveThreshold(0.1, 0.2), None, "No arm's mean is above 0.3."),
        (AboveThreshold(200, 10, minimize=True), None, "No arm's mean is below 190."),
        (BeatsControl("old"), 1, "The mean of 'new' is above that of 'old'."),
        (BeatsControl("old", 0.05, 0.02, True, True), None, "No other arm's mean is below that of 'old' minus 7%."),
        (NoWorseThan("old", 0.01), 1, "The mean of 'new' is above that of 'old' minus 0.01."),
        (NoWorseThan("old", 0.01, minimize=True), 1, "The mean of 'new' is below that of 'old' plus 0.01."),
        (BestArm(minimize=True), 0, "'old' has the lowest mean."),
        (BestArm(0.1, relative=True), 1, "No arm's mean is above that of 'new' by more than 10%."),
    ],
)
def test_a_claim_says_what_the_answer_means(goal, arm, claim):
    assert (
        claims.claim(Design(arms=("old", "new"), goal=goal, reward=Continuous()), () if arm is None else [arm], Claim())
        == claim
    )
