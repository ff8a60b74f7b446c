"""The guesses at further metrics and at a covariate, which `plan` and `simulate` share."""

from typing import Annotated, TypeAlias

from typer import Option

from stoprule.cli.options import parsers
from stoprule.cli.options.design_options import numbers_by_metric
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.simulation.distributions import Spread

MetricMeans: TypeAlias = Annotated[
    list[str] | None, Option(help="The means on a metric with a guardrail.", metavar="METRIC=ARM=MEAN,...")
]
MetricDeviations: TypeAlias = Annotated[
    list[str] | None, Option(help="Its standard deviation. A continuous one needs it.", metavar="METRIC=NUMBER")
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
