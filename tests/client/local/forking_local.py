"""A program that forks four workers at each stage of an assigner's life, and prints what became of them."""

import asyncio
import json
import multiprocessing
import os
import signal
import sys

from stoprule.client import AsyncClient, Client, StopruleError

address, name = sys.argv[1:]
forks = multiprocessing.get_context("fork")


def in_workers(stage, work):
    def attempt():
        signal.alarm(60)
        try:
            outcomes.put("worked" if work().is_new else "not enrolled")
        except StopruleError as error:
            outcomes.put(str(error))
        client.close()

    outcomes = forks.SimpleQueue()
    workers = [forks.Process(target=attempt) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0, stage
    print(json.dumps([stage, [outcomes.get() for _ in workers]]), flush=True)


def assign(client):
    with client.experiment(name).local() as local:
        return local.assign(os.getpid())


async def start():
    return await (await async_client.experiment(name)).local()


async def assign_async():
    async with await start() as local:
        return await local.assign(os.getpid())


client, async_client = Client(address), AsyncClient(address)
in_workers("unused", lambda: assign(client))
in_workers("unused async", lambda: asyncio.run(assign_async()))
local = client.experiment(name).local()
in_workers("used", lambda: local.assign(os.getpid()))
in_workers("new while open", lambda: assign(Client(address)))
local.close()
in_workers("new", lambda: assign(Client(address)))
async_local = asyncio.run(start())
in_workers("used async", lambda: asyncio.run(async_local.assign(os.getpid())))
local = client.experiment(name).local()
local.assign("parent")
local.report("parent", 1)  # Only the exit sends it.
