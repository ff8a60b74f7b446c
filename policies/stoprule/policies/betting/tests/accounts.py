"""The accounts of tests about the average. They can be valued at any time, and the calendar decides when they are."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from stoprule.policies.betting.bets.average import Average
from stoprule.policies.betting.bets.nulls import Nulls
from stoprule.policies.betting.bets.stakes import Grid
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.readings import Curves


class Terms(NamedTuple):
    """What the accounts are of."""

    average: Average
    grid: Grid
    nulls: Nulls
    legs: Ints
    least_share: float
    keeps_losses: bool
    """Whether a period that does not count still lowers a wealth that it would have lowered."""

    def worth(self, accounts: Floats) -> tuple[Floats, Curves]:
        return self.average.worth(self.nulls, self.legs, accounts)


@dataclass
class Accounts:
    """A period counts for a test only if it was whole, and its legs had their share throughout. It is stored."""

    closed: Floats
    running: Floats
    unbroken: Bools
    """Whether the running period still counts."""
    periods: Ints
    """How many have counted."""
    curves: Curves | None = None
    """As of the last period's end."""
    losses: Floats | None = None
    """By kind, test and stake: the log-wealth that was lost before a restart, or in periods that do not count."""

    @classmethod
    def start(cls, terms: Terms) -> Self:
        tests = terms.legs.shape[-1]
        blank = terms.average.blank(len(terms.nulls.bounds), tests)
        return cls(blank, blank.copy(), np.ones(tests, dtype=bool), np.zeros(tests, dtype=np.int64))

    def enter(self, terms: Terms, epoch: Epoch) -> None:
        if epoch.restarts:
            self._restart(terms)
        if epoch.tally.count.any() or epoch.missing.any():
            served = (epoch.shares[terms.legs[:, 0]] >= terms.least_share * (1 - 1e-6)).all(axis=0)
            self.unbroken &= served
            if len(tests := np.flatnonzero(served if terms.keeps_losses else self.unbroken)):
                account = terms.average.account(terms.nulls, terms.legs[..., tests], epoch)
                self.running[:, :, tests] = terms.average.joined(self.running[:, :, tests], account)
        if epoch.closes and epoch.closes.count:
            self._close(terms, self.unbroken & (not epoch.closes.skipped), epoch.closes.count)

    def worth(self, terms: Terms) -> tuple[Floats, Curves]:
        """The log-wealth on each stake as of the last period's end, and how it would move with the null."""
        parts, curves = terms.worth(self.closed)
        return parts if self.losses is None else parts + self.losses, curves

    def so_far(self, terms: Terms) -> "Accounts":
        """As if the running period had ended, and counted."""
        return replace(self, closed=terms.average.joined(self.closed, self.running))

    def _close(self, terms: Terms, counted: Bools, periods: int) -> None:
        if terms.keeps_losses and not counted.all():
            lost = np.minimum(terms.worth(self.running)[0], 0) * ~counted[:, None]
            self.losses = lost if self.losses is None else self.losses + lost
        self.closed[:, :, counted] = terms.average.joined(self.closed[:, :, counted], self.running[:, :, counted])
        self.periods[counted] += periods
        self.running[:], self.unbroken[:] = 0, True

    def _restart(self, terms: Terms) -> None:
        """Each wealth goes on from the lesser of 1 and its value, spread afresh. A start from 1 would be new delta."""
        parts, _ = self.so_far(terms).worth(terms)
        self.losses = np.repeat(np.minimum(terms.grid.mix(parts), 0)[..., None], parts.shape[-1], axis=-1)
        self.closed[:], self.running[:], self.unbroken[:], self.periods[:] = 0, 0, True, 0
