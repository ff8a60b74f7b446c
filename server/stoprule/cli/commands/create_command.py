"""`stoprule create`."""

import warnings
from pathlib import Path
from typing import Annotated

from msgspec import structs
from typer import Argument, Context, Option

from stoprule.cli.options.experiment_options import ExperimentFlags, read_experiment
from stoprule.cli.options.flag_groups import with_flags
from stoprule.cli.options.server_options import connected
from stoprule.cli.output.printer import Json
from stoprule.cli.output.status_text import acknowledge
from stoprule.client import Client, ExperimentWarning
from stoprule.views import answers


@connected
@with_flags
def create(
    client: Client,
    context: Context,
    name: Annotated[str | None, Argument(help="The experiment's name, unless the file gives it.")] = None,
    file: Annotated[Path | None, Option("--file", "-f", help="A TOML file of settings. Flags override it.")] = None,
    *,
    flags: ExperimentFlags,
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
    values = structs.asdict(flags) | {"name": name}
    typed = {key: value for key, value in values.items() if _was_typed(context, key)}
    written = structs.replace(read_experiment(file) if file else ExperimentFlags(), **typed)
    with warnings.catch_warnings(action="ignore", category=ExperimentWarning):  # The status repeats them.
        status = client.create(**written.arguments()).status()
    coming = [status.schedule.description] if status.schedule else []
    acknowledge(status, f"{status.name} is {status.state}. {answers.question(status.settings)}", json, *coming)


def _was_typed(context: Context, key: str) -> bool:
    """A flag's default must not override the file."""
    return getattr(context.get_parameter_source(key), "name", "") == "COMMANDLINE"
