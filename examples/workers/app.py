"""A WSGI app whose workers assign users locally, and remember their arms in Redis. README.md says how to run it."""

import logging
import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import parse_qs

from stoprule.client import Assigner, BeatsControl, Binary, Client, Experiment, InvalidArgumentError, StopruleError
from stoprule.client.redis import RedisStore

ADDRESS = os.environ.get("STOPRULE_LISTEN", "127.0.0.1:50051")
REWARDS = {"/buy": 1, "/leave": 0}  # A real app needs no /leave, as `missing=0` says the same a day later.
store = RedisStore(os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"))

# With --preload this runs in the master. A connection cannot cross a fork, so it has a client of its own.
with Client(ADDRESS) as setup:
    setup.create(
        "basket",
        arms=["old", "new"],
        goal=BeatsControl("old", tolerance=0.02),
        reward=Binary(),
        window=timedelta(days=1),
        grace=timedelta(hours=1),
        lease=timedelta(minutes=10),
        steady=True,  # So that the example ends soon. For real users, leave it out and wait for a whole week.
        missing=0,
        after_result="keep",  # Users keep their arms until someone calls `rollout`.
        exist_ok=True,  # The app also boots once there is a result.
    )

client = Client(ADDRESS, timeout=15)  # It connects on first use, which is in a worker.


@cache
def basket() -> Experiment:
    return client.experiment("basket")


@cache
def local() -> Assigner:
    """This worker's assigner. It sends what it has queued when the worker exits."""
    return basket().local(store=store)


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
    """GET /?user=ID gives the user's arm, and POST /buy?user=ID or /leave?user=ID says what became of the visit."""
    user = parse_qs(environ["QUERY_STRING"]).get("user", [""])[0]
    reward = REWARDS.get(environ["PATH_INFO"])
    status, page = "200 OK", "old" if reward is None else "thanks"
    try:
        if reward is None:
            page = local().assign(user).arm
        else:
            basket().report(unit=user, reward=reward)
    except InvalidArgumentError as error:
        status, page = "400 Bad Request", str(error)
    except StopruleError:  # The shop stays open without its experiment.
        logging.exception("the experiment is out of reach")
    start_response(status, [("Content-Type", "text/plain; charset=utf-8"), ("X-Worker", str(os.getpid()))])
    return [page.encode()]
