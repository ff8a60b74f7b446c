"""`stoprule demo`."""

import asyncio
import signal
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from typer import Option

from stoprule.cli.commands.demo_weeks import rehearse
from stoprule.client import AboveThreshold, AsyncClient, BestArm, Binary, Result
from stoprule.policies.design.goals import Goal
from stoprule.server.app import Config, Server
from stoprule.server.logs import configure_logging
from stoprule.views import answers

CLICK_RATES = {"A": 100 / 4058, "B": 63 / 4040, "C": 97 / 4035, "D": 125 / 3961, "E": 164 / 4059}
"""Clicks over impressions, for each headline."""
INTRODUCTION = (
    "Now three questions about five headlines for one story, through a real server. The readers are anonymous and "
    "simulated: their clicks are a resampling from the real rates of Upworthy test 5315e30081101ef0ea000009."
)
CREDIT = "Rates: Matias, Munger, Aubin Le Quere and Ebersole, The Upworthy Research Archive, 2021. CC BY 4.0."
SEED = 1
BATCH = 100


@dataclass(frozen=True)
class Question:
    name: str
    text: str
    goal: Goal


QUESTIONS = (
    Question("good-enough", "Does any headline get more than 3% of readers to click?", AboveThreshold(0.03, 0.002)),
    Question("outstanding", "Does any get more than 5%?", AboveThreshold(0.05, 0.002)),
    Question("best", "Which is best, to within 0.2 percentage points?", BestArm(0.002)),
)


def demo(
    keep: Annotated[bool, Option("--keep", help="Leave the server and its status page up until Ctrl-C.")] = False,
) -> None:
    """Run six experiments: three on made-up people over whole weeks, and three on real headlines' click rates.

    \b
    Examples:
      stoprule demo
      stoprule demo --keep
    """
    configure_logging("warning")
    with TemporaryDirectory(prefix="stoprule-demo-") as folder:
        db, console = Path(folder, "demo.db"), Console(markup=False, highlight=False)
        rehearse(db, console)
        asyncio.run(_serve(db, console, keep))


async def _serve(db: Path, console: Console, keep: bool) -> None:
    config = Config(db=str(db), listen="127.0.0.1:0", http="127.0.0.1:0")
    async with Server(config) as server, AsyncClient(server.address) as client:
        console.print(f"\n{INTRODUCTION}")
        console.print(CREDIT, style="dim")
        console.print(f"A server is listening on {server.address}, with a temporary database.", style="dim")
        for question in QUESTIONS:
            console.print(f"\n{question.text}", style="bold")
            _show(await _answer(client, question, console), console)
        if keep:
            await _stay(server, console)
    if not keep:
        console.print("\nTo see these on the status page, run `stoprule demo --keep`.", end="")
    console.print("\nTo run your own, start a server with `stoprule serve`.")


async def _stay(server: Server, console: Console) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    console.print(f"\nThe status page is at http://{server.http_address}/", style="bold", soft_wrap=True)
    console.print(f"Clients can connect to {server.address}. Ctrl-C stops the server and deletes its database.")
    await stop.wait()


async def _answer(client: AsyncClient, question: Question, console: Console) -> Result:
    experiment = await client.create(question.name, list(CLICK_RATES), question.goal, Binary(), seed=SEED)
    readers, shown = np.random.default_rng(SEED), dict.fromkeys(CLICK_RATES, 0)
    columns = SpinnerColumn(), TextColumn("{task.completed:,} pulls  {task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as progress:
        task = progress.add_task("", total=None)
        while (batch := await experiment.next_batch(BATCH)).result is None:
            clicks = readers.random(len(batch)) < [CLICK_RATES[arm] for arm in batch.arms]
            await experiment.report_batch(batch.ids, clicks)
            for arm in batch.arms:
                shown[arm] += 1
            split = "  ".join(f"{arm} {count:,}" for arm, count in shown.items())
            progress.update(task, advance=len(batch), description=split)
    return batch.result


def _show(result: Result, console: Console) -> None:
    certificate = result.certificate
    answer = f"headline {result.arm}" if result.arm else result.outcome.value.capitalize()
    console.print(f"Answer: {answer}, after {result.pulls:,} pulls.", style="green")
    console.print("Certificate:", "\n".join(answers.grounds(result)))
    table = Table("Headline", "True rate", "Rewards", "Seen rate", box=None, header_style="dim")
    for column in table.columns[1:]:
        column.justify = "right"
    for count in certificate.counts:
        seen = "" if count.mean is None else f"{count.mean:.2%}"
        table.add_row(count.arm, f"{CLICK_RATES[count.arm]:.2%}", f"{count.count:,}", seen)
    console.print(Padding.indent(table, 1))
