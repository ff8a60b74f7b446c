from contextlib import closing
from datetime import timedelta

import pytest

from stoprule.client import FailedPreconditionError
from stoprule.server.store import catalog, schema
from stoprule.server.store.addresses import open_database
from tests.support.embedded import SETTINGS, finish, serving


async def test_pruning_removes_the_pulls_and_keeps_all_that_the_certificate_needs(db):
    async with serving(db) as server:
        experiment = await server.client.create("x", **SETTINGS, window=timedelta(days=1), missing=0)
        pull = await experiment.next(unit="u")
        with pytest.raises(FailedPreconditionError, match="has not finished"):
            await experiment.prune()
        await experiment.report(pull.id, pull.arm == "b")
        await finish(experiment)
        status, record = await experiment.status(), await experiment.export()
        await experiment.prune()
    with closing(open_database(db)) as database:
        database.begin()
        while catalog.empty_trash(database, 7):
            pass
        assert not any(database.run(f"SELECT 1 FROM {table}") for table in schema.PULL_TABLES)
        database.commit()
    async with serving(db) as server:
        experiment = await server.client.experiment("x")
        assert (await experiment.status(), await experiment.export()) == (status, record)
        assert await experiment.report(pull.id, 1) == await experiment.report(unit="u", reward=1) == "late"
