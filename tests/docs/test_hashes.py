"""The published hashes, by which others check their own assigners."""

import json

from stoprule.client import Layer
from stoprule.wire.types.lease import LayerBounds, assign, bucket, enters
from tests.support.docs import ROOT

VECTORS = json.loads((ROOT / "proto" / "hash-vectors.json").read_text(encoding="utf-8"))


def test_the_hash_gives_the_published_arms():
    salt, bounds, units = VECTORS["arms"].values()
    assert len(units) == 5
    for unit, number, arm in map(dict.values, units):
        assert (bucket(salt, unit), assign(salt, unit, bounds)) == (number, arm)


def test_the_traffic_hash_admits_the_published_units():
    salt, bound, units = VECTORS["traffic"].values()
    assert len(units) == 5
    for unit, number, verdict in map(dict.values, units):
        assert (bucket(f"traffic:{salt}", unit), enters(salt, unit, bound)) == (number, verdict)


def test_the_layer_s_hash_admits_the_published_units():
    salt, low, high, units = VECTORS["layer"].values()
    bounds = Layer("checkout-page", 0.25, 0.75).bounds
    assert (bounds, len(units)) == (LayerBounds(salt, low, high), 6)
    for unit, number, verdict in map(dict.values, units):
        assert (bucket(salt, unit), bounds.holds(unit)) == (number, verdict)
        assert LayerBounds(salt, number, number + 1).holds(unit)
        assert not LayerBounds(salt, 0, number).holds(unit)
