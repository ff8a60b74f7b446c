"""`stoprule analyze`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from stoprule.cli.csv_logs import report
from stoprule.cli.csv_logs.analysis import analyze_table
from stoprule.cli.csv_logs.columns import ROLES
from stoprule.cli.csv_logs.log_options import Combine, Conflicts, Options
from stoprule.cli.csv_logs.table import read_table
from stoprule.cli.options import design_options as flags
from stoprule.cli.options import parsers
from stoprule.cli.options.flag_groups import with_flags
from stoprule.cli.output.printer import Json, Printer, print_json
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.metrics import Missing

_FILE, _USERS, _PERIODS = "Reading the file", "With a row per user", "With a row per period and arm"


def _flag(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


@with_flags
def analyze(
    file: Annotated[Path, Argument(help="A CSV file in UTF-8.")],
    weights: Annotated[
        str | None, Option(help="Required: the split as it was designed, or 'even'.", metavar="ARM=WEIGHT,...")
    ] = None,
    *,
    design: flags.DesignFlags,
    column: Annotated[
        list[str] | None,
        _flag(_FILE, f"Name a column; repeat for more. Roles: {', '.join(ROLES[:13])}.", metavar="ROLE=NAME"),
    ] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _flag(_FILE, "The decimal mark, if it is unclear.")] = None,
    time_format: Annotated[str | None, _flag(_FILE, "How times are written, such as %d/%m/%Y.")] = None,
    time_unit: Annotated[str | None, _flag(_FILE, "If times are numbers: how long 1 is.", metavar="DURATION")] = None,
    in_order: Annotated[bool, _flag(_USERS, "The rows are in order of assignment.", "--in-order")] = False,
    combine: Annotated[Combine | None, _flag(_USERS, "How a unit's rows make one reward.")] = None,
    conflicts: Annotated[
        Conflicts | None, _flag(_USERS, "For a unit in several arms: keep its first arm, or drop it.")
    ] = None,
    missing: Annotated[str | None, _flag(_USERS, "What an empty reward means.", metavar="NUMBER|discard")] = None,
    cumulative: Annotated[bool | None, _flag(_PERIODS, "Whether the figures are running totals.")] = None,
    closed_cohorts: Annotated[
        bool, _flag(_PERIODS, "A user's reward never changes once it is in a total.", "--closed-cohorts")
    ] = False,
    on_mismatch: Annotated[
        Literal["inconclusive", "warn"], Option(help="What becomes of an answer if the counts do not fit the weights.")
    ] = "inconclusive",
    seed: Annotated[int, Option(min=0, help="For shuffling pulls whose order is unknown.")] = 0,
    json: Json = False,
) -> None:
    """Say what the whole log of a fixed-split experiment certifies. It needs no server.

    \b
    Examples:
      stoprule analyze users.csv --weights old=1,new=1 --control old
      stoprule analyze orders.csv --weights a=90,b=10 --control a \\
        --reward bounded:0:500 --column reward=spend --combine sum
      stoprule analyze daily.csv --weights even --cumulative --tolerance 0.002
    """
    options = Options(
        **design.settings(),
        weights=_weights(weights),
        decimal=decimal,
        time_format=time_format,
        time_unit=None if time_unit is None else parsers.duration("--time-unit", time_unit),
        in_order=in_order,
        conflicts=conflicts,
        on_mismatch=on_mismatch,
        combine=combine,
        missing=_missing(missing),
        cumulative=cumulative,
        closed_cohorts=closed_cohorts,
        seed=seed,
    )
    if options.reward.terms or any(own.reward.terms for own in options.metrics.values()):
        problem = "analyze takes no ratio; send the log's sums to a server, with `stoprule aggregate`"
        raise InvalidArgumentError("--reward" if options.reward.terms else "--metric", problem)
    if time_unit is not None and not options.time_unit:
        raise InvalidArgumentError("--time-unit", "must be above 0")
    table = read_table(file, _columns(column or []), options.metrics)
    analyses = analyze_table(table, options)
    if json:
        print_json(report.as_json(table, analyses))
    else:
        report.show(table, analyses, Printer())


def _weights(text: str | None) -> dict[str, float] | None:
    if text is None:
        advice = "give the split as it was designed, such as old=90,new=10, or 'even'"
        raise InvalidArgumentError("--weights", f"{advice}. A split guessed from the counts would void the guarantee")
    if text.casefold() == "even":
        return None
    weights = flags.numbers_by_arm("--weights", text)
    if min(weights.values()) <= 0:
        raise InvalidArgumentError("--weights", "must be above 0; leave out an arm that had no traffic")
    return weights


def _missing(text: str | None) -> Missing | None:
    try:
        return None if text is None else "discard" if text == "discard" else float(text)
    except ValueError:
        raise InvalidArgumentError("--missing", f"must be a number or 'discard', not {text!r}") from None


def _columns(items: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for item in items:
        role, equals, name = (part.strip() for part in item.partition("="))
        if not equals or role not in ROLES or role in columns:
            raise InvalidArgumentError(
                "--column", f"must be ROLE=NAME, once for any of {', '.join(ROLES)}; not {item!r}"
            )
        columns[role] = name
    return columns
