"""The audit's cases of covariates and ratios can fail: each gives an answer once its arms differ."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.awkward_users import is_wrong, trials


@pytest.mark.faults
@pytest.mark.parametrize("trial", list(trials()), ids=lambda trial: trial.name)
def test_a_case_counts_an_answer_as_wrong_if_its_arms_do_not_really_tie(trial):
    def biased(rng, places):
        users = trial.population(rng, places)
        worse = 2.5 if getattr(trial.settings.get("goal"), "minimize", False) else 0.4
        users.rewards[0] *= rng.random(len(places)) < 0.3 if trial.reward.is_binary else worse
        return users

    assert is_wrong(replace(trial, population=biased), np.random.default_rng(0))
