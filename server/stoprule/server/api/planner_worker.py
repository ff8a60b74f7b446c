"""The process that makes one plan: a PlanRequest on standard input, and a PlanResponse on standard output."""

import json
import os
import signal
import sys

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.planner.planner import forecast
from stoprule.v1.planner_pb2 import PlanRequest
from stoprule.wire.codecs.plan_codec import forecast_to_proto, proposal_from_proto

REFUSED = 3
"""The exit code when the output is a field and its problem, in JSON."""


def main(seconds: float) -> int:
    signal.setitimer(signal.ITIMER_REAL, seconds)  # The alarm ends it even if the server has died.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which lets calls finish.
    os.nice(5)  # Pulls and rewards come first.
    try:
        reply = forecast_to_proto(forecast(proposal_from_proto(PlanRequest.FromString(sys.stdin.buffer.read()))))
    except InvalidArgumentError as error:
        json.dump([error.field, error.problem], sys.stdout)
        return REFUSED
    sys.stdout.buffer.write(reply.SerializeToString())
    return 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
