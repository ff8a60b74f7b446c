"""What a status, an analysis, a plan and a simulation have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Literal, TypeAlias

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.display.sheet import Sheet

Columns: TypeAlias = Mapping[str, tuple[type[str] | type[int] | type[float], Sequence[Any]]]
"""Each column's type and values. Text and floats may be None."""


class Displayed(ABC):
    """A dataclass that derives from it needs `repr=False`."""

    @abstractmethod
    def _sheet(self) -> Sheet: ...

    @abstractmethod
    def _columns(self) -> Columns: ...

    def to_frame(self, library: Literal["pandas", "polars", "pyarrow"] = "pandas") -> Any:
        """Its figures as a data frame of `library`, which you must have installed.

        A status or an analysis has a row for each metric and arm, a plan for each policy, and a simulation for each
        run. The main reward's rows have no `metric`, and an end of an interval that has no bound is null.
        """
        if library not in ("pandas", "polars", "pyarrow"):
            raise InvalidArgumentError("library", f"must be 'pandas', 'polars' or 'pyarrow', not {library!r}")
        try:
            module = import_module(library)
        except ModuleNotFoundError as error:
            error.add_note(f"Install {library}, or give to_frame() the name of another: pandas, polars or pyarrow.")
            raise
        columns = self._columns().items()
        if library == "pyarrow":
            types = {str: module.string(), int: module.int64(), float: module.float64(), bool: module.bool_()}
            return module.table({name: module.array(values, types[kind]) for name, (kind, values) in columns})
        return module.DataFrame({name: module.Series(values, dtype=kind) for name, (kind, values) in columns})

    def __repr__(self) -> str:
        return self._sheet().text()

    def _repr_html_(self) -> str:
        return self._sheet().html()
