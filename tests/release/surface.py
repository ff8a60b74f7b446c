"""The public surface as a set of one-line facts, so that one release can be compared with another."""

import dataclasses
import inspect
import pkgutil
import tomllib
from contextlib import suppress
from enum import Enum

import typer

from stoprule import client, policies
from stoprule.client.openfeature import StopruleProvider
from tests.support.embedded import fetch, serving
from tests.support.scraping import scrape

REQUIRES = " requires "
"""A fact with this word may go, and must not come. Any other may come, and must not go."""
_HANDLES = ("Experiment", "AsyncExperiment", "Assigner", "AsyncAssigner", "StickyStore", "AsyncStickyStore")
"""Programs never call these classes."""
_PATHS = ("/", "/?state=running&page=1", "/experiment?name=control&arm=b&page=1", "/healthz", "/metrics")
_LISTED_LABELS = ("fate", "outcome", "state")


def python_facts():
    exported = {"StopruleProvider": StopruleProvider}
    for module in (client, policies):
        for name in module.__all__:
            exported[name] = getattr(module, name)
            yield f"{module.__name__} exports {name}"
    yield from (f"policy {name}" for name in policies.available())
    yield from (f"InvalidArgumentError has {name}" for name in vars(client.InvalidArgumentError("", "")))
    bases = exported | {base.__name__: base for base in (Exception, TimeoutError, UserWarning, ValueError, str, tuple)}
    for name, value in exported.items():
        if inspect.isfunction(value):
            yield from _arguments(name, value)
        elif inspect.isclass(value):
            yield from _class(name, value)
            for base in bases.keys() - {name}:
                with suppress(TypeError):  # Not everything exported is a type.
                    yield from [f"{name} is a {base}"] * issubclass(value, bases[base])


def _class(name, kind):
    if issubclass(kind, Enum):
        yield from (f"{name}.{key} = {member.value!r}" for key, member in kind.__members__.items())
        return
    own = {key for base in kind.__mro__ if base.__module__.startswith("stoprule.") for key in vars(base)}
    if name not in _HANDLES and own & {"__init__", "__new__"}:
        yield from _arguments(name, kind)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name} has the field {field.name}" for field in dataclasses.fields(kind))
    for key in own:
        if not key.startswith("_") or key in ("__enter__", "__exit__", "__aenter__", "__aexit__", "__len__"):
            yield f"{name} has {key}"
            if not key.startswith("_") and inspect.isroutine(member := getattr(kind, key)) and callable(member):
                unbound = inspect.isfunction(inspect.getattr_static(kind, key))
                yield from _arguments(f"{name}.{key}", member, skip=unbound)


def _arguments(name, function, skip=0):
    yield f"{name}() is {'awaited' if inspect.iscoroutinefunction(function) else 'called'}"
    for place, argument in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        key = argument.name
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            yield f"{name}() takes any {argument.kind.description}"
            continue
        if argument.kind is not argument.KEYWORD_ONLY:
            yield f"{name}() takes {key} at position {place}"
        if argument.kind is not argument.POSITIONAL_ONLY:
            yield f"{name}() takes {key} by name"
        if argument.default is argument.empty:
            yield f"{name}(){REQUIRES}{key}"
        else:
            yield f"{name}() defaults {key} to {argument.default!r}"


def command_facts(root):
    """Of the script that `root`'s pyproject.toml declares."""
    script = tomllib.loads((root / "pyproject.toml").read_text())["project"]["scripts"]["stoprule"]
    group = typer.main.get_command(pkgutil.resolve_name(script))
    for name, command in {"stoprule": group, **{f"stoprule {key}": it for key, it in group.commands.items()}}.items():
        yield f"{name} is called"
        positions = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        for parameter in command.params:
            if parameter in positions:
                words, value = [f"argument {positions.index(parameter)}"], "a value"
            else:
                words, value = parameter.opts + parameter.secondary_opts, "no value" if parameter.is_flag else "a value"
            yield from (f"{name} takes {word} with {value}" for word in words)
            word = max(words, key=len)
            yield from [f"{name}{REQUIRES}{word}"] * parameter.required
            yield from [f"{name} takes several of {word}"] * (parameter.multiple or parameter.nargs == -1)
            yield from [f"{name} reads {word} from {parameter.envvar}"] * bool(parameter.envvar)
            if parameter.default not in (None, False, [], ()):
                yield f"{name} defaults {word} to {parameter.default}"


async def http_facts(db, now):
    """Of a server on the store of half-run experiments, which has something for every series."""
    async with serving(db, lambda: now) as server:
        await (await server.client.experiment("cancelled")).cancel()
        facts = []
        for path in _PATHS:
            code, _, headers = await fetch(server, path)
            facts.append(f"GET {path} gives {code} {headers['Content-Type'].partition(';')[0]}")
        families = (await scrape(server)).families
    return facts + [fact for family in families for fact in _series(family)]


def _series(family):
    for sample in family.samples:
        # These two kinds are the library's, and depend on the operating system and the environment.
        if not sample.name.startswith("process_") and not sample.name.endswith("_created"):
            yield f"{sample.name} is a {family.type}"
            yield from (f"{sample.name} has the label {label}" for label in sample.labels)
            yield from (f"{sample.name} has {key}={it}" for key, it in sample.labels.items() if key in _LISTED_LABELS)


def breaks(frozen, today):
    """What a program written against `frozen` would miss in `today`."""
    gone = [f"gone: {fact}" for fact in frozen - today if REQUIRES not in fact]
    callables = {fact.rpartition(" is ")[0] for fact in frozen if fact.endswith((" is called", " is awaited"))}
    demanded = [f"new: {fact}" for fact in today - frozen if REQUIRES in fact and fact.split(REQUIRES)[0] in callables]
    return sorted(gone + demanded)
