"""The sums of covariates, ratios and extremes in a record that nobody vouches for."""

from dataclasses import replace

import numpy as np

from stoprule.policies.core.details import MISSING_SLOT, SLOTS
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.monitor import Monitor

_SLACK = 1e-7
"""Relative rounding. It is wide, since the bins are added up again here."""


def check_detail(epoch: Epoch) -> None:
    """Raises ValueError if no pulls could have given both the epoch's tally and its detail."""
    detail, tally, arms = epoch.detail, epoch.tally, len(epoch.shares)
    for name, pairs in vars(detail).items():
        if pairs and not _are_possible(pairs):
            raise ValueError(f"no pulls have the sums in its {name}")
    if residuals := detail.residuals:
        _check_keys(residuals, arms * SLOTS, "residuals")
        worst = residuals.key % SLOTS == MISSING_SLOT
        if (np.bincount(residuals.key // SLOTS, worst * residuals.count, arms) != epoch.missing).any():
            raise ValueError("its residuals and its sums differ on the missing rewards")
        known = residuals.rows(~worst)
        squares = known.squares + 2 * known.cross + known.other_squares
        rewards = replace(known, mean=known.mean + known.other_mean, squares=squares).grouped(known.key // SLOTS)
        check_same(Tally.of_pairs(arms, rewards), tally, "residuals", np.abs(known.other_mean).max(initial=0))
    if terms := detail.terms:
        _check_keys(terms, arms, "terms")
    if extremes := detail.extremes:
        _check_keys(extremes, arms, "extremes")
        check_same(Tally.of_pairs(arms, extremes), tally, "extremes")
        if not _fit_the_squares(extremes):
            raise ValueError("no rewards have both its extremes and its squares")
    if cohort := detail.cohort:
        _check_keys(cohort, arms, "cohort")
        rewards = replace(cohort, mean=cohort.other_mean, squares=cohort.other_squares)
        check_same(Tally.of_pairs(arms, rewards), tally, "cohort")


def check_scores(epoch: Epoch, monitor: Monitor) -> None:
    """Raises ValueError unless each tested ratio has the scores that follow from its terms and the earlier epochs'."""
    for track, _ in monitor.design.questions:
        if ratio := monitor.on(track).ratio:
            own = epoch.of(track)
            check_same(
                ratio.tally(own.detail.terms) if own.detail.terms else Tally.empty(ratio.arms), own.tally, "terms"
            )


def check_same(summed: Tally, tally: Tally, name: str, size: float = 0) -> None:
    """`size` is that of any larger numbers that the first was worked out from."""
    deviation = np.sqrt(tally.squares / np.maximum(tally.count, 1))
    slack = _SLACK * (np.abs(tally.mean) + deviation + size)
    same = (summed.count == tally.count) & (np.abs(summed.mean - tally.mean) <= slack)
    if not (same & (np.abs(summed.squares - tally.squares) <= tally.count * slack * (deviation + size + slack))).all():
        raise ValueError(f"its {name} and its sums differ on the rewards")


def _fit_the_squares(pairs: Pairs) -> bool:
    """The squares are at least those of the two extremes, and at most those of rewards that all lie at them."""
    slack = _SLACK * (np.abs(pairs.least) + np.abs(pairs.greatest))
    up, down = pairs.greatest - pairs.mean, pairs.mean - pairs.least
    least = np.maximum(up - slack, 0) ** 2 + np.maximum(down - slack, 0) ** 2
    return bool(((least <= pairs.squares) & (pairs.squares <= pairs.count * (up + slack) * (down + slack))).all())


def _check_keys(pairs: Pairs, limit: int, name: str) -> None:
    if pairs.key[0] < 0 or pairs.key[-1] >= limit:
        raise ValueError(f"a key in its {name} names an arm that the settings do not have")


def _are_possible(pairs: Pairs) -> bool:
    slack = _SLACK * (np.abs(pairs.least) + np.abs(pairs.greatest))
    widest = np.sqrt(pairs.squares) * np.sqrt(pairs.other_squares)  # It is NaN if either is negative.
    rounding = slack * np.sqrt(pairs.count * pairs.other_squares) + 1e-60
    return bool(
        all(np.isfinite(column).all() for column in vars(pairs).values())
        and (np.diff(pairs.key) > 0).all()
        and ((pairs.count > 0) & (pairs.least - slack <= pairs.mean) & (pairs.mean <= pairs.greatest + slack)).all()
        and (np.abs(pairs.cross) <= widest * (1 + _SLACK) + rounding).all()
    )
