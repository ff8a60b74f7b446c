"""`stoprule backup` and `stoprule transfer`."""

from typing import Annotated

from typer import Argument, Option, echo

from stoprule.server.config import Config
from stoprule.server.store import copies
from stoprule.server.store.addresses import sqlite_path

Source = Annotated[str, Option(envvar="STOPRULE_DB", help="The SQLite file.")]


def backup(file: Annotated[str, Argument(help="The new file to write.")], db: Source = Config.db) -> None:
    """Copy a SQLite store to a new file. A server may be using it.

    \b
    Examples:
      stoprule backup monday.db --db stoprule.db
    """
    source = sqlite_path("db", db, "must be the path of a SQLite file; back PostgreSQL up with pg_dump")
    copies.back_up(source, sqlite_path("file", file))
    echo(f"Backed {source} up to {file}.")


def transfer(
    to: Annotated[str, Option(envvar="STOPRULE_TO", help="The postgresql:// URL of an empty database.")],
    db: Source = Config.db,
) -> None:
    """Copy a SQLite store to PostgreSQL. Stop its server first.

    \b
    Examples:
      stoprule transfer --db stoprule.db --to postgresql://db/stoprule
    """
    rows = copies.transfer(sqlite_path("db", db), to)
    echo(f"Copied {rows['experiments']:,} experiments in {sum(rows.values()):,} rows. Serve only the copy from now on.")
