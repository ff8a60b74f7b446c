"""`stoprule history`, `export`, `verify` and `forget`."""

import re
import sys
from collections.abc import Iterator
from itertools import chain, islice
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from google.protobuf import json_format
from typer import Argument, BadParameter, Option, echo

from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json, Printer
from stoprule.cli.output.status_text import show_result
from stoprule.cli.pull_files import csv_lines, json_lines
from stoprule.client import Client, Experiment, InvalidArgumentError
from stoprule.policies.core.names import quoted, visible
from stoprule.v1.history_pb2 import ListChangesResponse
from stoprule.v1.record_pb2 import Record
from stoprule.v1.units_pb2 import ForgetUnitResponse
from stoprule.views.history import action, actor, details
from stoprule.wire.audit.verifier import verify_record
from stoprule.wire.codecs.history_codec import change_to_proto
from stoprule.wire.files import open_private, read_text
from stoprule.wire.json_limits import JsonLimits

MAX_EXPORT_BYTES, MAX_EXPORT_VALUES = 2**30, 30_000_000
_LIMITS = (
    "This shows that the certificate follows from the file. It does not show that the file holds what really happened,"
    " that its settings were fixed beforehand, or that the assumptions hold. The file is not signed, and the server's"
    " own notes, such as the history or a warning of late rewards, cannot be recomputed."
)


@connected
def history(client: Client, name: Name, json: Json = False) -> None:
    """List who changed what in an experiment, oldest first.

    \b
    Examples:
      stoprule history checkout
      stoprule history checkout --json
    """
    changes = client.experiment(name).history()
    if json:
        print_message(ListChangesResponse(changes=map(change_to_proto, changes)))
        return
    rows = ([f"{each.time:%Y-%m-%d %H:%M:%S}", actor(each), action(each), "; ".join(details(each))] for each in changes)
    Printer().table(["Time (UTC)", "Actor", "Action", "Values"], rows)


@connected
def export(
    client: Client,
    name: Name,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file, not standard output.")] = None,
    pulls: Annotated[bool, Option("--pulls", help="Write a row for each pull, with its unit. It needs admin.")] = False,
    form: Annotated[
        Literal["csv", "jsonl"] | None,
        Option("--format", help="With --pulls. It is csv unless the file ends in .jsonl."),
    ] = None,
) -> None:
    """Write an experiment's settings, epochs, result and history as JSON, or else its pulls.

    \b
    Examples:
      stoprule export checkout
      stoprule export checkout --output checkout.json
      stoprule export checkout --pulls --output pulls.csv
    """
    if pulls:
        as_json = form == "jsonl" if form else bool(output and output.suffix.lower() in (".jsonl", ".ndjson", ".json"))
        _write_lines(_pull_lines(client.experiment(name), as_json), output)
        return
    if form:
        raise BadParameter("--format goes with --pulls")
    # In ASCII, no name can steer a terminal or depend on its encoding.
    text = re.sub(r"[^\n -~]", lambda letter: dumps(letter[0])[1:-1], client.experiment(name).export())
    if output is None:
        echo(text, nl=False)
        return
    try:
        output.write_text(text, encoding="ascii")
    except OSError as error:
        raise InvalidArgumentError(str(output), f"cannot be written: {error.strerror}") from None


def verify(file: Annotated[Path, Argument(help="A file from `stoprule export`.")], json: Json = False) -> None:
    """Recompute the certificate in an exported file. It needs no server.

    The exit code is 0 if the file's result follows from its epochs, whatever that result is, and 1 if not.

    \b
    Examples:
      stoprule verify checkout.json
    """
    text = read_text(str(file), file, MAX_EXPORT_BYTES, JsonLimits(str(file), MAX_EXPORT_VALUES).check)
    try:
        record = json_format.Parse(text, Record())
    except json_format.ParseError as error:
        cause = re.sub(r"Failed to parse (\w+) field: ", r"\1: ", str(error).splitlines()[0])
        raise InvalidArgumentError(str(file), f"is not an export: {cause[:300]}") from None
    result = verify_record(record)
    if json:
        print_message(record.result)
        return
    out = Printer()
    out.line(f"Verified: the result of {record.name!r} follows from its {len(record.epochs):,} epochs.", "green")
    show_result(result, out)
    out.line(_LIMITS, "dim")


@connected
def forget(client: Client, unit: Annotated[str, Argument(help="The unit's id.")], json: Json = False) -> None:
    """Erase a unit's id, and its aliases, from every experiment.

    Its pulls stay, without a name. Sticky stores and earlier backups keep the id.

    \b
    Examples:
      stoprule forget user-17
    """
    names = client.forget(unit)
    if json:
        print_message(ForgetUnitResponse(names=names))
    else:
        echo(f"The unit is erased from {', '.join(map(quoted, names))}." if names else "No experiment holds that unit.")


def _pull_lines(experiment: Experiment, as_json: bool) -> Iterator[str]:
    """The first row is fetched at once, so that a refusal leaves the output as it was."""
    rest = experiment.export_pulls()
    rows = chain(list(islice(rest, 1)), rest)
    if as_json:
        return json_lines(rows)
    settings = experiment.status().settings
    return csv_lines(rows, settings.metrics, settings.segments)


def _write_lines(lines: Iterator[str], output: Path | None) -> None:
    if output is None:
        shown = map(visible, lines) if sys.stdout.isatty() else lines
        sys.stdout.buffer.writelines(f"{line}\n".encode() for line in shown)
        sys.stdout.buffer.flush()
        return
    try:
        with open_private(output) as file:
            file.writelines(f"{line}\n".encode() for line in lines)
    except OSError as error:
        raise InvalidArgumentError(str(output), f"cannot be written: {error.strerror}") from None
