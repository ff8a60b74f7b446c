"""The guesses at further metrics and at a covariate, which `plan` and `simulate` share."""

from collections.abc import Iterable
from typing import Annotated, TypeAlias

from typer import Option

from stoprule.cli.options import parsers
from stoprule.cli.options.design_options import numbers_by_metric
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.simulation.distributions import Spread
from stoprule.policies.simulation.segment_worlds import SegmentGuess

MetricMeans: TypeAlias = Annotated[
    list[str] | None, Option(help="The means on a metric with a guardrail.", metavar="METRIC=ARM=MEAN,...")
]
MetricDeviations: TypeAlias = Annotated[
    list[str] | None, Option(help="Its standard deviation. A continuous one needs it.", metavar="METRIC=NUMBER")
]
SegmentShares: TypeAlias = Annotated[
    list[str] | None, Option(help="The sizes of the segments of a guardrail.", metavar="ATTRIBUTE=VALUE=SHARE,...")
]
SegmentMeans: TypeAlias = Annotated[
    list[str] | None, Option(help="The means in one of those.", metavar="ATTRIBUTE:VALUE[:METRIC]=ARM=MEAN,...")
]
Correlation: TypeAlias = Annotated[float, Option(help="That of a covariate with the reward. With 0 there is none.")]


def guesses(means: dict[str, float], deviation: float | None) -> dict[str, float | Spread]:
    return {arm: mean if deviation is None else Spread(mean, deviation) for arm, mean in means.items()}


def metric_guesses(means: list[str] | None, deviations: list[str] | None) -> dict[str, dict[str, float | Spread]]:
    flag, given = "--metric-deviation", numbers_by_metric("--metric-means", means)
    spreads = {name: parsers.number(flag, text) for name, text in parsers.pairs(flag, deviations or []).items()}
    if odd := spreads.keys() - given.keys():
        raise InvalidArgumentError(flag, f"{min(odd)!r} has no --metric-means")
    return {name: guesses(own, spreads.get(name)) for name, own in given.items()}


def segment_guesses(shares: list[str] | None, means: list[str] | None, metrics: Iterable[str]) -> list[SegmentGuess]:
    left, found = numbers_by_metric("--segment-means", means), []
    for attribute, sizes in numbers_by_metric("--segment-shares", shares).items():
        for value, share in sizes.items():
            further = {name: own for name in metrics if (own := left.pop(f"{attribute}:{value}:{name}", None))}
            found.append(SegmentGuess(attribute, value, share, left.pop(f"{attribute}:{value}", {}), further))
    if left:
        raise InvalidArgumentError("--segment-means", f"{min(left)!r} names no segment that has --segment-shares")
    return found
