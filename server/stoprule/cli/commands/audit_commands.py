"""`stoprule export` and `stoprule verify`."""

import re
from json import dumps
from pathlib import Path
from typing import Annotated

from google.protobuf import json_format
from typer import Argument, Option, echo

from stoprule.cli.options import parsers
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json, Printer
from stoprule.cli.output.summaries import show_result
from stoprule.client import Client, InvalidArgumentError
from stoprule.v1.record_pb2 import Record
from stoprule.wire.audit.verifier import verify_record

_LIMITS = (
    "This shows that the certificate follows from the file. It does not show that the file holds what really happened,"
    " that its settings were fixed beforehand, or that the assumptions hold. The file is not signed, and the server's"
    " own notes, such as a warning of late rewards, cannot be recomputed."
)


@connected
def export(
    client: Client,
    name: Name,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file, not standard output.")] = None,
) -> None:
    """Write an experiment's settings, epochs and result as JSON.

    \b
    Examples:
      stoprule export checkout
      stoprule export checkout --output checkout.json
    """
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
    try:
        record = json_format.Parse(parsers.file_text(file), Record())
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
