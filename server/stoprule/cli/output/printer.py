"""Tables for people and JSON for programs, in which users' text stays text."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, TypeAlias

import msgspec
import typer
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from stoprule.policies.core.names import isolated, visible

Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


class Printer:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)

    def line(self, text: str = "", style: str | None = None) -> None:
        self._console.print(self._visible(text), style=style, soft_wrap=not self._console.is_terminal)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: Sequence[int] = ()) -> None:
        """The columns at the places `numbers` are set to the right. No cell is cut short."""
        columns = [
            Column(header, justify="right" if place in numbers else "left", overflow="fold")
            for place, header in enumerate(headers)
        ]
        table = Table(*columns, box=None, header_style="dim")
        for row in rows:
            table.add_row(*map(self._visible, row))
        self._console.print(Padding.indent(table, 1))

    def _visible(self, text: str) -> str:
        if self._console.options.ascii_only:
            return visible(text).encode(self._console.encoding, "backslashreplace").decode(self._console.encoding)
        return isolated(visible(text))


def print_json(value: object) -> None:
    """JSON has no infinite number, so that is the text "Infinity", as in protobuf's JSON."""
    typer.echo(json.dumps(_finite(msgspec.to_builtins(value)), indent=2))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
