"""The accounts of tests about the average. Their wealths move only at the end of a period, and by whole periods."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stoprule.policies.betting.bets.average import Average
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.readings import Curves


@dataclass
class Accounts:
    """A period counts for a test only if its legs had their share in all of it. It is stored."""

    closed: Floats
    running: Floats
    unbroken: Bools
    """Whether the running period still counts."""
    periods: Ints
    """How many have counted."""
    curves: Curves | None = None
    """As of the last period's end."""

    @classmethod
    def start(cls, average: Average, kinds: int, tests: int) -> Self:
        blank = average.blank(kinds, tests)
        return cls(blank, blank.copy(), np.ones(tests, dtype=bool), np.zeros(tests, dtype=np.int64))

    def enter(self, average: Average, nulls: Nulls, legs: Ints, epoch: Epoch, least_share: float) -> None:
        if epoch.tally.count.any() or epoch.missing.any():
            self.unbroken &= (epoch.shares[legs[:, 0]] >= least_share * (1 - 1e-6)).all(axis=0)
            if len(tests := np.flatnonzero(self.unbroken)):
                account = average.account(nulls, legs[..., tests], epoch)
                self.running[:, :, tests] = average.joined(self.running[:, :, tests], account)
        if epoch.closes:
            tests = np.flatnonzero(self.unbroken)
            self.closed[:, :, tests] = average.joined(self.closed[:, :, tests], self.running[:, :, tests])
            self.periods[tests] += epoch.closes.count
            self.running[:], self.unbroken[:] = 0, True
