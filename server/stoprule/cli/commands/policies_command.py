"""`stoprule policies`."""

from rich.console import Console
from rich.table import Table

from stoprule.policies.policy import Policy
from stoprule.policies.registry import POLICIES


def policies() -> None:
    """List the policies: where each comes from, what it supports and assumes, and when to choose it.

    \b
    Examples:
      stoprule policies
    """
    console = Console(markup=False, highlight=False)
    for kind in POLICIES.values():
        rows = Table.grid(padding=(0, 2))
        for label, text in _describe(kind).items():
            rows.add_row(f"  {label}", text)
        console.print(kind.name, style="bold")
        console.print(rows)
        console.print()


def _describe(kind: type[Policy]) -> dict[str, str]:
    scope = kind.scope
    options = [*scope.options, *(f"{name} (simulation only)" for name in scope.unproven)]
    rows = {
        "Source": kind.source,
        "Goals": f"{_names(scope.goals)}; {'with a' if scope.tolerance else 'no'} tolerance",
        "Rewards": _names(scope.rewards),
        "Assumes": kind.assumes,
        "Options": ", ".join(options),
        "Choose it": kind.advice,
    }
    return {label: text for label, text in rows.items() if text}


def _names(kinds: tuple[type, ...]) -> str:
    return ", ".join(kind.__name__ for kind in kinds)
