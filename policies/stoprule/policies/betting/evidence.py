"""All the evidence of an experiment: a part for the goal and one for each guardrail, under one decision."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from stoprule.policies.betting.decision import decide_in_full, listed
from stoprule.policies.betting.fresh import FreshEvidence
from stoprule.policies.betting.gate import held_back, reaches
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.levels import levels_of, needs_pairs
from stoprule.policies.betting.tests.table import Table
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.betting.versions import Version
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Bools, Floats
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
        self.is_gated = any(part.bets.fewest for part in self.parts)
        self.fresh = FreshEvidence.start(design, version)

    @property
    def main(self) -> TrackEvidence:
        return self.parts[0]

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
        if self.fresh:
            self.fresh.fold(epoch, self.main.adjusted(epoch))
        for part, question in zip(self.parts, self.design.questions, strict=True):
            part.fold(epoch.of(question.track))
        self.moved()

    def moved(self) -> None:
        """Forget what was worked out from the wealths, since they have changed."""
        for name in ("table", "so_far", "answer", "held"):
            vars(self).pop(name, None)

    @cached_property
    def so_far(self) -> "JointEvidence":
        """A copy to read, as if the running period had ended."""
        evidence = copy(self)
        evidence.parts = [part.so_far() for part in self.parts]
        evidence.moved()
        return evidence

    @cached_property
    def table(self) -> Table:
        rows = [part.tests.rows(joint=len(self.parts) > 1) for part in self.parts]
        return Table(self.design, rows, self.field.ranking.score if self.field else None)

    @cached_property
    def answer(self) -> Verdict | None:
        """What the tests say, before anything holds it back."""
        return decide_in_full((self.so_far if self.main.reading else self).table, self._means)

    @cached_property
    def held(self) -> Bools:
        """The arms that the answer waits for, at the gate or for fresh evidence. With a period it waits for neither."""
        held = np.zeros(len(self.design.arms), dtype=bool)
        if self.is_gated and not self.design.period and self.answer:
            held |= held_back(self.parts, self.answer)
        if self.fresh and self.fresh.restarts and self.answer:
            held |= self.fresh.awaited(self.answer)
        return held

    def verdict(self) -> Verdict | None:
        if not self.answer or self.held.any():
            return None
        shown = dict.fromkeys(listed(self.design, self.answer.evidence))
        unlisted = tuple(test for test in self.answer.evidence if test not in shown)
        verdict = replace(self.answer, evidence=tuple(shown), unlisted=unlisted)
        if verdict.claim.reason:
            return verdict
        periods, shorter = self.main.reading or self.main.periods, (part.coverage(verdict.arm) for part in self.parts)
        relies = self.fresh and self.fresh.relied_on(self.answer).any()
        claim = replace(
            verdict.claim,
            periods=periods.count,
            start_time=periods.start,
            end_time=periods.end,
            reaches=reaches(self.design, self.parts, self.answer),
            skipped=periods.skipped,
            gaps=periods.gaps,
            shorter=tuple(coverage for coverage in dict.fromkeys(shorter) if coverage.arms),
            restarts=self.fresh.restarts if self.fresh and relies else 0,
        )
        # A joint decision, like a reading, goes by the wealths as they are now, so none of its tests can have faded.
        may_fade = len(self.parts) == 1 and not self.main.reading
        return replace(verdict, claim=claim, faded=may_fade and self.main.tests.has_faded(verdict.arm))

    def is_blocked(self, retired: Bools) -> bool:
        """Whether pulls of the other arms have nothing left to settle."""
        if self.held.any():
            return bool((self.held & retired).any())
        control, active = self.design.shared_control, self.table.live & ~retired
        if not active.any() or (control is not None and retired[control]):
            return True
        field = self.field
        return bool(
            field and not (field.challengers(field.strongest(active & self.table.passed)) & active).any(axis=1).all()
        )

    def save(self) -> bytes:
        states = [part.save() for part in self._stored()]
        return codec.encode(states) if len(states) > 1 else states[0]

    def restore(self, state: bytes) -> None:
        parts = self._stored()
        for part, saved in zip(parts, codec.decode(state, list[bytes]) if len(parts) > 1 else [state], strict=True):
            part.restore(saved)
        self.moved()

    def _stored(self) -> list[TrackEvidence | FreshEvidence]:
        return [*self.parts, *filter(None, [self.fresh])]

    def _means(self, track: Track) -> Floats:
        part = self.on(track)[0]
        return np.asarray(part.design.goal.sign * part.bets.known.past.totals.mean)
