"""How `analyze` scales: `python -m benchmarks.tables [ROWS]`.

Each figure is the CPU time and the peak memory of a process of its own, so other work on the machine matters little.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

_LOG = """COPY (
    SELECT 'u' || who AS user_id, TIMESTAMP '2026-03-02' + to_milliseconds(place * 1209600000 // $rows) AS timestamp,
        ['old', 'new'][(1 + hash(who) % 2)::INT] AS variant, (hash(place::VARCHAR) % 100 < 5)::INT AS converted
    FROM (SELECT range AS place, if(range % 10 = 9, range - 5, range) AS who FROM range($rows))
) TO $path"""
"""Two weeks of events. One in ten is a user's second."""
_ALONE = """import duckdb, sys
duckdb.execute('''SELECT count(*), max(first), max(arm), sum(reward) FROM (
    SELECT min(timestamp) AS first, min(variant) AS arm, max(converted) AS reward FROM read_csv(?) GROUP BY user_id
)''', sys.argv[1:]).fetchall()"""
_FLAGS = ["--weights", "even", "--control", "old", "--combine", "max"]


def cost(*arguments: str) -> tuple[float, float]:
    """CPU seconds and megabytes."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main(most: int) -> None:
    print("| Rows | `analyze`, CPU seconds | Peak MB | DuckDB alone, CPU seconds | Ratio |\n|---|---|---|---|---|")
    for rows in (most // 10, most):
        with TemporaryDirectory() as folder:
            duckdb.execute(_LOG, {"rows": rows, "path": (path := str(Path(folder, "log.csv")))})
            (ours, memory), (alone, _) = cost("-m", "stoprule.cli", "analyze", path, *_FLAGS), cost("-c", _ALONE, path)
        print(f"| {rows:,} | {ours:.1f} | {memory:,.0f} | {alone:.1f} | {ours / alone:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
