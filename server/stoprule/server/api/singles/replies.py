"""What the replies of a lone call and of a group have in common."""

from stoprule.server.api.changes import encoder
from stoprule.server.api.singles.rows import Assigned, Outcome
from stoprule.server.machine.engine import Experiment
from stoprule.v1.pulls_pb2 import NextResponse
from stoprule.wire.codecs.pulls_codec import assigned_to_proto, pull_to_proto
from stoprule.wire.types.replies import Fate, Pull


def next_reply(experiment: Experiment, outcome: Assigned | Pull, has_result: bool) -> NextResponse:
    if isinstance(outcome, tuple):
        pull_id, arm, is_new, result = outcome
        if not result:
            return assigned_to_proto(arm, pull_id, is_new=is_new)
        outcome = Pull(arm, pull_id, is_new, result=result)
    return pull_to_proto(outcome, encoder(experiment, has_result=has_result))


def counts(outcome: Outcome) -> bool:
    """Whether it needs a receipt. With a small share of the traffic, most calls leave nothing behind."""
    return outcome[2] if isinstance(outcome, tuple) else isinstance(outcome, Fate) and outcome is not Fate.EXCLUDED
