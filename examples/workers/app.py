"""A WSGI app whose workers assign users locally, and remember their arms in Redis. README.md says how to run it."""

import logging
import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import parse_qs

from stoprule.client import Assigner, BeatsControl, Binary, Client, InvalidArgumentError, StopruleError
from stoprule.client.redis import RedisStore

ADDRESS = os.environ.get("STOPRULE_LISTEN", "127.0.0.1:50051")
store = RedisStore(os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"))

# With --preload this runs in the master. A connection cannot cross a fork, so it has a client of its own.
with Client(ADDRESS) as setup:
    setup.create(
        "basket",
        arms=["old", "new"],
        goal=BeatsControl("old", tolerance=0.02),
        reward=Binary(),
        window=timedelta(seconds=2),  # These three are short, so that the example ends soon.
        grace=timedelta(seconds=1),
        lease=timedelta(seconds=8),
        missing=0,
        after_result="keep",  # Users keep their arms until someone calls `rollout`.
        exist_ok=True,  # The app also boots once there is a result.
    )

client = Client(ADDRESS, timeout=5)  # It connects on first use, which is in a worker.


@cache
def local() -> Assigner:
    """This worker's assigner. It sends what it has queued when the worker exits."""
    return client.experiment("basket").local(store=store)


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
    """GET /?user=ID gives the user's arm, and POST /buy?user=ID is a purchase."""
    user = parse_qs(environ["QUERY_STRING"]).get("user", [""])[0]
    status, page = "200 OK", "thanks" if environ["PATH_INFO"] == "/buy" else "old"
    try:
        if environ["PATH_INFO"] == "/buy":
            local().report(user, 1)
        else:
            page = local().assign(user).arm
    except InvalidArgumentError as error:
        status, page = "400 Bad Request", str(error)
    except StopruleError:  # The shop stays open without its experiment.
        logging.exception("the experiment is out of reach")
    start_response(status, [("Content-Type", "text/plain; charset=utf-8"), ("X-Worker", str(os.getpid()))])
    return [page.encode()]
