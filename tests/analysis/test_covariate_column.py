"""`stoprule analyze` with a covariate."""

import numpy as np
import pytest

FLAGS = "--weights even --control a --reward bounded:0:1 --tolerance 0.005"


def rows(leak=0.0):
    rng = np.random.default_rng(0)
    arms, known = rng.integers(2, size=1_500), rng.random(1_500)
    rewards, known = 0.7 * known + 0.2 * rng.random(1_500) + 0.02 * arms, known + leak * arms
    cells = np.where(rng.random(1_500) < 0.05, "", known.round(3).astype(str))
    return [f"{'ab'[arm]},{reward:.3f},{cell}\n" for arm, reward, cell in zip(arms, rewards, cells, strict=True)]


def test_a_covariate_gives_an_answer_that_the_log_alone_does_not_however_it_is_sorted(analyze):
    log, named = "arm,reward,before\n" + "".join(rows()), f"{FLAGS} --column covariate=before"
    plain, adjusted = analyze(log, FLAGS), analyze(log, named)
    assert (plain["outcome"], plain["variance_removed"]) == ("inconclusive", None)
    assert (adjusted["arm"], adjusted["variance_removed"]) == ("b", pytest.approx(0.87, abs=0.03))
    assert analyze("arm,reward,covariate\n" + "".join(sorted(rows())), FLAGS) == adjusted
    assert "The covariate removed 8" in analyze.run(log, named).stdout


def test_one_that_the_arm_moved_is_warned_of(analyze):
    analysis = analyze("arm,reward,covariate\n" + "".join(rows(leak=0.2)), FLAGS)
    assert "covariate_imbalance" in [warning["code"] for warning in analysis["warning_details"]]


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        ("unit,arm,reward,covariate\n1,a,0,inf\n2,b,1,2\n", "line 2: 'covariate' is 'inf': that is not a number"),
        ("unit,arm,reward,covariate\n1,a,0,\n2,b,1,2\n1,a,1,5\n", "also on line 2, with another covariate"),
    ],
)
def test_a_covariate_that_is_no_number_or_not_the_units_only_one_is_refused(analyze, log, problem):
    assert problem in " ".join(analyze.error(log, f"{FLAGS} --combine max").split())
