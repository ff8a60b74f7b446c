"""What the releases stored and exported, in frozen/, and the scenarios that they ran for it.

A release created a pin's experiments and ran their first days. Its store was then frozen, and it ran the other days on
a copy. Today's code never creates these experiments: it only verifies the exports, and runs the other days too.
So the scenarios use only the client and gRPC, and a change to one needs new files from `tests.release.maker`.
"""

import json
import lzma
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.release.scenarios import basics, features, troubles

FOLDER = Path(__file__).parent / "frozen"


@dataclass(frozen=True)
class Pin:
    name: str
    scenarios: dict
    frozen_after: int
    days: int

    @property
    def store(self):
        return FOLDER / self.name / "half-run.db.xz"

    @cached_property
    def exports(self):
        """The text of each scenario's export, once the release had run it to its end."""
        return self.read("exports")

    def read(self, part):
        return json.loads(lzma.decompress((FOLDER / self.name / f"{part}.json.xz").read_bytes()))

    def write(self, part, content):
        (FOLDER / self.name).mkdir(exist_ok=True)
        (FOLDER / self.name / f"{part}.json.xz").write_bytes(lzma.compress(json.dumps(content).encode()))


FIRST = Pin("first", basics.SCENARIOS | basics.ALARMS, 0, basics.DAYS)
"""The first release's, in format 1. It has no readings, and no receipts that can be asked for."""
UPGRADED = Pin("upgraded", {name: basics.SCENARIOS[name] for name in basics.UPGRADED}, 0, basics.DAYS)
"""Both releases ran day 0, one after the other. So this store of format 2 holds pulls and receipts of format 1."""
SECOND = Pin("second", basics.UNDER_VERSION_2, 0, basics.DAYS)
FEATURES = Pin("features", features.SCENARIOS, features.FROZEN_AFTER, features.DAYS)
TROUBLES = Pin("troubles", troubles.SCENARIOS, features.FROZEN_AFTER, features.DAYS)
PINS = {pin.name: pin for pin in (FIRST, UPGRADED, SECOND, FEATURES, TROUBLES)}
EDGES = Pin("edges", {}, 0, 0)
"""It has only the exports of `scenarios.edges`."""
