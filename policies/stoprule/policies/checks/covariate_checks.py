"""Signs that a covariate was not fixed before its arm was drawn."""

from collections.abc import Iterator, Mapping

from stoprule.policies.core.names import quoted
from stoprule.policies.core.readings import CovariateUse
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.warning_details import Severity, WarningDetail

TOO_GOOD, _ENOUGH = 0.95, 200
"""The part of the variance that an honest forecast seldom explains, and the rewards that it takes to tell."""
_MOST_NAMED = 5
_REMEDY = "Check that it is measured before the arm is drawn, and start again without it if it is not."


def covariate_warnings(uses: Mapping[Track, CovariateUse]) -> Iterator[WarningDetail]:
    if uneven := list(dict.fromkeys(arm for use in uses.values() for arm in use.uneven)):
        arms = ", ".join(map(quoted, uneven[:_MOST_NAMED])) + " and more" * (len(uneven) > _MOST_NAMED)
        message = (
            f"The covariate differs between the arms by more than chance allows, in {arms}. It is no longer used, but"
            " the evidence so far rests on it."
        )
        yield WarningDetail("covariate_imbalance", Severity.CRITICAL, message, _REMEDY)
    # A covariate that holds the reward hides the effect, and "none" would come long before the balance test fails.
    for (name, _), use in uses.items():
        if use.rewards >= _ENOUGH and use.variance_removed > TOO_GOOD:
            what = "the rewards" if name is None else quoted(name)
            message = (
                f"The covariate explains over {TOO_GOOD:.0%} of the variance of {what}, so it may hold the result."
            )
            yield WarningDetail("covariate_too_good", Severity.WARNING, message, _REMEDY)
            return
