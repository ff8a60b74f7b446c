"""Checking an exported record, with no server."""
