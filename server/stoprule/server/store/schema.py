"""The tables, and the migrations from each stored format to the next."""

from dataclasses import dataclass

from stoprule.server.store.data_steps import first_history, old_certificates, old_progress, old_pulls, old_receipts
from stoprule.server.store.data_steps.steps import Step, execute, rewrite
from stoprule.server.store.database import Database, StoreError


@dataclass(frozen=True)
class Migration:
    statements: str
    """They run in one transaction, so none may take longer for a larger store."""
    steps: tuple[Step, ...] = ()
    """What rewrites rows, in order, after the statements."""
    additive: bool = False
    """Whether the release before can still use the store afterwards. With data steps it never can."""


# A store's format is the number of these that it has had. A released one is never edited.
MIGRATIONS = (
    Migration("""
        CREATE TABLE store (format INTEGER NOT NULL, oldest_reader INTEGER NOT NULL, results BIGINT NOT NULL);
        INSERT INTO store VALUES (0, 0, 0);
        CREATE TABLE experiments (
            experiment {key}, name TEXT NOT NULL UNIQUE, revision BIGINT NOT NULL, state TEXT NOT NULL, due BIGINT,
            progress {bytes} NOT NULL
        );
        CREATE INDEX experiments_due ON experiments (due) WHERE due IS NOT NULL;
        CREATE TABLE identities (
            experiment BIGINT PRIMARY KEY, uid TEXT NOT NULL, created BIGINT NOT NULL, seed BIGINT NOT NULL,
            policy_version INTEGER NOT NULL, settings {bytes} NOT NULL
        );
        CREATE TABLE labels (
            experiment BIGINT, label TEXT, value TEXT NOT NULL, PRIMARY KEY (experiment, label)
        ) {clustered};
        CREATE TABLE learned (experiment BIGINT PRIMARY KEY, state {bytes} NOT NULL);
        CREATE TABLE epochs (
            experiment BIGINT, number BIGINT, plan {bytes}, summary {bytes}, PRIMARY KEY (experiment, number)
        );
        CREATE TABLE pulls (
            experiment BIGINT, id BIGINT, number BIGINT NOT NULL, epoch BIGINT NOT NULL, arm INTEGER NOT NULL,
            issued BIGINT NOT NULL, state INTEGER NOT NULL, reward DOUBLE PRECISION, shown BIGINT NOT NULL,
            PRIMARY KEY (experiment, id)
        ) {clustered};
        CREATE TABLE units (
            experiment BIGINT, unit TEXT, pull BIGINT NOT NULL, PRIMARY KEY (experiment, unit)
        ) {clustered};
        CREATE TABLE held (
            experiment BIGINT, arrival BIGINT, unit TEXT NOT NULL, reward DOUBLE PRECISION NOT NULL,
            happened BIGINT NOT NULL, PRIMARY KEY (experiment, arrival)
        );
        CREATE INDEX held_unit ON held (experiment, unit);
        CREATE TABLE versions (
            experiment BIGINT, version BIGINT, plan {bytes} NOT NULL, PRIMARY KEY (experiment, version)
        );
        CREATE TABLE cohorts (
            experiment BIGINT, cohort TEXT, digest {bytes} NOT NULL, PRIMARY KEY (experiment, cohort)
        ) {clustered};
        CREATE TABLE receipts (
            experiment BIGINT, request_id TEXT, digest {bytes} NOT NULL, reply {bytes} NOT NULL,
            PRIMARY KEY (experiment, request_id)
        ) {clustered};
        CREATE TABLE results (experiment BIGINT PRIMARY KEY, number BIGINT NOT NULL UNIQUE, result {bytes} NOT NULL);
        CREATE TABLE trash (experiment BIGINT PRIMARY KEY, deleted INTEGER NOT NULL)
    """),
    # SQLite's clustered tables are slow once they hold large rows.
    Migration("""
        ALTER TABLE pulls RENAME TO old_pulls;
        ALTER TABLE receipts RENAME TO old_receipts;
        ALTER TABLE held ADD COLUMN metric TEXT;
        ALTER TABLE held ADD COLUMN exposed INTEGER NOT NULL DEFAULT 0;
        CREATE TABLE receivers (receiver TEXT PRIMARY KEY, seen BIGINT NOT NULL);
        CREATE TABLE outbox (
            receiver TEXT, message TEXT, created BIGINT NOT NULL, due BIGINT NOT NULL, attempts INTEGER NOT NULL,
            body {bytes} NOT NULL, PRIMARY KEY (receiver, message)
        );
        CREATE INDEX outbox_due ON outbox (receiver, due);
        CREATE TABLE aliases (
            experiment BIGINT, unit TEXT, root TEXT NOT NULL, PRIMARY KEY (experiment, unit)
        ) {clustered};
        CREATE INDEX aliases_root ON aliases (experiment, root);
        CREATE TABLE overrides (
            experiment BIGINT, unit TEXT, arm TEXT NOT NULL, PRIMARY KEY (experiment, unit)
        ) {clustered};
        CREATE TABLE blocks (
            experiment BIGINT, id BIGINT, number BIGINT NOT NULL, epoch BIGINT NOT NULL, issued BIGINT NOT NULL,
            pending INTEGER NOT NULL, packed {bytes} NOT NULL, PRIMARY KEY (experiment, id)
        ) {wide};
        CREATE TABLE receipts (
            experiment BIGINT, request_id TEXT, digest {bytes} NOT NULL, reply {bytes} NOT NULL,
            PRIMARY KEY (experiment, request_id)
        ) {wide}
    """),
    Migration(
        """
        ALTER TABLE receipts ADD COLUMN epochs BIGINT NOT NULL DEFAULT 0;
        CREATE TABLE trimming (
            experiment BIGINT PRIMARY KEY, epochs BIGINT NOT NULL, block BIGINT, receipt TEXT NOT NULL
        );
        ALTER TABLE receivers ADD COLUMN quiet_until BIGINT NOT NULL DEFAULT 0;
        ALTER TABLE receivers ADD COLUMN gone INTEGER NOT NULL DEFAULT 0;
        CREATE TABLE history (
            experiment BIGINT, number BIGINT, entry {bytes} NOT NULL, PRIMARY KEY (experiment, number)
        );
        CREATE TABLE layers (
            experiment BIGINT PRIMARY KEY, layer TEXT NOT NULL, low BIGINT NOT NULL, high BIGINT NOT NULL,
            free_at BIGINT NOT NULL
        );
        CREATE INDEX layers_held ON layers (layer, free_at);
        CREATE TABLE fresh_units (
            experiment BIGINT, number BIGINT, units {bytes} NOT NULL, pulls {bytes} NOT NULL,
            PRIMARY KEY (experiment, number)
        )
        """,
        steps=(
            old_pulls.pack,  # It reads format 2's progress, so it comes before any step that rewrites that.
            old_receipts.move,
            execute("DROP TABLE old_pulls; DROP TABLE old_receipts"),
            rewrite("results", "result", old_certificates.with_warning_details),
            rewrite("experiments", "progress", old_progress.regrouped),
            first_history.start,
        ),
    ),
)

SMALL_TABLES = ("experiments", "identities", "labels", "learned", "results", "layers")
PULL_TABLES = {
    "fresh_units": "number",
    "units": "unit",
    "aliases": "unit",
    "overrides": "unit",
    "held": "arrival",
    "blocks": "id",
    "receipts": "request_id",
}
"""The tables that grow with an experiment's pulls, each with the rest of its key. No certificate needs them."""
LARGE_TABLES = PULL_TABLES | {"epochs": "number", "versions": "version", "cohorts": "cohort", "history": "number"}


def check(database: Database) -> int:
    """The store's format, 0 if it is empty. Raises StoreError if this release cannot use it."""
    tables = database.tables()
    if not tables:
        return 0
    if not {"store", "experiments"} <= tables:
        raise StoreError("the database holds tables that are not stoprule's; give it an empty one")
    [(stored, oldest_reader)] = database.run("SELECT format, oldest_reader FROM store")
    if oldest_reader > len(MIGRATIONS):
        raise StoreError(f"the database has format {stored}, and this release reads up to {len(MIGRATIONS)}: upgrade")
    return int(stored)
