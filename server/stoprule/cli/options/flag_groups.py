"""Groups of flags. A field of a struct that is annotated with a `Flag` is both a flag and a key of a TOML file."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
from typer import Option


@dataclass(frozen=True)
class Flag:
    panel: str | None
    help: str
    metavar: str | None = None
    read: Callable[[str, Any], Any] | None = None
    """For a value that is text in a flag and something else in a file. It is given the flag's name and the text."""
    each: str | None = None
    """The flag's name if it is repeated, once for each item. `read` is then given a list."""

    def name(self, key: str) -> str:
        return self.each or f"--{key.replace('_', '-')}"

    def parameter(self, key: str, kind: Any, default: Any) -> inspect.Parameter:
        if self.read:
            kind = list[str] | None if self.each else str | None
        option = Option(self.name(key), help=self.help, metavar=self.metavar, rich_help_panel=self.panel)
        return inspect.Parameter(
            key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
        )


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a struct's flags in place of its keyword of that type, and pass them to it as one value."""
    own = inspect.signature(command).parameters.values()
    [group] = (each for each in own if isinstance(each.annotation, type(msgspec.Struct)))
    hints, flags, parameters = get_type_hints(group.annotation, include_extras=True), {}, []
    for key, default in msgspec.structs.asdict(group.annotation()).items():
        if get_origin(hints[key]) is Annotated:
            kind, flags[key] = get_args(hints[key])
            parameters.append(flags[key].parameter(key, kind, default))

    def run(*given: Any, **values: Any) -> None:
        fields = {}
        for key, flag in flags.items():
            value = values.pop(key)
            fields[key] = flag.read(flag.name(key), value) if flag.read and value is not None else value
        command(*given, **{group.name: group.annotation(**fields)}, **values)

    spread = [each for parameter in own for each in (parameters if parameter is group else [parameter])]
    run.__doc__, run.__annotations__ = command.__doc__, {}  # Typer would prefer annotations to the signature.
    run.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    return run
