"""An experiment that the release began ends as it would have under the release."""

import json
import sqlite3
from contextlib import closing
from functools import partial

import psycopg
import pytest

from tests.release import pins, scenarios
from tests.release.checks import thaw, verified, within


def up_to_rounding(value):
    if isinstance(value, dict):
        return {key: up_to_rounding(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(up_to_rounding, value))
    return pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value


def nothing_is_due(db, now):
    with closing((psycopg if str(db).startswith("postgresql") else sqlite3).connect(str(db))) as connection:
        return not connection.execute(f"SELECT 1 FROM experiments WHERE due <= {now}").fetchall()


@pytest.mark.parametrize("db", ["sqlite", pytest.param("postgres", marks=pytest.mark.faults)], indirect=True)
async def test_half_run_experiments_end_with_the_certificates_that_the_release_gave(db, tmp_path):
    thaw(pins.HALF_RUN, db, tmp_path)
    exports = await scenarios.finish(db, partial(nothing_is_due, db))
    for name, export in pins.exports().items():
        then, now = json.loads(export)["result"], json.loads(exports[name]).get("result")
        assert now, name
        warnings = then["certificate"].pop("warnings", [])
        assert within(now, then) == up_to_rounding(then), name
        assert set(warnings) <= set(now["certificate"].get("warnings", [])), name
        assert verified(exports[name], tmp_path)["outcome"] == then["outcome"]
