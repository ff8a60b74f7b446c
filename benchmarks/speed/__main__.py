"""The speed of a server with everything durable, as ratios within one run. Run it with `make speed`."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import calls, embedded, neighbours, scale, transports
from benchmarks.speed.rig import Rig
from tests.support.postgres import PostgresProcess, find_programs

WORK = {
    "calls": calls.beside_the_peers,
    "metrics": calls.further_metrics,
    "segments": calls.three_attributes,
    "neighbours": neighbours.beside_each_load,
    "http": transports.measure,
    "embedded": embedded.beside_a_server,
    "history": scale.long_history,
    "units": scale.many_units,
    "pending": scale.many_pending,
    "experiments": scale.many_experiments,
}
STORES = {"sqlite": 1, "postgres": 1, "postgres-2": 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--store", nargs="+", choices=STORES, default=list(STORES))
    parser.add_argument("--scale", type=float, default=1, help="shrink the large rows by this factor")
    parser.add_argument("--rounds", type=int, default=8, help="how many turns each side of a ratio takes")
    given = parser.parse_args()
    with ExitStack() as stack:
        postgres = None
        if given.store != ["sqlite"]:
            if not (programs := find_programs()):
                parser.error("PostgreSQL's server is not installed; pass --store sqlite")
            postgres = stack.enter_context(PostgresProcess(programs, fsync=True))
        for work in given.work:
            for store in given.store:
                with TemporaryDirectory(prefix="stoprule-speed-") as folder:
                    shared = None if store == "sqlite" else postgres
                    rig = Rig(Path(folder), shared, STORES[store], given.scale, given.rounds)
                    for line in WORK[work](rig):
                        print(f"{store:<11} {line}", flush=True)


if __name__ == "__main__":
    main()
