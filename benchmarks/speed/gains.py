"""Pairs a second beside the release. Each side is an SDK and its own server, and they take turns."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.speed import caller
from benchmarks.speed.rig import Rig, Timings, alternately, metered
from tests.support.servers import ServerProcess

TURN_SECONDS = 0.4
ROWS = {
    "by_id": ("Batches by pull id", caller.BATCH),
    "by_unit": ("Batches by unit", caller.BATCH),
    "exposures": ("Local exposures", caller.BATCH),
    "one": ("One caller", 1),
    "one_by_unit": ("One caller by unit", 1),
}
"""The batches come first, so that both stores' logs have grown to their full size when single commits are timed."""


def beside_the_release(rig: Rig) -> Iterator[str]:
    with rig.servers("old", released=True) as old, rig.servers() as new:
        for work, (label, size) in ROWS.items():
            theirs, ours = _compare(rig, (old[0], work), (new[0], work))
            yield f"{label}: {_against(ours, theirs, size, 'the release')}"


def further_metrics(rig: Rig) -> Iterator[str]:
    with rig.servers("old", released=True) as old, rig.servers() as new:
        theirs, none, five = _compare(rig, (old[0], "by_id"), (new[0], "by_id"), (new[0], "metrics"))
    yield f"Five further metrics: {_against(five, none, caller.BATCH, 'none')}"
    yield f"Five further metrics: {_against(five, theirs, caller.BATCH, 'the release')}"


def three_attributes(rig: Rig) -> Iterator[str]:
    with rig.servers() as [server, *_]:
        for plain, work in (("by_id", "segments"), ("one", "one_with_segments")):
            none, three = _compare(rig, (server, plain), (server, work))
            label, size = ROWS[plain]
            yield f"{label}, with three attributes: {_against(three, none, size, 'none')}"


def _compare(rig: Rig, *sides: tuple[ServerProcess, str]) -> list[Timings]:
    with ExitStack() as stack:
        turns = [partial(metered, [server], stack.enter_context(_calling(server, work))) for server, work in sides]
        alternately(*turns, rounds=1)  # Until each has had a turn, another may still be starting.
        return alternately(*turns, rounds=rig.rounds)


@contextmanager
def _calling(server: ServerProcess, work: str) -> Iterator[Callable[[], Timings]]:
    def turn() -> Timings:
        print(TURN_SECONDS, file=process.stdin, flush=True)
        seconds = json.loads(process.stdout.readline())
        return Timings(seconds, sum(seconds))

    command = [sys.executable, "-m", caller.__name__, server.address, work, work]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=server.environment, text=True, **pipes) as process:
        yield turn


def _against(ours: Timings, theirs: Timings, size: int, whom: str) -> str:
    return (
        f"{ours.rate * size:,.0f} pairs/s, {ours.rate / theirs.rate:.2f}x {whom} ({theirs.rate * size:,.0f}); {ours};"
        f" server's CPU {ours.cpu_ms:.2f} ms against {theirs.cpu_ms:.2f} ms, {theirs.cpu_ms / ours.cpu_ms:.2f}x"
    )
