"""Arbitrary requests: sensible ones for the experiments that exist, with some fields then set to anything at all."""

import math
from datetime import timedelta

from google.protobuf.message_factory import GetMessageClass

from stoprule.policies import AboveThreshold, BeatsControl, BestArm, Binary, Bounded, Continuous, SubGaussian, available
from stoprule.v1 import service_pb2
from stoprule.wire.codecs.settings_codec import settings_to_proto
from stoprule.wire.types.lease import assign
from stoprule.wire.types.settings import Settings
from tests.support.joined import groups_of

METHODS = service_pb2.DESCRIPTOR.services_by_name["ExperimentService"].methods_by_name
ARMS, NAMES, HOUR = ("a", "b", "c"), ("x", "y", "z"), timedelta(hours=1)
FREQUENT = [
    "CreateExperiment",
    "Next",
    "NextBatch",
    "Report",
    "ReportBatch",
    "ReportBatch",
    "LeaseWeights",
    "ExposeUnits",
]
TEXTS = ["", "a", "b", "x", "1", "-1", "é\n<script>", "\0", "9" * 30, "x" * 300, "'; DROP TABLE pulls; --"]
FLOATS = [0, 1, -1, 0.5, 1e-320, 1e-12, 1e100, -1e100, 1e308, math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, 7, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 10**15]


class Requests:
    def __init__(self, rng):
        self.rng = rng
        self.ids = {name: [] for name in NAMES}
        self.leases = {}

    def next(self):
        rng = self.rng
        method = rng.choice(FREQUENT if rng.random() < 0.75 else [name for name in METHODS if name != "Watch"])
        request, name = GetMessageClass(METHODS[method].input_type)(), rng.choice(NAMES)
        if method == "ForgetUnit":
            request.unit = str(rng.randrange(400))
        elif method == "JoinCalls":
            for part, own in zip(rng.choices(["Next", "Report"], k=4), rng.choices(NAMES, k=4), strict=True):
                kind = GetMessageClass(METHODS[part].input_type)
                request.groups.extend(groups_of([kind(name=own, **self._sensible(part, own)) for _ in range(4)]))
        elif method != "ListExperiments":
            request.MergeFrom(type(request)(name=name, **self._sensible(method, name)))
        if hasattr(request, "request_id") and rng.random() < 0.3:
            request.request_id = str(rng.randrange(300))
        while rng.random() < 0.3:
            self._spoil(request)
        return method, request

    def hear(self, method, request, reply):
        if method == "NextBatch":
            self.ids.setdefault(request.name, []).extend(reply.pull_ids)
        elif method == "Next":
            self.ids.setdefault(request.name, []).append(reply.assigned.pull_id)
        elif method == "LeaseWeights" and reply.version:
            self.leases[request.name] = reply

    def _sensible(self, method, name):
        rng, ids = self.rng, self.ids[name][-120:] or [1]
        units, shares = [str(rng.randrange(400)) for _ in range(30)], {arm: rng.choice([0, 0.3, 1]) for arm in ARMS}
        lease = self.leases.get(name)
        match method:
            case "CreateExperiment":
                return {"settings": settings_to_proto(self._settings())}
            case "Next":
                return rng.choice([{}, {"unit": units[0]}])
            case "NextBatch":
                return rng.choice([{"count": 40}, {"units": units}])
            case "Report":
                return rng.choice([{"pull_id": rng.choice(ids)}, {"unit": units[0]}]) | {"reward": 1}
            case "ReportBatch":
                key, items = rng.choice([("pull_ids", ids), ("pull_ids", ids), ("units", units)])
                return {key: items, "rewards": [rng.random() < 0.7 for _ in items]}
            case "ResolvePulls":
                return {"pull_ids": ids[-20:], "resolution": rng.choice([1, 2])}
            case "ExposeUnits" if lease:
                arms = [assign(lease.salt, unit, lease.bounds) for unit in units]
                return {"units": units, "versions": [lease.version] * len(units), "arm_indexes": arms}
            case "ReportAggregate":
                sums = {arm: {"count": 10, "sum": 4, "sum_of_squares": 4} for arm in ARMS}
                return {"cohort": units[0], "weights": dict.fromkeys(ARMS, 1), "sums": sums}
            case "UpdateExperiment":
                limit = {rng.choice(["floors", "caps"]): {"shares": {"a": rng.random()}}}
                targeting = {"traffic": rng.random(), "overrides": {"arms": dict.fromkeys(units, "b")}}
                return rng.choice([{"weights": shares}, limit, targeting, {"hold_expiry": rng.random() < 0.5}])
            case "AliasUnits":
                return {"units": units[:15], "others": units[15:]}
            case "RetireArm":
                return {"arm": rng.choice(ARMS)}
        return {}

    def _settings(self):
        rng = self.rng
        reward = rng.choice([Binary(), Bounded(0, 2), SubGaussian(1), Continuous()])
        missing = rng.choice(["discard", *([0, "worst"] if reward.is_bounded else [])])
        windowed = {"window": HOUR, "missing": missing, "combine": rng.choice(["first", "max"])}
        return Settings(
            arms=ARMS,
            goal=rng.choice([AboveThreshold(0.5, 0.1), BeatsControl("a", 0, 0.1, rng.random() < 0.5), BestArm(0.1)]),
            reward=reward,
            policy=rng.choice(["auto", "fixed"] if rng.random() < 0.8 else available()),
            seed=1,
            **rng.choice([{}, {"max_backlog": 50}, windowed, windowed | {"lease": HOUR}]),
            **rng.choice([{}, {}, {"max_pulls": 150}, {"deadline": 5 * HOUR}, {"min_duration": 3 * HOUR}]),
        )

    def _spoil(self, message):
        if not message.DESCRIPTOR.fields:
            return
        field = self.rng.choice(message.DESCRIPTOR.fields)
        part = getattr(message, field.name)
        if self.rng.random() < 0.2:
            message.ClearField(field.name)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            key, value = self.rng.choice(TEXTS), field.message_type.fields_by_name["value"]
            if value.message_type:
                self._spoil(part[key])
            else:
                part[key] = self._anything(value)
        elif field.message_type and field.is_repeated:
            self._spoil(self.rng.choice(part) if part else part.add())
        elif field.message_type:
            part.SetInParent()
            self._spoil(part)
        elif field.is_repeated:
            part[self.rng.choice([slice(0, 0), slice(0, 1)])] = [self._anything(field)]
        else:
            setattr(message, field.name, self._anything(field))

    def _anything(self, field):
        if field.type == field.TYPE_STRING:
            return self.rng.choice(TEXTS)
        if field.type == field.TYPE_BOOL:
            return self.rng.random() < 0.5
        if field.type == field.TYPE_DOUBLE:
            return self.rng.choice(FLOATS)
        number = self.rng.choice(INTEGERS if field.type == field.TYPE_INT64 else INTEGERS[:7])
        return number % 2**32 if field.type == field.TYPE_UINT32 else number
