"""The statistics of local assignment: true and independent splits, and the sample-ratio check."""

from collections import Counter
from contextlib import suppress
from itertools import count, islice

import pytest
from scipy.stats import chi2_contingency, chisquare

from stoprule.client.local.sticky_store import Entry
from stoprule.v1.local_pb2 import LeaseWeightsRequest
from stoprule.wire.types.lease import assign

ARMS = ["a", "b", "c"]


@pytest.fixture
def create(client, leased):
    """Makes experiments with fixed names and one seed, as the salt comes from those."""
    made = []

    def create(name, **settings):
        made.append(client.create(f"splits-{name}", **leased | {"arms": ARMS} | settings))
        return made[-1]

    yield create
    for experiment in made:
        experiment.delete()


def weights(*shares):
    return dict(zip(ARMS, shares, strict=True))


def fits(arms, *shares):
    counts = Counter(arms)
    return chisquare([counts[arm] for arm in ARMS], [len(arms) * share for share in shares]).pvalue > 0.001


def hashed(stub, experiment, units):
    lease = stub.LeaseWeights(LeaseWeightsRequest(name=experiment.name))
    salt, bounds = lease.salt, list(lease.bounds)
    return [ARMS[assign(salt, str(unit), bounds)] for unit in units]


def test_sequential_units_split_by_the_weights_independently_and_keep_their_arms(client, stub, create):
    """The hash takes all the units. The assigner takes a sample of them, and must agree with it."""
    one, other = create("one", weights=weights(0.5, 0.3, 0.2)), create("other", weights=weights(0.2, 0.2, 0.6))
    units = range(100_000)
    first, second = hashed(stub, one, units), hashed(stub, other, units)
    assert fits(first, 0.5, 0.3, 0.2)
    assert fits(second, 0.2, 0.2, 0.6)
    pairs = Counter(zip(first, second, strict=True))
    assert chi2_contingency([[pairs[row, column] for column in ARMS] for row in ARMS]).pvalue > 0.001

    local, sample = one.local(), units[::200]
    assert [local.assign(unit).arm for unit in sample] == first[::200]
    one.update(weights=weights(0.1, 0.2, 0.7))
    local.flush()
    assert [local.assign(unit).arm for unit in sample] == first[::200] != hashed(stub, one, sample)
    assert fits([local.assign(unit).arm for unit in units[1::200]], 0.1, 0.2, 0.7)
    local.close()
    assert one.status().pulls == 1_000


class Lossy(dict):
    """A store that, for some units, fails once it has written: the arm is drawn, and its exposure never sent."""

    losing = None

    def setdefault(self, key, value):
        stored = super().setdefault(key, value)
        if Entry.parse(stored).arm == self.losing and key.endswith(("0", "5")):
            raise ConnectionError
        return stored


@pytest.mark.faults
def test_moving_weights_raise_no_alarm_and_exposures_missing_from_one_arm_do(create):
    experiment, store, units = create("ratio"), Lossy(), count()
    local = experiment.local(store=store)

    def serve(*shares):
        experiment.update(weights=weights(*shares))
        local.flush()
        for unit in islice(units, 1_000):
            with suppress(ConnectionError):
                local.assign(unit)
                local.report(unit, 0)
        local.flush()
        return experiment.status().sample_ratio_alarm

    assert not any(serve(*shares) for shares in [(1, 1, 1), (8, 1, 1), (1, 3, 6)])
    store.losing = ARMS.index("b")
    assert any(serve(1 + turn % 2, 3, 1) for turn in range(12))
    assert "Sample-ratio mismatch" in experiment.cancel().result.certificate.warnings[0]
