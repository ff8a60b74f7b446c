"""`stoprule create`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from msgspec import structs
from typer import Argument, Context, Option

from stoprule.cli.options import design_options as flags
from stoprule.cli.options import parsers
from stoprule.cli.options.drafts import Draft, read_draft
from stoprule.cli.options.server_options import connected
from stoprule.cli.output.printer import Json
from stoprule.cli.output.status_text import acknowledge
from stoprule.client import Client, ExperimentWarning, Settings
from stoprule.views import answers

_TRAFFIC, _ENDING, _LATE = "Traffic", "Ending", "Late rewards"
_READERS = {
    "arms": parsers.names,
    "labels": parsers.pairs,
    "overrides": parsers.overrides,
    "metrics": flags.read_metrics,
    "guardrail": flags.read_guardrail,
    **dict.fromkeys(("weights", "floors", "caps", "options"), flags.numbers_by_arm),
}


def _flag(panel: str, text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel=panel)


@connected
@flags.designed
def create(
    client: Client,
    context: Context,
    name: Annotated[str | None, Argument(help="The experiment's name, unless the file gives it.")] = None,
    file: Annotated[Path | None, Option("--file", "-f", help="A TOML file of settings. Flags override it.")] = None,
    arms: Annotated[str | None, Option(help="The arms' names.", metavar="ARM,...")] = None,
    *,
    design: flags.DesignFlags,
    policy: Annotated[str, _flag(_TRAFFIC, "One of `stoprule policies`.", "NAME")] = Settings.policy,
    options: Annotated[str | None, _flag(_TRAFFIC, "The policy's own constants.", "NAME=NUMBER,...")] = None,
    weights: Annotated[str | None, _flag(_TRAFFIC, "The split of the policy 'fixed'.", "ARM=WEIGHT,...")] = None,
    floors: Annotated[str | None, _flag(_TRAFFIC, "The least share that an arm gets.", "ARM=SHARE,...")] = None,
    caps: Annotated[str | None, _flag(_TRAFFIC, "The greatest share that an arm gets.", "ARM=SHARE,...")] = None,
    lease: Annotated[str | None, _flag(_TRAFFIC, "Assign locally, with weights that last so long.", "DURATION")] = None,
    seed: Annotated[int | None, _flag(_TRAFFIC, "Makes the draws repeatable.", "NUMBER")] = None,
    max_arms: Annotated[int | None, _flag(_TRAFFIC, "Leave room to add arms, up to so many in all.", "NUMBER")] = None,
    traffic: Annotated[float | None, _flag(_TRAFFIC, "The share of the units that enter.", "SHARE")] = None,
    overrides: Annotated[
        list[str] | None,
        Option(
            "--override",
            help="Give a unit an arm, uncounted; repeat for more.",
            metavar="UNIT=ARM",
            rich_help_panel=_TRAFFIC,
        ),
    ] = None,
    after_result: Annotated[
        str | None, _flag(_ENDING, "Then switch everyone to the answer (the default), or keep the split.", "RULE")
    ] = None,
    max_pulls: Annotated[int | None, _flag(_ENDING, "The budget.", "NUMBER")] = None,
    min_duration: Annotated[str | None, _flag(_ENDING, "Give no answer sooner.", "DURATION")] = None,
    deadline: Annotated[str | None, _flag(_ENDING, "Issue no pull after this.", "DURATION|TIME")] = None,
    on_mismatch: Annotated[
        str | None, _flag(_ENDING, "If counts do not fit the weights: inconclusive (the default), or warn.", "RULE")
    ] = None,
    window: Annotated[str | None, _flag(_LATE, "How long after its pull a reward may happen.", "DURATION")] = None,
    missing: Annotated[
        str | None, _flag(_LATE, "What no reward counts as: a number, worst or discard.", "RULE")
    ] = None,
    grace: Annotated[str | None, _flag(_LATE, "How much longer word of a reward may take.", "DURATION")] = None,
    combine: Annotated[str | None, _flag(_LATE, "How a pull's rewards make one: first, sum or max.", "RULE")] = None,
    max_backlog: Annotated[
        int | None, _flag(_LATE, "With no window: the pulls that may queue behind an unresolved one.", "NUMBER")
    ] = None,
    labels: Annotated[
        list[str] | None, Option("--label", help="A label to list it by; repeat for more.", metavar="KEY=VALUE")
    ] = None,
    exist_ok: Annotated[bool, Option("--exist-ok", help="Also accept a finished one with the same settings.")] = False,
    json: Json = False,
) -> None:
    """Create an experiment, from flags or a TOML file.

    Creating a running experiment again with the same settings changes nothing.

    \b
    Examples:
      stoprule create headline --arms a,b,c --tolerance 0.002
      stoprule create checkout --arms old,new --control old --tolerance 0.005 \\
        --window 24h --missing 0 --floors old=0.2 --label team=shop
      stoprule create basket --arms old,new --control old --tolerance 0.005 \\
        --metric refund=binary,no-worse-by=0.01,tolerance=0.005,minimize
      stoprule create --file checkout.toml
    """
    draft = structs.replace(read_draft(file) if file else Draft(), **_typed_settings(context))
    with warnings.catch_warnings(action="ignore", category=ExperimentWarning):  # The status repeats them.
        status = client.create(**draft.arguments()).status()
    acknowledge(status, f"{status.name} is {status.state}. {answers.question(status.settings)}", json)


def _typed_settings(context: Context) -> dict[str, Any]:
    """Only the settings that were typed, since a flag's default must not override the file."""
    settings = {}
    for parameter in context.command.params:
        key = str(parameter.name)
        if key in Draft.__struct_fields__ and getattr(context.get_parameter_source(key), "name", "") == "COMMANDLINE":
            value = context.params[key]
            settings[key] = _READERS[key](parameter.opts[0], value) if key in _READERS else value
    return settings
