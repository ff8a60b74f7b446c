"""Checks that the data is what the guarantee assumes."""
