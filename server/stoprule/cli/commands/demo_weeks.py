"""The demo's experiments on people. Their weeks pass on a manual clock, in the store that its server then opens."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from stoprule.client import BeatsControl, BestArm, Binary, Bounded, Client, Metric, NoWorseThan, Status
from stoprule.embedded import EmbeddedClient, ManualClock
from stoprule.views import answers, scorecard, segments
from stoprule.views.recommendation import recommend

SEED = 1
DAY = timedelta(days=1)
VISITS_A_DAY, USERS_A_VISIT = 4, 1_000
LONGEST = timedelta(weeks=3)
MONDAY, SATURDAY = 0, 5

DEVICES = ["mobile", "desktop"]
BUYING = {
    "classic": {"mobile": 0.09, "desktop": 0.11},
    "one-click": {"mobile": 0.13, "desktop": 0.15},
    "countdown": {"mobile": 0.16, "desktop": 0.18},
    "carousel": {"mobile": 0.05, "desktop": 0.26},
}
REFUNDING = {"classic": 0.15, "one-click": 0.10, "countdown": 0.35, "carousel": 0.08}
"""Of those who buy."""
AT_WEEKENDS = {"plain": 0.10, "sale": 0.15}
ON_WEEKDAYS = {"plain": 0.10, "sale": 0.07}
OPENING = {"usual": 0.20, "question": 0.26, "first-name": 0.25, "emoji": 0.19, "urgent": 0.17, "short": 0.27}


def rehearse(db: Path, console: Console) -> None:
    console.print("Three experiments on made-up people, whose weeks pass on a manual clock.")
    for story, first_day in ((_ship_decision, MONDAY), (_weekend_effect, SATURDAY), (_several_arms, MONDAY)):
        clock = ManualClock(_past_midnight(first_day))
        with EmbeddedClient(db, clock) as client:
            story(client, clock, console)


def _ship_decision(client: Client, clock: ManualClock, console: Console) -> None:
    console.print(
        "\nWhich checkout page should a shop ship? It must be the best of those that beat the classic one on each"
        " device, and raise refunds by less than one point.",
        style="bold",
    )
    experiment = client.create(
        "checkout",
        list(BUYING),
        BestArm(0.005),
        Binary(),
        reward_name="purchase",
        guardrail=BeatsControl("classic", tolerance=0.005, each="device"),
        metrics={
            "refund": Metric(Binary(), NoWorseThan("classic", by=0.01, tolerance=0.005, minimize=True)),
            "revenue": Metric(Bounded(0, 200, clip=True)),
        },
        segments={"device": DEVICES},
        labels={"team": "shop"},
        seed=SEED,
    )
    chance = np.random.default_rng(SEED)
    for users in _visits(clock):
        devices = chance.choice(DEVICES, len(users)).tolist()
        if (batch := experiment.next_batch(units=users, segments={"device": devices})).result:
            break
        bought = chance.random(len(batch)) < [BUYING[arm][own] for arm, own in zip(batch.arms, devices, strict=True)]
        refunded = bought & (chance.random(len(batch)) < [REFUNDING[arm] for arm in batch.arms])
        spent = bought * chance.lognormal(3.8, 0.6, len(batch))
        experiment.report_batch(batch.ids, bought, metrics={"revenue": spent, "refund": refunded})
    status = experiment.status()
    _conclude(status, console)
    console.print(Padding.indent(_checkout_table(status), 1))


def _weekend_effect(client: Client, clock: ManualClock, console: Console) -> None:
    console.print(
        "\nDoes a sale banner bring more orders? It starts on a Saturday, and it helps only at weekends.", style="bold"
    )
    experiment = client.create(
        "banner", list(AT_WEEKENDS), BeatsControl("plain", tolerance=0.01), Binary(), reward_name="order", seed=SEED
    )
    chance, monday = np.random.default_rng(SEED), clock.now() + 2 * DAY
    for users in _visits(clock):
        if clock.now() == monday:
            status = experiment.status()
            console.print(f"On Monday morning: {_rates(status)}. {answers.headline(status)}, as the week is not over.")
        if (batch := experiment.next_batch(units=users)).result:
            break
        rates = AT_WEEKENDS if clock.now().weekday() >= SATURDAY else ON_WEEKDAYS
        experiment.report_batch(batch.ids, chance.random(len(batch)) < [rates[arm] for arm in batch.arms])
    status = experiment.status()
    console.print(f"In the end: {_rates(status)}.")
    _conclude(status, console)


def _several_arms(client: Client, clock: ManualClock, console: Console) -> None:
    console.print("\nWhich of five subject lines beat the usual one? The answer must name them all.", style="bold")
    goal = BeatsControl("usual", tolerance=0.02, count="all")
    experiment = client.create("subject-line", list(OPENING), goal, Binary(), reward_name="open", seed=SEED)
    chance = np.random.default_rng(SEED)
    for users in _visits(clock):
        if (batch := experiment.next_batch(units=users)).result:
            break
        experiment.report_batch(batch.ids, chance.random(len(batch)) < [OPENING[arm] for arm in batch.arms])
    status = experiment.status()
    console.print(f"Answer: {answers.headline(status)}.", style="green")
    _certificate(status, console)


def _past_midnight(weekday: int) -> datetime:
    """The start of such a day, so long ago that the experiment has ended before the server reads the real clock."""
    latest = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - LONGEST - DAY
    return latest - (latest.weekday() - weekday) % 7 * DAY


def _visits(clock: ManualClock) -> Iterator[range]:
    """Groups of new users, some hours apart. The first is small, since the first ten minutes may bring an answer."""
    yield range(10)
    for visit in range(1, VISITS_A_DAY * LONGEST.days + 1):
        clock.advance(DAY / VISITS_A_DAY)
        yield range(visit * USERS_A_VISIT, (visit + 1) * USERS_A_VISIT)


def _conclude(status: Status, console: Console) -> None:
    advice = recommend(status)
    console.print(advice.headline, style="green")
    console.print(advice.reason)
    _certificate(status, console)


def _certificate(status: Status, console: Console) -> None:
    assert status.result
    console.print("Certificate:", *answers.grounds(status.result), f"It took {status.pulls:,} users.", style="dim")


def _rates(status: Status) -> str:
    return ", ".join(f"{arm.arm} {arm.mean.value:.1%}" for arm in status.arms if arm.mean)


def _checkout_table(status: Status) -> Table:
    buy, on_each_device, refund, revenue = scorecard.cards(status)
    devices = [device.cards[0] for device in segments.slices(status, "device")]
    titles = "Page", "Buy", *map(str.capitalize, DEVICES), "Refund", "Revenue", "Each device", "Refunds"
    table = Table(*titles, box=None, header_style="dim")
    for arm in BUYING:
        means = [card.scores[arm].mean for card in (buy, *devices, refund, revenue)]
        standings = [card.scores[arm].standing for card in (on_each_device, refund)]
        table.add_row(arm, *(mean.value if mean else "" for mean in means), *standings)
    return table
