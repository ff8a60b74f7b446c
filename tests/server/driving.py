"""Drives an experiment through the generated stub, so that nothing is checked or retried on the caller's side."""

import grpc
import numpy as np
import pytest

from stoprule.policies.design.goals import BestArm
from stoprule.policies.design.rewards import Binary
from stoprule.v1 import pulls_pb2, service_pb2, steering_pb2
from stoprule.wire.codecs.pulls_codec import FATES, batch_from_proto, pull_from_proto
from stoprule.wire.codecs.settings_codec import settings_to_proto
from stoprule.wire.codecs.status_codec import status_from_proto
from stoprule.wire.types.settings import Settings

USUAL = {"arms": ("a", "b"), "goal": BestArm(), "reward": Binary(), "seed": 1}


def creation(name, request_id="", **settings):
    message = settings_to_proto(Settings(**USUAL | settings))
    return service_pb2.CreateExperimentRequest(name=name, settings=message, request_id=request_id)


def create(server, name, **settings):
    reply = server.stub.CreateExperiment(creation(name, **settings), timeout=60)
    return Driver(server, name, reply.experiment.uid)


def refusal(code, call, *arguments, **options):
    """The error of a call that must fail with this code."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    assert caught.value.code().name == code, caught.value.details()
    return caught.value


def coins(rates, seed=0):
    """Gives a 0 or a 1 for each arm in a list."""
    rng = np.random.default_rng(seed)
    return lambda arms: (rng.random(len(arms)) < [rates[arm] for arm in arms]).astype(float).tolist()


class Driver:
    def __init__(self, server, name, uid=""):
        self.server, self.name, self.uid = server, name, uid

    def call(self, method, **fields):
        request = (vars(pulls_pb2) | vars(service_pb2) | vars(steering_pb2))[f"{method}Request"]
        return getattr(self.server.stub, method)(request(name=self.name, uid=self.uid, **fields), timeout=60)

    def status(self):
        return status_from_proto(self.call("GetExperiment").experiment)

    def next(self, **fields):
        return pull_from_proto(self.call("Next", **fields))

    def next_batch(self, count, **fields):
        return batch_from_proto(self.call("NextBatch", count=count, **fields))

    def report(self, pull_id, reward, **fields):
        return FATES.from_proto(self.call("Report", pull_id=pull_id, reward=reward, **fields).fate)

    def report_batch(self, ids, rewards, **fields):
        reply = self.call("ReportBatch", pull_ids=ids, rewards=rewards, **fields)
        return [FATES.from_proto(fate) for fate in reply.fates]

    def update(self, weights, **fields):
        return status_from_proto(self.call("UpdateExperiment", weights=weights, **fields).experiment)

    def delete(self):
        self.call("DeleteExperiment")

    def play(self, measure, count):
        """Ask for one batch, and report it."""
        batch = self.next_batch(count)
        self.report_batch(batch.ids, measure(batch.arms))
        return batch

    def finish(self, measure=None, count=100):
        """Play until there is a result. By default the arm "b" always wins."""
        for _ in range(1_000):
            if result := self.play(measure or coins({"a": 0, "b": 1}), count).result:
                return result
        raise AssertionError("the experiment did not end")
