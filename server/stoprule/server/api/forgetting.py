"""Erasing a unit from every experiment, in steps so short that calls get through between them."""

from contextlib import suppress
from functools import partial

from stoprule.policies.core.errors import check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.server.auth.access import caller
from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.server.store import erasure
from stoprule.wire.types.failures import DataLossError, NotFoundError

_LANE = "\0forget"
"""For the steps that belong to no experiment."""


async def forget(writer: Writer, unit: str) -> list[str]:
    """The names of the experiments that held it."""
    check_text("unit", unit, longest=MAX_NAME)
    names: dict[int, str] = {}
    after: int | None = 0
    while after is not None:
        found, after = await writer.read(_LANE, partial(_holders, unit, after))
        names |= found
    for key, name in names.items():
        await writer.run(name, partial(_erase, key, name, unit))
    # Rows in the trash are of no more use to anyone, so they go whatever the token's prefix.
    for key in await writer.read(_LANE, lambda repository, _: erasure.in_trash(repository.database)):
        await writer.run(_LANE, partial(_erase, key, _LANE, unit))
    await writer.run(_LANE, lambda repository, _: repository.database.leave_no_trace())
    return list(names.values())


def _holders(unit: str, after: int, repository: Repository, _: int) -> tuple[dict[int, str], int | None]:
    return erasure.holders(repository.database, unit, caller.get().prefix, after)


def _erase(key: int, name: str, unit: str, repository: Repository, _: int) -> None:
    """It needs nothing decoded, so an experiment that cannot be read gives up the id too."""
    database, exists = repository.database, False
    with suppress(NotFoundError):
        exists = name != _LANE and repository.key_of(name, lock=True) == key
    pulls, overridden = erasure.erase(database, key, erasure.all_ids(database, key, unit))
    with suppress(DataLossError):
        if exists and (experiment := repository.find(name)):
            repository.ledger(experiment).recent.drop(everywhere=True)
            experiment.forget_segments(pulls)
            if overridden:
                experiment.recount_overrides()
