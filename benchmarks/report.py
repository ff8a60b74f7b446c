"""The command line that the benchmark and the audit share, and their Markdown."""

import argparse
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from statistics import geometric_mean

from benchmarks.running import Runner, Sample


def parser(description: str | None, parts: Iterable[str]) -> argparse.ArgumentParser:
    parser, parts = argparse.ArgumentParser(description=description), list(parts)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--scale", type=float, default=1, help="a factor on every number of runs")
    parser.add_argument("--seed", type=int, default=0)
    return parser


@contextmanager
def runner_for(options: argparse.Namespace) -> Iterator[Runner]:
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        yield Runner(pool, options.seed, options.scale)


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is printed as soon as it is known."""
    print(f"\n## {title}\n\n| {' | '.join(headers)} |\n|{'---|' * len(headers)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def pulls(sample: Sample) -> str:
    """The mean and its standard error. A ">" marks that some runs were cut off."""
    if sample.unanswered == len(sample.pulls):
        return f"> {sample.mean:,.0f}"
    return f"{'> ' * bool(sample.unanswered)}{sample.mean:,.0f} ± {sample.error:,.0f}"


def ratio(samples: Sequence[Sample], others: Sequence[float]) -> str:
    """The geometric mean of each sample's mean over the other figure."""
    mean = geometric_mean(sample.mean / other for sample, other in zip(samples, others, strict=True))
    return f"{mean:.3f} ± {mean * math.hypot(*(sample.error / sample.mean for sample in samples)) / len(samples):.3f}"
