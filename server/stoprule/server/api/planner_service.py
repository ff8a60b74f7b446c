"""The planner's method. Plans are made in other processes, so they hold neither the GIL nor the writer."""

import asyncio
import json
import signal
import sys
from subprocess import PIPE, Popen

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.server.api import planner_worker
from stoprule.v1 import planner_pb2
from stoprule.wire.codecs.plan_codec import proposal_from_proto
from stoprule.wire.types.failures import UnavailableError

PLANNER = planner_pb2.DESCRIPTOR.services_by_name["PlannerService"]
MOST_ARMS, MOST_POLICIES, MOST_RUNS = 1_000, 16, 1_000
MOST_AT_ONCE = 2
LONGEST_SECONDS = 20.0
"""Below the client's default timeout, so that its user hears the cause."""


class PlannerService:
    def __init__(self, seconds: float = LONGEST_SECONDS) -> None:
        self._seconds = seconds
        self._jobs: dict[bytes, asyncio.Task[planner_pb2.PlanResponse | StopruleError]] = {}

    async def Plan(self, request: planner_pb2.PlanRequest) -> planner_pb2.PlanResponse:
        _check(request)
        key = request.SerializeToString(deterministic=True)
        if key not in self._jobs:
            if len(self._jobs) >= MOST_AT_ONCE:
                raise UnavailableError(f"{MOST_AT_ONCE} other plans are being made")
            self._jobs[key] = asyncio.create_task(self._make(key))
            self._jobs[key].add_done_callback(lambda _: self._jobs.pop(key))
        # Clients give up on a silent attempt and send it again. The work goes on, for the retry to join.
        reply = await asyncio.shield(self._jobs[key])
        if isinstance(reply, StopruleError):
            raise reply
        return reply

    async def close(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)

    async def _make(self, request: bytes) -> planner_pb2.PlanResponse | StopruleError:
        """It returns its error, because nobody may be left to catch one."""
        command = sys.executable, "-P", "-m", planner_worker.__name__, str(self._seconds)
        worker = Popen(command, stdin=PIPE, stdout=PIPE)  # The event loop's own way forks, which gRPC may not survive.
        try:
            output, _ = await asyncio.to_thread(worker.communicate, request)
        except asyncio.CancelledError:
            worker.kill()
            await asyncio.to_thread(worker.wait)
            raise
        if worker.returncode == 0:
            return planner_pb2.PlanResponse.FromString(output)
        if worker.returncode == planner_worker.REFUSED:
            return InvalidArgumentError(*json.loads(output))
        if worker.returncode == -signal.SIGALRM:
            advice = "ask for fewer runs or policies, set max_pulls, or run `stoprule plan`, which has no limit"
            return InvalidArgumentError("runs", f"they take more than the server's {self._seconds:g} s; {advice}")
        return StopruleError(f"the planner's process ended with code {worker.returncode}")


def _check(request: planner_pb2.PlanRequest) -> None:
    sizes = {
        "means": (max(len(request.means), request.lift.arms), MOST_ARMS, "arms"),
        "policies": (len(request.policies), MOST_POLICIES, "policies"),
        "runs": (request.runs, MOST_RUNS, "runs"),
    }
    for field, (size, most, what) in sizes.items():
        if size > most:
            raise InvalidArgumentError(field, f"the server plans for at most {most:,} {what}, not {size:,}")
    proposal_from_proto(request)
