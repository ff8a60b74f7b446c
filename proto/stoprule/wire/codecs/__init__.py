"""The one conversion between each record and its message."""
