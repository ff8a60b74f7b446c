"""The demo's ship decision, in which the checkout page that converts best fails its guardrail."""

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from stoprule.client import AsyncClient, BestArm, Binary, Bounded, Metric, NoWorseThan, Status
from stoprule.policies.design.goals import BeatsControl
from stoprule.views import answers, scorecard
from stoprule.views.recommendation import recommend

INTRODUCTION = (
    "Which checkout page should a shop ship? It must be the best, beat the classic one, and raise refunds by less than"
    " one point. These shoppers are made up."
)
BUYING = {"classic": 0.10, "one-click": 0.125, "countdown": 0.15}
REFUNDING = {"classic": 0.15, "one-click": 0.12, "countdown": 0.30}
"""Of those who buy."""
SEED, BATCH = 1, 500


async def ship_decision(client: AsyncClient, console: Console) -> None:
    console.print(f"\n{INTRODUCTION}", style="bold")
    metrics = {
        "refund": Metric(Binary(), NoWorseThan("classic", by=0.01, tolerance=0.005, minimize=True)),
        "revenue": Metric(Bounded(0, 200, clip=True)),
    }
    experiment = await client.create(
        "checkout",
        list(BUYING),
        BestArm(0.005),
        Binary(),
        guardrail=BeatsControl("classic", tolerance=0.005),
        metrics=metrics,
        labels={"team": "shop"},
        seed=SEED,
    )
    shoppers = np.random.default_rng(SEED)
    while (batch := await experiment.next_batch(BATCH)).result is None:
        bought = shoppers.random(len(batch)) < [BUYING[arm] for arm in batch.arms]
        refunded = bought & (shoppers.random(len(batch)) < [REFUNDING[arm] for arm in batch.arms])
        spent = bought * shoppers.lognormal(3.8, 0.6, len(batch))
        await experiment.report_batch(batch.ids, bought, metrics={"revenue": spent, "refund": refunded})
    status = await experiment.status()
    advice = recommend(status)
    console.print(f"{advice.headline} It took {status.pulls:,} pulls.", style="green")
    console.print("Certificate:", *answers.grounds(batch.result))
    console.print(Padding.indent(_table(status), 1))


def _table(status: Status) -> Table:
    _, buy, refund, revenue = scorecard.cards(status)
    table = Table("Page", "Buy", "Refund", "Revenue", "Refund guardrail", box=None, header_style="dim")
    for arm in BUYING:
        means = [card.scores[arm].mean for card in (buy, refund, revenue)]
        table.add_row(arm, *(mean.value if mean else "" for mean in means), refund.scores[arm].standing)
    return table
