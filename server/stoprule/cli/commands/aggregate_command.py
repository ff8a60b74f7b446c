"""`stoprule aggregate`."""

from typing import Annotated, Any

from typer import Argument, Option

from stoprule.cli.options import parsers
from stoprule.cli.options.design_options import numbers_by_arm, numbers_by_metric
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json, Printer
from stoprule.client import Client, InvalidArgumentError
from stoprule.v1.aggregates_pb2 import ReportAggregateResponse
from stoprule.wire.codecs.pulls_codec import FATES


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
    total: Annotated[str, _by_arm("--sum", "The sum of their rewards.")],
    squares: Annotated[str | None, _by_arm("--sum-of-squares", "Binary rewards need none.")] = None,
    metric_sum: Annotated[list[str] | None, _by_metric("The sums of a further metric; repeat for more.")] = None,
    metric_squares: Annotated[list[str] | None, _by_metric("Its sums of squares, unless it is binary.")] = None,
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
    fate = client.experiment(name).report_aggregate(cohort, weights=split, sums=sums, time=began, metrics=metrics)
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
