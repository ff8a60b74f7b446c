"""Pruning an experiment that still measures: the receipts and pulls of its first epochs go, a few at a time."""

from stoprule.server.store.database import Database


def start(database: Database, key: int, epochs: int) -> None:
    """A unit's arm is stored with its pull, so an experiment that has units keeps its pulls."""
    has_units = any(
        database.run(f"SELECT 1 FROM {table} WHERE experiment = ? LIMIT 1", key) for table in ("units", "fresh_units")
    )
    database.run(
        "INSERT INTO trimming (experiment, epochs, block, receipt) VALUES (?, ?, ?, '') ON CONFLICT (experiment)"
        " DO UPDATE SET epochs = excluded.epochs, block = excluded.block, receipt = excluded.receipt",
        *(key, epochs, None if has_units else 0),
    )


def advance(database: Database, rows: int) -> bool:
    """Look at about this many rows, and say whether more may be left."""
    sql = (
        f"SELECT experiment, epochs, block, receipt FROM trimming ORDER BY experiment LIMIT 1 {database.lock_free_row}"
    )
    for key, epochs, block, receipt in database.run(sql):
        if block is not None:
            reached = _remove(database, key, "blocks", "id", block, f"epoch < {epochs}", rows)
            database.run("UPDATE trimming SET block = ? WHERE experiment = ?", reached, key)
        elif reached := _remove(database, key, "receipts", "request_id", receipt, f"epochs <= {epochs}", rows):
            database.run("UPDATE trimming SET receipt = ? WHERE experiment = ?", reached, key)
        else:
            database.run("DELETE FROM trimming WHERE experiment = ?", key)
        return True
    return False


def _remove(database: Database, key: int, table: str, column: str, after: object, is_old: str, rows: int) -> object:
    """Remove the old ones among the next rows. Gives the last that it looked at, or None at the table's end."""
    where = f"FROM {table} WHERE experiment = ? AND {column} > ?"
    for (last,) in database.run(f"SELECT {column} {where} ORDER BY {column} LIMIT 1 OFFSET ?", key, after, rows):
        database.run(f"DELETE {where} AND {column} <= ? AND {is_old}", key, after, last)
        return last
    database.run(f"DELETE {where} AND {is_old}", key, after)
    return None
