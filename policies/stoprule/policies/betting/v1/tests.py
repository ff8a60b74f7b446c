"""What the tests of every goal have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from stoprule.policies.betting.v1.rule import Rule
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.results import Evidence
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Verdict

W = TypeVar("W")

MOST_LISTED = 100


class Tests(ABC, Generic[W]):
    """All the tests that one goal needs, with levels that keep the chance of a wrong answer within delta."""

    wealths: W
    """All that must be stored."""

    def __init__(self, design: Design, rule: Rule) -> None:
        self.design = design
        self.rule = rule

    @property
    def opened(self) -> Bools:
        """The arms whose wealths may have moved."""
        return np.ones(len(self.design.arms), dtype=bool)

    @abstractmethod
    def columns(self, arms: Ints) -> W:
        """The wealths of these arms, which include all that are opened."""

    @abstractmethod
    def set_columns(self, arms: Ints, wealths: W) -> None:
        """Take over what `columns` gave."""

    @abstractmethod
    def fold(self, epoch: Epoch) -> None:
        """Settle the bets on an oriented epoch, which the rule has not yet learned from."""

    @abstractmethod
    def verdict(self) -> Verdict | None: ...

    @abstractmethod
    def shortfall(self) -> float:
        """The nats by which the nearest answer is short, in the test that is furthest behind."""

    @abstractmethod
    def is_blocked(self, retired: Bools) -> bool:
        """Whether pulls of the other arms have nothing left to settle."""


def list_evidence(arms: Ints, null: Callable[[int], str], statistics: Floats, threshold: float) -> tuple[Evidence, ...]:
    """A test for each of the arms. Of very many, those that passed most narrowly."""
    listed = np.sort(arms[np.argsort(coarse(statistics[arms]), kind="stable")[:MOST_LISTED]])
    return tuple(Evidence(null(arm), float(statistics[arm]), threshold) for arm in listed.tolist())


def coarse(values: Floats) -> Floats:
    """Numbers of about unit size, with the last digits gone. Binary rewards often tie, and rounding must not decide."""
    return np.round(values, 9)
