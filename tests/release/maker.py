"""Writes the files of `pins`. It runs under the release, and `python -m tests.release.pins` sees to that."""

import asyncio
import json
import lzma
from pathlib import Path

import stoprule
from tests.release import pins, scenarios


async def make():
    store = Path("stoprule.db")
    await scenarios.begin(store)
    pins.HALF_RUN.write_bytes(lzma.compress(store.read_bytes()))
    pins.EXPORTS.write_bytes(lzma.compress(json.dumps(await scenarios.finish(store)).encode()))


if __name__ == "__main__":
    assert list(stoprule.__path__) == [str(Path.cwd() / "stoprule")], "run `python -m tests.release.pins`"
    asyncio.run(make())
