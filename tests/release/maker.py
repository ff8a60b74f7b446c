"""Writes the files of `pins`. It runs under the release, and `python -m tests.release.pins` sees to that."""

import asyncio
import json
import lzma
import shutil
from pathlib import Path

import stoprule
from tests.release import pins, scenarios, surface


async def make():
    store = Path("stoprule.db")
    await scenarios.begin(store)
    pins.HALF_RUN.write_bytes(lzma.compress(store.read_bytes()))
    http = await surface.http_facts(shutil.copy(store, "copy.db"), scenarios.START)
    parts = {"python": surface.python_facts(), "commands": surface.command_facts(Path.cwd()), "http": http}
    for part, facts in parts.items():
        (pins.FOLDER / f"surface-{part}.txt").write_text("".join(f"{fact}\n" for fact in sorted(set(facts))))
    pins.EXPORTS.write_bytes(lzma.compress(json.dumps(await scenarios.finish(store)).encode()))


if __name__ == "__main__":
    assert list(stoprule.__path__) == [str(Path.cwd() / "stoprule")], "run `python -m tests.release.pins`"
    asyncio.run(make())
