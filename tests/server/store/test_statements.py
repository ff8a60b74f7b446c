"""A connection goes on working whatever it has been through."""

from contextlib import closing

from stoprule.server.store.postgres import Postgres


def test_prepared_statements_outlast_a_rollback_of_a_statement_for_many_rows(postgres):
    """The driver would prepare that one, and would then drop every prepared statement at the rollback."""
    with closing(Postgres(postgres.new_store())) as database:
        database.run("CREATE TABLE numbers (number BIGINT)")
        for _ in range(3):
            database.run("BEGIN")
            database.run_many("INSERT INTO numbers VALUES (?)", [(1,), (2,)])
            assert database.run("SELECT count(*) FROM numbers WHERE number > ?", 0) == [(2,)]
            database.rollback()
