"""Filling in the epoch that a policy folds, from its pulls one by one or from a warehouse's sums."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import Detail, Observed
from stoprule.policies.core.epochs import Epoch, SegmentSums, Tally
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.policies.design.sums import CovariateSums, Sums, centred_covariate, centred_products


def with_observed(epoch: Epoch, track: Track, observed: Observed, detail: Detail, *, tape: bool = False) -> Epoch:
    """The epoch with one track's sums. The detail draws on the evidence as it stands, so no other epoch may fold first.

    A policy that reads tapes also gets the `tape` of the rewards.
    """
    arms, pulled, rewards = len(epoch.shares), observed.arms, observed.rewards
    worst = np.isnan(rewards)
    missing = np.bincount(pulled[worst], minlength=arms)
    if missing.any():
        pulled, rewards = pulled[~worst], rewards[~worst]
    if tape:
        epoch = replace(epoch, pulled=pulled, rewards=rewards)
    if observed.times is None:
        tally = Tally.of(arms, pulled, rewards)
    else:
        tally = Tally.of_pairs(arms, Pairs.of(pulled, rewards, rewards, observed.times))
    return epoch.with_sums(track, tally, missing, detail)


def with_segment_sums(
    design: Design, epoch: Epoch, metric: str | None, places: Ints, arms: Ints, values: Floats, below: Floats | None
) -> Epoch:
    """The epoch with one metric's sums in every segment. `places` are as `Segmentation.locate` gives them.

    A value of NaN counts as the worst. A ratio's values are its numerators, and it has denominators `below`.
    """
    shape, attributes = (len(design.segmentation), len(design.arms)), len(places)
    size, keys, values = shape[0] * shape[1], (places * shape[1] + arms).ravel(), np.tile(values, attributes)
    worst, terms = np.isnan(values), None
    missing = np.bincount(keys[worst], minlength=size)
    tally = Tally.of(size, keys[~worst], values[~worst]) if missing.any() else Tally.of(size, keys, values)
    if below is not None:
        sizes = Tally.of(size, keys, below := np.tile(below, attributes))
        products = (values - tally.mean[keys]) * (below - sizes.mean[keys])
        terms = _terms(tally, sizes, np.bincount(keys, products, size).astype(float))
        tally = replace(Tally.empty(size), count=tally.count)
    sums = SegmentSums(tally.reshaped(shape), missing.reshape(shape), terms)
    return replace(epoch, segments={**epoch.segments, metric: sums})


def within_segments(design: Design, epoch: Epoch, code: int) -> Epoch:
    """A cohort's epoch, whose units all have this code, with its sums by segment."""
    places, arms = design.segmentation.locate(np.array([code]))[:, 0], len(design.arms)
    inside = np.isin(np.arange(len(design.segmentation)), places)[:, None]
    segments = {}
    for track in (Track(), *epoch.tracks):
        own = epoch.of(track)
        if terms := own.detail.terms:
            keys = (places[:, None] * arms + terms.key).ravel()
            terms = replace(terms.rows(np.tile(np.arange(len(terms)), len(places))), key=keys)
        segments[track.metric] = SegmentSums(own.tally.of_arms(inside), own.missing * inside, terms)
    for track in design.guardrails:
        if track.segment:
            own = (
                epoch.of(Track(track.metric))
                if inside[design.segmentation.places[track.segment]]
                else Epoch.empty(epoch.shares)
            )
            epoch = epoch.with_sums(track, own.tally, own.missing, own.detail)
    return replace(epoch, segments=segments)


def _terms(above: Tally, below: Tally, cross: Floats) -> Pairs | None:
    far = np.sqrt(below.squares)  # No denominator is further than that from their mean.
    columns = below.mean, below.squares, below.mean - far, below.mean + far, above.mean, above.squares, cross
    return Pairs(np.arange(len(far)), below.count, *columns).rows(below.count > 0) or None


def with_ratio_sums(design: Design, epoch: Epoch, metric: str | None, sums: Mapping[str, Sums], field: str) -> Epoch:
    """A cohort's epoch that has a ratio's two metrics, with the ratio's terms. `Monitor.scored` gives its tally."""
    model = design.reward if metric is None else design.metrics[metric].reward
    if lacking := [term for term in model.terms if Track(term) not in epoch.tracks]:
        raise InvalidArgumentError("metrics", f"{lacking[0]!r} is part of a Ratio, so the cohort needs its sums")
    if unknown := sums.keys() - set(design.named_arms):
        raise InvalidArgumentError(field, f"{min(unknown)!r} is not an arm")
    above, below = (epoch.tracks[Track(term)].tally for term in model.terms)
    cross = np.zeros(len(design.arms))
    for arm, name in enumerate(design.named_arms):
        count, products, squares = sums.get(name, Sums(0, 0))
        if not count == above.count[arm] == below.count[arm]:
            problem = (
                f"must be that of both {model.terms[0]!r} and {model.terms[1]!r}; count the units with no event too"
            )
            raise InvalidArgumentError(f"{field}[{name!r}].count", problem)
        if count and squares is not None:
            problem = "a Ratio takes only a count, and the sum of each unit's numerator times its denominator"
            raise InvalidArgumentError(f"{field}[{name!r}]", problem)
        means, spreads = (above.mean[arm], below.mean[arm]), (above.squares[arm], below.squares[arm])
        cross[arm] = centred_products(count, means, spreads, products, f"{field}[{name!r}].sum")
    counted = replace(Tally.empty(len(cross)), count=below.count)
    return epoch.with_sums(Track(metric), counted, epoch.missing, Detail(terms=_terms(above, below, cross)))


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
        if metric is not None and Track(metric) not in epoch.tracks:
            raise InvalidArgumentError("covariates", f"has products with {metric!r:.100}, whose sums are not given")
        own = epoch.of(Track(metric))
        if own.detail.terms:
            raise InvalidArgumentError(
                "covariates", "has products with a Ratio; give those with its two metrics instead"
            )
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
        epoch = epoch.with_sums(Track(metric), own.tally, own.missing, replace(own.detail, cohort=cohort))
    return epoch
