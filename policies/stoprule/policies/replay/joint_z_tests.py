"""The tests of one cumulative snapshot on several metrics, at the levels of the joint decision."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stoprule.policies.betting.v1 import claims
from stoprule.policies.betting.v2 import wording
from stoprule.policies.betting.v2.guardrails import joint_levels
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.results import Evidence
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.policy import Verdict
from stoprule.policies.replay.findings import Cohort
from stoprule.policies.replay.z_tests import quantile, scores


@dataclass(frozen=True)
class _Bar:
    """One metric's tests of every arm. A control passes or fails its own bar untested."""

    metric: str | None
    design: Design
    above: Floats
    below: Floats


class JointTests:
    def __init__(self, design: Design, snapshot: Cohort, level: float) -> None:
        self._design, self._snapshot = design, snapshot
        self._field = design.goal.contest is Contest.FIELD
        self._candidates = [arm for arm in range(len(design.arms)) if arm != design.control]
        asked = [*[(None, design)] * (not self._field), *design.guardrails.items()]
        levels = joint_levels(design.goal.contest, level, len(self._candidates), len(asked))
        self._above, self._below = quantile(levels.above), quantile(levels.below)
        self._pair = quantile(levels.pair) if self._field else np.inf
        self._bars = [self._bar(metric, own) for metric, own in asked]

    def verdict(self) -> Verdict | None:
        design, main = self._design, self._snapshot.tally
        for arm in sorted(self._candidates, key=lambda arm: -design.goal.sign * main.mean[arm]):
            if all(bar.above[arm] >= self._above for bar in self._bars) and (held := self._holds_off(arm)) is not None:
                return Verdict(arm, (*self._passes(arm), *held), self._refutation())
        if not all(map(self._is_out, self._candidates)):
            return None
        return Verdict(None, tuple(test for arm in self._candidates for test in self._fails(arm)), self._refutation())

    def claim(self, arm: int | None) -> list[str]:
        """Its sentences, of which the first is about the goal."""
        design = self._design
        if arm is None:
            reasons = {other: self._worst(other).metric for other in self._candidates}
            return [wording.none_qualifies(design), wording.put_out(design, reasons)]
        passed = [wording.on_metric(bar.metric, claims.claim(bar.design, arm)) for bar in self._tested(arm)]
        return [wording.best_safe(design, arm), *passed] if self._field else passed

    def _bar(self, metric: str | None, own: Design) -> _Bar:
        tally, arms, goal = self._snapshot.of(metric), np.arange(len(own.arms)), own.goal
        above = scores(own, tally, arms, own.control, goal.bar(), self._above)
        below = -scores(own, tally, arms, own.control, goal.bar(tolerant=True), self._below)
        if own.control is not None:
            above[own.control], below[own.control] = (np.inf, 0) if goal.admits_control else (0, np.inf)
        return _Bar(metric, own, above, below)

    def _holds_off(self, answer: int) -> list[Evidence] | None:
        """For the best arm, each other must be beaten or out."""
        design, evidence = self._design, list[Evidence]()
        if not self._field:
            return evidence
        arms, bar = np.arange(len(design.arms)), design.goal.bar(tolerant=True)
        for arm, z in enumerate((-scores(design, self._snapshot.tally, arms, answer, bar, self._pair)).tolist()):
            if arm != answer and z >= self._pair:
                evidence.append(Evidence(wording.beats(design, arm, answer), z, self._pair))
            elif arm != answer:
                if not self._is_out(arm):
                    return None
                evidence += self._fails(arm)
        return evidence

    def _tested(self, arm: int) -> list[_Bar]:
        return [bar for bar in self._bars if bar.design.control != arm]

    def _worst(self, arm: int) -> _Bar:
        return max(self._bars, key=lambda bar: bar.below[arm])

    def _is_out(self, arm: int) -> bool:
        return bool(self._worst(arm).below[arm] >= self._below)

    def _passes(self, arm: int) -> Iterator[Evidence]:
        for bar in self._tested(arm):
            null = claims.no_better(bar.design, arm, bar.design.goal.margin)
            yield Evidence(wording.on_metric(bar.metric, null), float(bar.above[arm]), self._above)

    def _fails(self, arm: int) -> Iterator[Evidence]:
        if (bar := self._worst(arm)).design.control != arm:
            null = claims.better(bar.design, arm, bar.design.goal.margin + bar.design.goal.tolerance)
            yield Evidence(wording.on_metric(bar.metric, null), float(bar.below[arm]), self._below)

    def _refutation(self) -> str | None:
        for metric, own in self._design.guardrails.items():
            if own.goal.relative and self._snapshot.of(metric).mean[own.control] < 0:
                return wording.negative_control(metric)
        return None
