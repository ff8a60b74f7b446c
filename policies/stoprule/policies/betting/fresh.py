"""With no period: once a difference between arms has drifted, an answer that rests on it needs fresh evidence too.

It only ever withholds an answer, so delta holds whatever the check for drift does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.levels import levels_of, needs_pairs
from stoprule.policies.betting.tests.table import FieldRows, coarse
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.betting.versions import Version
from stoprule.policies.checks.drift_check import DriftCheck
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Ints
from stoprule.policies.core.details import NO_DETAIL
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.verdicts import Rejection, Verdict
from stoprule.policies.design.design import Design


@dataclass(frozen=True)
class _Saved:
    check: DriftCheck
    drifted: Bools
    restarts: int
    evidence: bytes | None


class FreshEvidence:
    """The goal's tests on the pulls since the latest drift was found. After restart j they run at delta / 2^j."""

    def __init__(self, design: Design, version: Version, check: DriftCheck) -> None:
        self._design, self._version, self._check = design, version, check
        self._drifted = np.zeros(check.pairs.shape[1], dtype=bool)
        self.evidence: TrackEvidence | None = None
        self.restarts = 0

    @classmethod
    def start(cls, design: Design, version: Version) -> Self | None:
        check = DriftCheck.start(design, version.drift_level) if version.drift_level else None
        return cls(design, version, check) if check else None

    def fold(self, epoch: Epoch, adjusted: Tally) -> None:
        """`adjusted` is the epoch's tally, less what a covariate explains."""
        if self.evidence:
            self.evidence.fold(replace(epoch, detail=NO_DETAIL))
        self._check.fold(self._design, adjusted)
        if (pair := self._check.found) is not None:
            self._check.start_again(pair)
            self._drifted[pair] = True
            if not self._is_warming_up(self._check.pairs[:, pair]):
                self.restarts += 1
                self.evidence = self._new_evidence()

    def relied_on(self, verdict: Verdict) -> list[Rejection]:
        """The tests of the goal that are behind the verdict, and are of a pair that has drifted."""
        drifted = {frozenset(pair) for pair in self._check.pairs[:, self._drifted].T.tolist()}
        return [test for test in verdict.evidence if not test.question and self._legs(test) in drifted]

    def awaited(self, verdict: Verdict) -> Bools:
        """The legs of those of the tests that the fresh evidence has yet to bear out."""
        arms = np.zeros(len(self._design.arms), dtype=bool)
        for test in self.relied_on(verdict):
            arms[list(self._legs(test))] |= not self._bears_out(test)
        return arms

    def save(self) -> bytes:
        evidence = self.evidence.save() if self.evidence else None
        return codec.encode(_Saved(self._check, self._drifted, self.restarts, evidence))

    def restore(self, state: bytes) -> None:
        saved = codec.decode(state, _Saved)
        self._check, self._drifted, self.restarts = saved.check, saved.drifted, saved.restarts
        if saved.evidence:
            self.evidence = self._new_evidence()
            self.evidence.restore(saved.evidence)

    def _is_warming_up(self, arms: Ints) -> bool:
        """It is then as fresh as any. An arm that was once ready may cease to be, so it must have won nothing too."""
        if not self.evidence or self.evidence.bets.known.ready[arms].all():
            return False
        rows = self.evidence.tests.rows(joint=False)
        wealths = rows.statistic[np.isin(rows.answers, arms)] if isinstance(rows, FieldRows) else rows.statistic
        return not (coarse(wealths[:, arms]) > 0).any()

    def _legs(self, test: Rejection) -> frozenset[int]:
        return frozenset(leg for leg in (test.arm, test.rival, self._design.control) if leg is not None)

    def _bears_out(self, test: Rejection) -> bool:
        assert self.evidence
        if isinstance(tests := self.evidence.tests, BarTests):
            rows = tests.rows(joint=False)
            return bool(rows.statistic[test.side, test.arm] >= rows.threshold[test.side, test.arm])
        return not tests.challengers(np.array([test.rival]))[0, test.arm]

    def _new_evidence(self) -> TrackEvidence:
        design = replace(self._design, delta=self._design.delta_after(self.restarts))
        levels = levels_of(design, self._version)
        return TrackEvidence(design.questions[0].design, self._version, levels, pairs=needs_pairs(design))
