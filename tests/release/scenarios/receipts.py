"""Requests with known ids, which a release answers and today's server must answer alike when they come again."""

from base64 import b64decode, b64encode

from google.protobuf.message_factory import GetMessageClass

from stoprule.client import BestArm, Binary
from stoprule.v1 import pulls_pb2, service_pb2

METHODS = service_pb2.DESCRIPTOR.services_by_name["ExperimentService"].methods_by_name
LARGE = 6_000
"""A batch that the server takes in several parts, each with a receipt of its own."""


async def leave(client, stub, label):
    """Gives each call as its method, and its request and reply in base 64."""
    calls, name = [], "receipts"

    async def call(method, **fields):
        request_id = f"{label}-{len(calls)}"
        request = GetMessageClass(METHODS[method].input_type)(name=name, request_id=request_id, **fields)
        reply = await getattr(stub, method)(request)
        calls.append([method, *(b64encode(message.SerializeToString()).decode() for message in (request, reply))])
        return reply

    await client.create(name, ["a", "b"], BestArm(), Binary(), policy="fixed", max_pulls=10**6, seed=1)
    ann, bob, cy = (f"{unit}-{label}" for unit in ("ann", "bob", "cy"))
    released = (await call("Next")).assigned.pull_id
    await call("ResolvePulls", pull_ids=[released], resolution=pulls_pb2.RESOLUTION_RELEASE)
    await call("Next", unit=ann)
    await call("NextBatch", units=[ann, bob, cy])
    await call("Report", unit=ann, reward=1)
    await call("ReportBatch", units=[ann, bob, "nobody"], rewards=[1, 0, 1])
    await call("PauseExperiment")
    await call("ResumeExperiment")
    ids = (await call("NextBatch", count=LARGE if label == "0" else 10)).pull_ids
    await call("ReportBatch", pull_ids=ids, rewards=[0] * len(ids))
    return calls


async def repeat(stub, method, request, reply):
    """Gives today's reply to a call that `leave` gave, and the first."""
    request = GetMessageClass(METHODS[method].input_type).FromString(b64decode(request))
    today = await getattr(stub, method)(request)
    return today, type(today).FromString(b64decode(reply))
