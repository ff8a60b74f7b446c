"""Giving frozen files to today's command line, and comparing what comes back."""

import lzma

from tests.cli.running import Cli

offline = Cli(address=None)
"""For the commands that need no server."""


def thaw(frozen, db, folder):
    """Put a frozen SQLite store where `db`, a value of the fixture of that name, points."""
    file = folder / "stoprule.db"
    file.write_bytes(lzma.decompress(frozen.read_bytes()))
    if db != str(file):
        offline("transfer --db", file, "--to", db)


def verified(export, folder):
    """The result that `stoprule verify` confirms."""
    (file := folder / "export.json").write_text(export, encoding="utf-8")
    return offline.json("verify", file)


def within(found, frozen):
    """`found` without the keys, at any depth, that `frozen` lacks: later releases may add some."""
    if isinstance(found, dict) and isinstance(frozen, dict):
        return {key: within(value, frozen[key]) for key, value in found.items() if key in frozen}
    if isinstance(found, list) and isinstance(frozen, list) and len(found) == len(frozen):
        return list(map(within, found, frozen))
    return found
