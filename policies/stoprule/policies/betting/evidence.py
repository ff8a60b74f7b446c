"""All the evidence of an experiment: a part for the goal and one for each guardrail, under one decision."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stoprule.policies.betting.decision import decide_in_full, listed
from stoprule.policies.betting.gate import held_back, reaches
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.levels import levels_of, needs_pairs
from stoprule.policies.betting.tests.table import Table
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.betting.versions import Version
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Floats
from stoprule.policies.core.claims import Coverage
from stoprule.policies.core.details import Detail, Observed
from stoprule.policies.core.epochs import Epoch
from stoprule.policies.core.tracks import Track
from stoprule.policies.core.verdicts import Verdict
from stoprule.policies.design.design import SMALLEST_DELTA, Design


class JointEvidence:
    def __init__(self, design: Design, version: Version) -> None:
        self.design, self.version = design, version
        levels, pairs = levels_of(design, version), needs_pairs(design)
        designs = [question.design for question in design.questions]
        if design.guardrails:  # The questions share the part of delta that pays for a first cohort's centres.
            designs = [replace(own, delta=max(design.delta / len(designs), SMALLEST_DELTA)) for own in designs]
        self.parts = [TrackEvidence(own, version, levels, pairs=pairs) for own in designs]
        """For each of the design's `questions`."""
        self.main = self.parts[0]
        self.is_gated = any(part.bets.fewest for part in self.parts)

    @property
    def field(self) -> FieldTests | None:
        """The goal's tests, if it asks for the best arm."""
        return self.main.tests if isinstance(self.main.tests, FieldTests) else None

    def on(self, track: Track) -> list[TrackEvidence]:
        """The main reward may be asked two questions: the goal, and a guardrail."""
        return [part for part, asked in zip(self.parts, self.design.questions, strict=True) if asked.track == track]

    def detail(self, track: Track, observed: Observed) -> Detail:
        """Two questions about one track learn the same of the covariate, if both can use it."""
        return max(self.on(track), key=lambda part: part.takes_covariate).detail(observed)

    def fold(self, epoch: Epoch) -> None:
        for part, question in zip(self.parts, self.design.questions, strict=True):
            part.fold(epoch.of(question.track))
        self.moved()

    def moved(self) -> None:
        """Forget the table, since the wealths have changed."""
        for name in ("table", "answer", "held"):
            vars(self).pop(name, None)

    @cached_property
    def table(self) -> Table:
        rows = [part.tests.rows(joint=len(self.parts) > 1) for part in self.parts]
        return Table(self.design, rows, self.field.ranking.score if self.field else None)

    @cached_property
    def answer(self) -> Verdict | None:
        """What the tests say, before the gate."""
        return decide_in_full(self.table, self._means)

    @cached_property
    def held(self) -> Bools:
        """The arms whose rewards the gate holds that answer back for. With a period the gate is part of the wealth."""
        if self.is_gated and not self.design.period and self.answer:
            return held_back(self.parts, self.answer)
        return np.zeros(len(self.design.arms), dtype=bool)

    def verdict(self) -> Verdict | None:
        if not self.answer or self.held.any():
            return None
        verdict = replace(self.answer, evidence=listed(self.design, self.answer.evidence))
        if verdict.claim.reason:
            return verdict
        periods, shorter = self.main.periods, dict.fromkeys(self._coverage(part, verdict.arm) for part in self.parts)
        claim = replace(
            verdict.claim,
            periods=periods.count,
            start_time=periods.start,
            end_time=periods.end,
            reaches=reaches(self.design, self.parts, self.answer),
            shorter=tuple(coverage for coverage in shorter if coverage.arms),
        )
        # A joint decision goes by the wealths as they are now, so none of its tests can have faded.
        return replace(verdict, claim=claim, faded=len(self.parts) == 1 and self.main.tests.has_faded(verdict.arm))

    def is_blocked(self, retired: Bools) -> bool:
        """Whether pulls of the other arms have nothing left to settle."""
        if self.is_gated and self.held.any():
            return bool((self.held & retired).any())
        control, active = self.design.shared_control, self.table.live & ~retired
        if not active.any() or (control is not None and retired[control]):
            return True
        field = self.field
        return bool(
            field and not (field.challengers(field.strongest(active & self.table.passed)) & active).any(axis=1).all()
        )

    def save(self) -> bytes:
        return codec.encode([part.save() for part in self.parts]) if self.design.guardrails else self.main.save()

    def restore(self, state: bytes) -> None:
        states = codec.decode(state, list[bytes]) if self.design.guardrails else [state]
        for part, saved in zip(self.parts, states, strict=True):
            part.restore(saved)
        self.moved()

    def _means(self, track: Track) -> Floats:
        part = self.on(track)[0]
        return np.asarray(part.design.goal.sign * part.bets.known.past.totals.mean)

    def _coverage(self, part: TrackEvidence, answer: int | None) -> Coverage:
        short = {arm: count for arm, count in part.tests.periods_of(answer).items() if count < part.periods.count}
        return Coverage(tuple(self.design.arms[arm] for arm in short), tuple(short.values()))
