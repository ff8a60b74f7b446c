"""When a record's field is present in its message."""

from types import MappingProxyType

OMIT_DEFAULT = MappingProxyType({"omit_default": True})
"""The metadata of a field that is left out while it has its default. Stored data then relies on that default."""
