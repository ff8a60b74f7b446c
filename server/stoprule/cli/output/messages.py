"""`--json` for the commands that call a server: the API's own messages, so that there is one schema."""

import typer
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message


def print_message(message: Message, *, one_line: bool = False) -> None:
    """Zeros and empty lists are printed too, so that a script need not guess what an absent key means."""
    indent = None if one_line else 2
    typer.echo(
        MessageToJson(
            message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True, indent=indent
        )
    )
