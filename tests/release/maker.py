"""Has the releases make a pin's files: `python -m tests.release.maker NAME`. Each step runs under its own release."""

import asyncio
import json
import lzma
import shutil
import sqlite3
import sys
import warnings
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release.running import Run
from tests.release.scenarios import basics, receipts


async def begin_in_format_1(store):
    scenarios = {name: basics.SCENARIOS[name] for name in basics.UPGRADED}
    async with Run(store, scenarios, 0).serving() as run:
        await run.create()
        await run.play()
        store.with_suffix(".json").write_text(json.dumps(await receipts.leave(run.client, run.stub, "0")))


async def make(store, name):
    from tests.release.pins import PINS  # The first release could not import it.

    pin, is_upgraded = PINS[name], store.exists()
    calls, label = (json.loads(store.with_suffix(".json").read_text()), "again") if is_upgraded else ([], None)
    async with Run(store, pin.scenarios, 0).serving() as run:
        if not is_upgraded:
            await run.create()
        await run.play(label)
        while run.day < pin.frozen_after:
            await run.sleep()
            await run.play()
        calls += await receipts.leave(run.client, run.stub, label or "0")
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("VACUUM")
    frozen = shutil.copy(store, store.with_name("frozen.db"))
    async with run.serving():
        before = await run.readings()
        exports = await run.finish(pin.days)
        after = await run.readings()
    pin.write("exports", exports)
    pin.store.write_bytes(lzma.compress(frozen.read_bytes()))
    pin.write("readings", {"frozen": before, "finished": after, "calls": calls})


async def make_edges(store):
    from tests.release.pins import EDGES
    from tests.release.scenarios import edges

    exports = {}
    async with Run(store, {}, 0).serving() as run:
        for name, edge in edges.EDGES.items():
            exports |= {f"{name}-{side}": export for side, export in enumerate(await edge.exports(run.client))}
    EDGES.write("exports", exports)


def main(name):
    from tests.support.release import FIRST_RELEASE, SECOND_RELEASE, Release  # A release has a file of this name too.

    if name == "first":
        sys.exit("The first release's files are never made again.")
    steps = [(SECOND_RELEASE, "make_edges") if name == "edges" else (SECOND_RELEASE, "make", name)]
    if name == "upgraded":
        steps.insert(0, (FIRST_RELEASE, "begin_in_format_1"))
    with TemporaryDirectory() as folder:
        store = Path(folder) / "stoprule.db"
        for commit, step, *arguments in steps:
            release = Release.install(Path(folder) / commit, commit)
            if (done := release.python("-m", "tests.release.maker", step, store, *arguments)).returncode:
                sys.exit(done.stderr)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    match sys.argv[1:]:
        case [name]:
            main(name)
        case [step, store, *arguments]:
            asyncio.run(globals()[step](Path(store), *arguments))
