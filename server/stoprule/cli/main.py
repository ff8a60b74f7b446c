"""The `stoprule` command: its subcommands, and how they fail."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module, metadata
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from stoprule.policies.core.errors import StopruleError
from stoprule.policies.core.names import visible

_PANELS = {
    "Run a server": ["demo_command.demo", "serve_command.serve", "backup_commands.backup", "backup_commands.transfer"],
    "Manage experiments": [
        "create_command.create",
        "catalog_commands.list_",
        "catalog_commands.show",
        "watch_command.watch",
        "catalog_commands.prune",
        "catalog_commands.delete",
        "audit_commands.forget",
    ],
    "Send traffic": [
        "pull_commands.next_",
        "pull_commands.report",
        "pull_commands.alias",
        "pull_commands.release",
        "pull_commands.expire",
        "aggregate_command.aggregate",
    ],
    "Steer": [
        "control_commands.pause",
        "control_commands.resume",
        "control_commands.update",
        "control_commands.retire",
        "control_commands.add_arm",
        "control_commands.rollout",
        "control_commands.cancel",
    ],
    "Audit": ["audit_commands.export", "audit_commands.verify", "audit_commands.history"],
    "Plan and analyze, with no server": [
        "plan_command.plan",
        "simulate_command.simulate",
        "analyze_command.analyze",
        "policies_command.policies",
    ],
}
"""Each command as MODULE.FUNCTION, under its heading in the help."""
_PLACES = {
    path.split(".")[1].rstrip("_").replace("_", "-"): (path, panel)
    for panel, paths in _PANELS.items()
    for path in paths
}


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer's help would show `<bool>` after a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


@cache
def _load(name: str) -> Any:
    path, panel = _PLACES[name]
    module, function = path.split(".")
    command = getattr(import_module(f"stoprule.cli.commands.{module}"), function)
    # A reward such as -1 looks like an option, so `report` tells the two apart itself.
    parsing = {"ignore_unknown_options": name == "report"}
    single = typer.Typer(add_completion=False)
    single.command(name, cls=_Command, rich_help_panel=panel, context_settings=parsing)(command)
    return typer.main.get_command(single)


class _OnDemand(Mapping[str, Any]):
    """A command is imported when it is used, so that those that call a server start without the server's code."""

    def __getitem__(self, name: str) -> Any:
        return _load(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _OnDemand()
        super().__init__(**settings)

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except StopruleError as error:
            message, code = str(error), 1
        except typer.TyperException as error:
            command = f"{ctx.command_path} {ctx.invoked_subcommand or ''}".strip()
            message, code = f"{error.format_message()} (see `{command} --help`)", error.exit_code
        typer.echo(f"error: {visible(message)}", err=True)
        raise typer.Exit(code)


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(metadata.version("stoprule"))
        raise typer.Exit


@app.callback()
def _stoprule(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run online experiments that stop as soon as an answer is certified.

    \b
    Examples:
      stoprule demo
      stoprule serve
      stoprule create checkout --arms old,new --control old --tolerance 0.005
      stoprule show checkout
    """
