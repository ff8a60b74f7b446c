"""A small web shop decides which checkout page to ship, and rolls it out with a holdout.

With `stoprule serve` running:  python examples/shop.py [--address HOST:PORT]

The page that converts best also brings the most refunds, so the guardrail puts it out. The visitors are simulated. So
that nobody need wait for a window of days to close, they also say when they buy nothing or keep what they bought.
"""

import argparse
import asyncio
import os
import random
from collections.abc import Callable
from datetime import timedelta
from itertools import count
from uuid import uuid4

from aiohttp import ClientSession, web

from stoprule.client import AsyncAssigner, AsyncClient, BeatsControl, Binary, Bounded, Metric, NoWorseThan

# These are unknown in real life.
RATES = {"classic": 0.10, "one-click": 0.35, "pushy": 0.60}
REFUNDED = {"classic": 0.10, "one-click": 0.03, "pushy": 0.70}  # Of the purchases.
SECONDS_TO_BUY = {"classic": 0.05, "one-click": 0.3, "pushy": 0.01}  # So early counts favour the wrong pages.
AFTER_THE_ROLLOUT = 400
VISITORS = count()


def shop(local: AsyncAssigner) -> web.Application:
    """No handler waits for the stoprule server."""

    async def checkout(request: web.Request) -> web.Response:
        assignment = await local.assign(request.match_info["user"])
        return web.Response(text=assignment.arm)

    async def buy(request: web.Request) -> web.Response:
        await local.report(request.match_info["user"], 1)
        await local.report(request.match_info["user"], float(request.query["amount"]), metric="revenue")
        return web.Response(text="Thank you")

    async def refund(request: web.Request) -> web.Response:
        await local.report(request.match_info["user"], int(request.query["refunded"]), metric="refund")
        return web.Response(text="Noted")

    async def leave(request: web.Request) -> web.Response:
        """A real shop needs no such handler, as `missing=0` says the same when the window closes."""
        for metric in (None, "revenue", "refund"):
            await local.report(request.match_info["user"], 0, metric=metric)
        return web.Response(text="Goodbye")

    app = web.Application()
    app.add_routes([web.get("/checkout/{user}", checkout), web.post("/buy/{user}", buy)])
    app.add_routes([web.post("/refund/{user}", refund), web.post("/leave/{user}", leave)])
    return app


async def visit(browser: ClientSession, user: int) -> None:
    async with browser.get(f"/checkout/{user}") as reply:
        page = await reply.text()
    if random.random() < RATES[page]:
        await asyncio.sleep(SECONDS_TO_BUY[page])
        (await browser.post(f"/buy/{user}", params={"amount": random.lognormvariate(4, 0.8)})).release()
        refunded = int(random.random() < REFUNDED[page])
        (await browser.post(f"/refund/{user}", params={"refunded": refunded})).release()
    else:
        (await browser.post(f"/leave/{user}")).release()


async def send_visitors(local: AsyncAssigner, until: Callable[[int], object]) -> None:
    """Open the shop on a free port, and visit it until the condition holds of the visitors so far."""
    runner = web.AppRunner(shop(local))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host, port = runner.addresses[0]
        async with (
            ClientSession(f"http://{host}:{port}", raise_for_status=True) as browser,
            asyncio.TaskGroup() as visits,
        ):
            sent = 0
            while not until(sent) and not local.deleted:
                visits.create_task(visit(browser, next(VISITORS)))
                sent += 1
                await asyncio.sleep(0.003)
    finally:
        await runner.cleanup()


async def main(address: str) -> None:
    async with AsyncClient(address) as client:
        experiment = await client.create(
            f"shop-{uuid4().hex[:8]}",
            arms=list(RATES),
            goal=BeatsControl("classic", tolerance=0.02),
            reward=Binary(),
            metrics={
                "refund": Metric(Binary(), guardrail=NoWorseThan("classic", by=0.1, tolerance=0.05, minimize=True)),
                "revenue": Metric(Bounded(0, 200, clip=True), missing=0),  # It is measured, and decides nothing.
            },
            delta=0.01,
            window=timedelta(days=3),
            missing=0,  # No purchase, and no refund, within the window.
            grace=timedelta(hours=1),  # Rewards travel in batches, and can wait out an outage.
            lease=timedelta(minutes=10),
            steady=True,  # These visitors have no weekends. For real ones, leave it out and wait for a whole week.
        )
        async with await experiment.local(fallback="classic") as local:
            await send_visitors(local, until=lambda _: local.result)
            status = await experiment.status()
            tables = status.arms, status.metrics["revenue"].arms, status.metrics["refund"].arms
            for bought, spent, refunded in zip(*tables, strict=True):
                figures = f"{bought.mean.value:4.0%} buy, {spent.mean.value:5.2f} a visitor"
                print(f"{bought.arm:10} {figures}, {refunded.mean.value:4.0%} refund: {refunded.standing or '-'}")
            print(status.result.certificate.claim)
            if status.result.arm is None:
                return
            await experiment.rollout(status.result.arm, holdout=0.2)
            await local.flush()  # Otherwise it follows at its next renewal.
            await send_visitors(local, until=lambda sent: sent == AFTER_THE_ROLLOUT)
        status = await experiment.status()  # Closing the assigner has sent all that it had.
        points = 100 * status.rollout.lift.value
        print(f"Rolled out {status.rollout.arm!r}. Over the holdout its lift is {points:+.0f} points.")
        await experiment.cancel()  # This ends the holdout. The result and the rollout stand.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default=os.environ.get("STOPRULE_LISTEN", "127.0.0.1:50051"))
    asyncio.run(main(parser.parse_args().address))
