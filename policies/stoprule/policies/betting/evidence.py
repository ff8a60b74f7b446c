"""All the evidence of an experiment: a part for the goal and one for each guardrail, under one decision."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from stoprule.policies.betting.decision import certified_arms, decide_arm, decide_in_full, listed
from stoprule.policies.betting.fresh import FreshEvidence
from stoprule.policies.betting.gate import held_back, lacking, reaches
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
from stoprule.policies.core.verdicts import Announced, Verdict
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
        self.announced: tuple[Announced, ...] = ()

    @property
    def main(self) -> TrackEvidence:
        return self.parts[0]

    @property
    def field(self) -> FieldTests | None:
        """The goal's tests, if it asks for the best arm."""
        return self.main.tests if isinstance(self.main.tests, FieldTests) else None

    @property
    def sizes(self) -> list[float]:
        """For each question, about what part of the pulls are in its segment."""
        seen, tracks = self.main.bets.known.seen, (question.track for question in self.design.questions)
        parts = zip(self.parts, tracks, strict=True)
        return [min((part.bets.known.seen + 1) / (seen + 1), 1) if track.segment else 1 for part, track in parts]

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
        self._forget("table", "so_far", "answer", "held", "in_play")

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
        """What the tests say, before anything holds it back.

        An arm that passed once may be held back for good, if its lead was luck or has drifted away. So when it has had
        its rewards and is out too, it no longer stands in the way of another answer.
        """
        table = self._as_read
        answer = decide_in_full(table, self._means, self._announced_arms)
        if (
            answer
            and (both := table.passed & table.out).any()
            and (both & self._held_by(answer) & self._has_enough).any()
        ):
            return decide_in_full(replace(table, out_prevails=True), self._means, self._announced_arms)
        return answer

    @cached_property
    def held(self) -> Bools:
        """The arms that the answer waits for, at the gate or for fresh evidence. With a period it waits for neither."""
        return self._held_by(self.answer)

    @cached_property
    def in_play(self) -> Bools:
        """The candidates that are not out. Of several, also one that has passed and has yet to be announced."""
        in_play = self.table.live
        if self.design.announces:
            in_play |= self.design.candidates & self.table.passed
            in_play[self._announced_arms] = False
        return in_play

    def verdict(self) -> Verdict | None:
        return self._completed(self.answer) if self.answer and not self.held.any() else None

    def findings(self, *, ending: bool = False) -> Iterator[Verdict]:
        """As `Policy.findings`. A reading within a period announces no arm, unless it is the last."""
        if not self.design.announces or (self.main.reading and not ending):
            return
        table = self._as_read
        for arm in certified_arms(table, self._announced_arms):
            if len(self.announced) == self.design.count:
                return
            finding = decide_arm(table, self._means, arm)
            if not finding.claim.reason and not self._held_by(finding).any():
                yield self._completed(finding)

    def announce(self, announced: Announced) -> None:
        self.announced = (*self.announced, announced)
        self._forget("so_far", "answer", "held", "in_play")

    def is_blocked(self, retired: Bools) -> bool:
        """Whether pulls of the other arms have nothing left to settle."""
        if self.held.any():
            return bool((self.held & retired).any())
        control, active, field = self.design.shared_control, self.in_play & ~retired, self.field
        if not active.any() or (control is not None and retired[control]):
            return True
        if field and self.design.wants_several:
            return not field.open_pairs(field.leaders(active), active).any()
        return bool(
            field and not (field.challengers(field.strongest(active & self.table.passed)) & active).any(axis=1).all()
        )

    def save(self) -> bytes:
        states = [part.save() for part in self._stored()]
        if self.design.announces:
            states.append(codec.encode(self.announced))
        return codec.encode(states) if len(states) > 1 else states[0]

    def restore(self, state: bytes) -> None:
        parts = self._stored()
        states = codec.decode(state, list[bytes]) if len(parts) > 1 or self.design.announces else [state]
        if self.design.announces:
            self.announced = codec.decode(states.pop(), tuple[Announced, ...])
        for part, saved in zip(parts, states, strict=True):
            part.restore(saved)
        self.moved()

    @property
    def _as_read(self) -> Table:
        return (self.so_far if self.main.reading else self).table

    @property
    def _has_enough(self) -> Bools:
        """The arms that have all the rewards that the gate asks for."""
        return np.asarray(lacking(self.parts) == 0)

    @property
    def _announced_arms(self) -> list[int]:
        return [each.arm for each in self.announced]

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    def _held_by(self, answer: Verdict | None) -> Bools:
        held = np.zeros(len(self.design.arms), dtype=bool)
        if self.is_gated and not self.design.period and answer:
            held |= held_back(self.parts, answer)
        if self.fresh and self.fresh.restarts and answer:
            held |= self.fresh.awaited(answer)
        return held

    def _completed(self, answer: Verdict) -> Verdict:
        """With all the parts of its claim, and no more tests than a certificate lists."""
        shown = dict.fromkeys(listed(self.design, answer.evidence))
        unlisted = tuple(test for test in answer.evidence if test not in shown)
        verdict = replace(answer, evidence=tuple(shown), unlisted=unlisted)
        if verdict.claim.reason:
            return verdict
        periods, relies = self.main.reading or self.main.periods, self.fresh and self.fresh.relied_on(answer)
        claim = replace(
            verdict.claim,
            periods=periods.count,
            start_time=periods.start,
            end_time=periods.end,
            reaches=reaches(self.design, self.parts, answer),
            skipped=periods.skipped,
            gaps=periods.gaps,
            shorter=tuple(coverage for coverage in dict.fromkeys(self._coverages(answer)) if coverage.arms),
            restarts=self.fresh.restarts if self.fresh and relies else 0,
        )
        # A joint decision, like a reading, goes by the wealths as they are now, so none of its tests can have faded.
        may_fade = len(self.parts) == 1 and not self.main.reading
        return replace(verdict, claim=claim, faded=may_fade and any(map(self.main.tests.has_faded, answer.evidence)))

    def _coverages(self, answer: Verdict) -> Iterator[Coverage]:
        for place, part in enumerate(self.parts):
            behind = [test for test in answer.evidence if test.question == place]
            yield part.coverage(answer.arm, behind if self.design.wants_several else None)

    def _stored(self) -> list[TrackEvidence | FreshEvidence]:
        return [*self.parts, *filter(None, [self.fresh])]

    def _means(self, track: Track) -> Floats:
        part = self.on(track)[0]
        return np.asarray(part.design.goal.sign * part.bets.known.past.totals.mean)
