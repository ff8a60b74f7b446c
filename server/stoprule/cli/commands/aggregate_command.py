"""`stoprule aggregate`."""

from typing import Annotated, Any

from typer import Argument, Option

from stoprule.cli.options import parsers
from stoprule.cli.options.design_options import numbers_by_arm, numbers_by_metric
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json, Printer
from stoprule.client import Client, CovariateSums, InvalidArgumentError
from stoprule.v1.aggregates_pb2 import ReportAggregateResponse
from stoprule.wire.codecs.pulls_codec import FATES

_COVARIATE = ("sum", "squares", "products", "least", "greatest")
"""In the order of CovariateSums."""


def _by_arm(flag: str, text: str) -> Any:
    return Option(flag, help=text, metavar="ARM=NUMBER,...")


def _by_metric(text: str) -> Any:
    return Option(help=text, metavar="METRIC=ARM=NUMBER,...")


@connected
def aggregate(
    client: Client,
    name: Name,
    cohort: Annotated[str, Argument(help="The cohort's name. It counts once, however often it is sent.")],
    weights: Annotated[str, _by_arm("--weights", "The split that the cohort was randomised with.")],
    count: Annotated[str, _by_arm("--count", "Each arm's units, with those that earned nothing.")],
    total: Annotated[str, _by_arm("--sum", "The sum of their rewards. For a ratio, of numerator times denominator.")],
    squares: Annotated[str | None, _by_arm("--sum-of-squares", "Binary rewards need none.")] = None,
    metric_sum: Annotated[list[str] | None, _by_metric("The sums of a further metric; repeat for more.")] = None,
    metric_squares: Annotated[list[str] | None, _by_metric("Its sums of squares, unless it is binary.")] = None,
    covariate: Annotated[
        list[str] | None, Option(help=f"Once for each part: {', '.join(_COVARIATE)}.", metavar="PART=ARM=NUMBER,...")
    ] = None,
    metric_products: Annotated[list[str] | None, _by_metric("The covariate's products with a further metric.")] = None,
    segment: Annotated[
        list[str] | None, Option(help="A value that all its units have; repeat for more.", metavar="ATTRIBUTE=VALUE")
    ] = None,
    time: Annotated[str | None, Option("--time", help="When it began. A period needs it.", metavar="TIME")] = None,
    json: Json = False,
) -> None:
    """Give the sums of a closed cohort that was randomised elsewhere.

    \b
    Examples:
      stoprule aggregate checkout monday --weights old=1,new=1 \\
        --count old=5012,new=4988 --sum old=251,new=304
      stoprule aggregate spend monday --weights a=9,b=1 --count a=900,b=104 \\
        --sum a=4310.5,b=602 --sum-of-squares a=98100,b=15210
    """
    counts = numbers_by_arm("--count", count)
    own = None if squares is None else numbers_by_arm("--sum-of-squares", squares)
    sums = _sums(counts, {"--sum": numbers_by_arm("--sum", total), "--sum-of-squares": own})
    totals, spreads = (
        numbers_by_metric("--metric-sum", metric_sum),
        numbers_by_metric("--metric-squares", metric_squares),
    )
    if odd := spreads.keys() - totals.keys():
        raise InvalidArgumentError("--metric-squares", f"{min(odd)!r} has no --metric-sum")
    metrics = {
        key: _sums(counts, {"--metric-sum": totals[key], "--metric-squares": spreads.get(key)}) for key in totals
    }
    split, began = numbers_by_arm("--weights", weights), None if time is None else parsers.moment("--time", time)
    covariates = _covariates(counts, covariate, metric_products) if covariate or metric_products else None
    fate = client.experiment(name).report_aggregate(
        cohort,
        weights=split,
        sums=sums,
        time=began,
        metrics=metrics,
        covariates=covariates,
        segments=parsers.pairs("--segment", segment or []),
    )
    if json:
        print_message(ReportAggregateResponse(fate=FATES.to_proto(fate)))
    else:
        Printer().line(f"Cohort {cohort!r}: {fate}.")


def _sums(counts: dict[str, float], given: dict[str, dict[str, float] | None]) -> dict[str, tuple[float, ...]]:
    columns = {flag: column for flag, column in given.items() if column is not None}
    for flag, column in columns.items():
        if odd := column.keys() ^ counts.keys():
            raise InvalidArgumentError(flag, f"must name the same arms as --count, but only one names {min(odd)!r}")
    return {arm: (count, *(column[arm] for column in columns.values())) for arm, count in counts.items()}


def _covariates(
    counts: dict[str, float], parts: list[str] | None, products: list[str] | None
) -> dict[str, CovariateSums]:
    given, further = numbers_by_metric("--covariate", parts), numbers_by_metric("--metric-products", products)
    if odd := (given.keys() ^ set(_COVARIATE)) - ({"products"} if further else set()):
        raise InvalidArgumentError("--covariate", f"has the parts {', '.join(_COVARIATE)}; check {min(odd)!r}")
    for flag, columns in (("--covariate", given), ("--metric-products", further)):
        _sums(counts, {f"{flag} {name}": column for name, column in columns.items()})  # It checks the arms.
    total, squares, main, least, greatest = (given.get(part, {}) for part in _COVARIATE)
    return {
        arm: CovariateSums(
            total[arm],
            squares[arm],
            main.get(arm),
            least[arm],
            greatest[arm],
            {name: own[arm] for name, own in further.items()},
        )
        for arm in counts
    }
