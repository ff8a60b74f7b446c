"""`stoprule analyze`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from rich.console import Console
from typer import Argument, Option

from stoprule.cli.options import design_options as flags
from stoprule.cli.options import parsers
from stoprule.cli.options.flag_groups import with_flags
from stoprule.cli.output import analysis_text
from stoprule.cli.output.printer import Json, Printer, print_json
from stoprule.cli.output.report_file import Html, write_report
from stoprule.policies.core.errors import InvalidArgumentError

_FILE, _USERS, _PERIODS = "Reading the file", "With a row per user", "With a row per period and arm"

_ROLES = (
    "arm, reward, time, unit, covariate, probability, epoch, count, sum, mean, squares, variance, deviation,"
    " experiment, metric"
)


def _flag(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


@with_flags
def analyze(
    files: Annotated[
        list[Path],
        Argument(help="CSV in UTF-8, Parquet, JSON Lines or xlsx. Several make one log, and - is standard input."),
    ],
    weights: Annotated[
        str | None,
        Option(
            help="The split as it was designed, or 'even'. Required, unless the log has probabilities.",
            metavar="ARM=WEIGHT,...",
        ),
    ] = None,
    *,
    design: flags.DesignFlags,
    reward_name: Annotated[
        str | None, Option(help="What to call the main reward, such as purchase.", metavar="NAME")
    ] = None,
    column: Annotated[
        list[str] | None,
        _flag(_FILE, f"Name a column; repeat for more. Roles: {_ROLES}.", metavar="ROLE=NAME"),
    ] = None,
    by: Annotated[
        list[str] | None, _flag(_FILE, "Also give the figures within each value of this column.", metavar="COLUMN")
    ] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _flag(_FILE, "The decimal mark, if it is unclear.")] = None,
    time_format: Annotated[str | None, _flag(_FILE, "How times are written, such as %d/%m/%Y.")] = None,
    time_unit: Annotated[str | None, _flag(_FILE, "If times are numbers: how long 1 is.", metavar="DURATION")] = None,
    in_order: Annotated[bool, _flag(_USERS, "The rows are in order of assignment.", "--in-order")] = False,
    combine: Annotated[
        Literal["first", "sum", "max"] | None, _flag(_USERS, "How a unit's rows make one reward.")
    ] = None,
    conflicts: Annotated[
        Literal["first", "drop"] | None, _flag(_USERS, "For a unit in several arms: keep its first arm, or drop it.")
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
    html: Html = None,
    json: Json = False,
) -> None:
    """Say what the whole log of an experiment certifies. It needs no server.

    \b
    Examples:
      stoprule analyze users.csv --weights old=1,new=1 --control old
      stoprule analyze orders.csv --weights a=90,b=10 --control a \\
        --reward bounded:0:500 --column reward=spend --combine sum
      stoprule analyze daily.csv --weights even --cumulative --tolerance 0.002
    """
    from stoprule.analysis import analyze_each  # It is slow to import, and the help lists every command.

    if html and html.exists() and any(file.exists() and file.samefile(html) for file in files):
        raise InvalidArgumentError("--html", f"{html} is the log, which the page would overwrite")
    with Console(stderr=True).status("Starting") as status:  # It shows only on a terminal.
        analyses = analyze_each(
            files,
            **design.settings(),
            reward_name=reward_name,
            weights=_weights(weights),
            columns=_columns(column or []),
            by=by or (),
            decimal=decimal,
            time_format=time_format,
            time_unit=None if time_unit is None else parsers.duration("--time-unit", time_unit),
            in_order=in_order,
            conflicts=conflicts,
            on_mismatch=on_mismatch,
            combine=combine,
            missing=flags.missing_of(missing),
            cumulative=cumulative,
            closed_cohorts=closed_cohorts,
            seed=seed,
            progress=status.update,
        )
    if html:
        from stoprule.server.http.page.reports import analysis_report  # It is slow to import too.

        title = ", ".join("Standard input" if file.name == "-" else file.name for file in files)
        write_report(html, analysis_report(title, analyses))
    if json:
        print_json(analysis_text.as_json(analyses))
    else:
        analysis_text.show(analyses, Printer())


def _weights(text: str | None) -> dict[str, float] | str | None:
    if text is None:
        return None
    return "even" if text.casefold() == "even" else flags.numbers_by_arm("--weights", text)


def _columns(items: list[str]) -> dict[str, str]:
    return {role.strip(): name.strip() for role, name in parsers.pairs("--column", items).items()}
