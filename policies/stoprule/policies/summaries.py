"""Filling in the epoch that a policy folds, from its pulls one by one or from a warehouse's sums."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stoprule.policies.core.details import Observed
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.design.design import Design
from stoprule.policies.design.sums import CovariateSums, centred_covariate
from stoprule.policies.policy import Policy


def with_observed(epoch: Epoch, metric: str | None, observed: Observed, evidence: Policy) -> Epoch:
    """The epoch with one metric's sums. They draw on its evidence as it stands, so no other epoch may fold first."""
    arms, pulled, rewards = len(epoch.shares), observed.arms, observed.rewards
    worst = np.isnan(rewards)
    missing = np.bincount(pulled[worst], minlength=arms)
    if missing.any():
        pulled, rewards = pulled[~worst], rewards[~worst]
    if evidence.reads_tapes:
        epoch = replace(epoch, pulled=pulled, rewards=rewards)
    if observed.times is None:
        tally = Tally.of(arms, pulled, rewards)
    else:
        tally = Tally.of_pairs(arms, Pairs.of(pulled, rewards, rewards, observed.times))
    return epoch.with_metric(metric, tally, missing, evidence.detail(observed))


def with_covariate_sums(design: Design, epoch: Epoch, sums: Mapping[str, CovariateSums]) -> Epoch:
    """A cohort's epoch, with its covariate against each metric that has products. It may fold at any later time.

    Raises InvalidArgumentError unless every arm with units has sums that some covariates could have.
    """
    if unknown := sums.keys() - set(design.named_arms):
        raise InvalidArgumentError("covariates", f"{min(unknown)!r} is not an arm")
    arms = np.flatnonzero(epoch.tally.count)
    names = [design.arms[arm] for arm in arms.tolist()]
    if lacking := [name for name in names if name not in sums]:
        raise InvalidArgumentError("covariates", f"arm {lacking[0]!r} has none; give them for every arm, or for none")
    for metric in dict.fromkeys(metric for name in names for metric in sums[name].products):
        if metric is not None and metric not in epoch.metrics:
            raise InvalidArgumentError("covariates", f"has products with {metric!r:.100}, whose sums are not given")
        own = epoch.of_metric(metric)
        if (own.tally.count != epoch.tally.count).any():
            raise InvalidArgumentError("covariates", f"has products with {metric!r}, which covers other units")
        count, means, squares = (column[arms] for column in vars(own.tally).values())
        rows = [
            centred_covariate(*reward, sums[name], metric, field=f"covariates[{name!r}]")
            for name, reward in zip(
                names, zip(count.tolist(), means.tolist(), squares.tolist(), strict=True), strict=True
            )
        ]
        mean, spread, least, greatest, cross = np.array(rows, dtype=float).T
        cohort = Pairs(arms, count, mean, spread, least, greatest, means, squares, cross)
        epoch = epoch.with_metric(metric, own.tally, own.missing, replace(own.detail, cohort=cohort))
    return epoch
