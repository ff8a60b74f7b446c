"""The evidence on one question about one track: its bets, its tests, and what it has learned of a covariate."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct, field

from stoprule.policies.betting.bets.choice import bets_for
from stoprule.policies.betting.bets.covariate.learned import Covariates, Learned, can_use_covariate
from stoprule.policies.betting.bets.covariate.predictor import profile_of
from stoprule.policies.betting.bets.first_cohort import is_first_cohort
from stoprule.policies.betting.bets.past import Past
from stoprule.policies.betting.bets.tails import Extremes
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.tests.field import FieldTests
from stoprule.policies.betting.tests.levels import Levels
from stoprule.policies.betting.tests.pairs import PairTests
from stoprule.policies.betting.tests.seats import SeatTests
from stoprule.policies.betting.tests.top import TopTests
from stoprule.policies.betting.versions import Version
from stoprule.policies.core import codec
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.claims import Coverage
from stoprule.policies.core.details import NO_DETAIL, Detail, Observed, binned, extremes_of
from stoprule.policies.core.epochs import Epoch, Periods, Tally
from stoprule.policies.core.readings import CovariateUse
from stoprule.policies.core.verdicts import Rejection
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest

Tests: TypeAlias = BarTests | FieldTests
T = TypeVar("T")


@dataclass(frozen=True)
class _SavedWealths(Generic[T]):
    """Only the arms that were tried, since against a bar most of thousands never are."""

    size: int
    arms: Ints
    past: Past
    wealths: T


class _Saved(Struct, Generic[T]):
    wealths: bytes | None = field(default=None, name="first_version")
    """Absent if the whole state is the wealths."""
    notes: T | None = None
    periods: Periods = Periods(0)
    covariates: Learned | None = None
    excused: Floats | None = None
    extremes: Extremes | None = None
    reading: Periods | None = None


class TrackEvidence:
    def __init__(self, design: Design, version: Version, levels: Levels, *, pairs: bool = False) -> None:
        """The design's own delta pays only for a first cohort's centres. `pairs` is as in `needs_pairs`."""
        self.design = design
        self.bets, average = bets_for(design, version)
        self.tests: Tests
        match design.goal.contest:
            case Contest.BAR:
                self.tests = BarTests(self.bets, average, levels, version)
            case Contest.FIELD if design.wants_several and not average:
                self.tests = TopTests(self.bets, levels, version)
            case Contest.FIELD:
                self.tests = (
                    PairTests(self.bets, average, levels, version) if pairs else SeatTests(self.bets, levels, version)
                )
        self.takes_covariate = version.covariates and can_use_covariate(design)
        self.covariates: Covariates | None = None
        """None until an epoch has a covariate that it can use."""
        is_reported = self.bets.fewest and not design.reward.terms
        self.extremes = Extremes.empty(len(design.arms)) if is_reported else None
        """Kept if the claim names them."""
        self.periods = Periods(0)
        """Those that have closed since the latest restart."""
        self.reading: Periods | None = None
        """The running period so far, if the latest epoch has asked for its average."""

    @property
    def averaged(self) -> BarTests | PairTests | None:
        """The tests, if they are about an average."""
        return self.tests if isinstance(self.tests, BarTests | PairTests) and self.tests.terms else None

    def so_far(self) -> "TrackEvidence":
        """A copy to read, as if the running period had ended. Its tests hold for the average so far."""
        if not (tests := self.averaged) or not tests.notes or not tests.terms:
            return self
        part, own = copy(self), copy(tests)
        part.tests, own.notes, own.wealths = own, tests.notes.so_far(tests.terms), deepcopy(tests.wealths)
        own.close()
        return part

    def coverage(self, answer: int | None, behind: Sequence[Rejection] | None = None) -> Coverage:
        """Those of the answer's tests that cover less than the claim's dates. With several arms, those `behind` it."""
        if not (tests := self.averaged) or not (accounts := tests.notes):
            return Coverage((), ())
        counted = self.periods.count - self.periods.skipped
        is_short = ~accounts.unbroken if self.reading else accounts.periods < counted
        places = list(tests.tests_of(answer).items())
        if behind is not None:  # An arm that several have held off goes by its shortest test, which comes last.
            places = [(test.arm, tests.place_of(test)) for test in behind]
            places.sort(key=lambda place: (place[0], -accounts.periods[place[1]]))
        short = {arm: int(accounts.periods[test]) for arm, test in places if is_short[test]}
        return Coverage(tuple(self.design.arms[arm] for arm in short), tuple(short.values()))

    def fold(self, epoch: Epoch) -> None:
        detail, covariates, settled = epoch.detail, self.covariates, self.oriented(epoch)
        if not covariates and (detail.profile or detail.cohort) and self.takes_covariate:
            covariates = Covariates.start(self.design, self.bets.known.past)
        self.extremes = self.extremes and self.extremes.plus(epoch)
        self.bets.expect(settled)
        self.tests.fold(settled)
        self._learn(self.bets.known.past.plus(settled.tally), covariates.plus(detail, settled) if covariates else None)
        if tests := self.averaged:
            self.reading = epoch.closes if epoch.closes and not epoch.closes.count else None
            if epoch.restarts or (epoch.closes and not self.reading):
                self.periods = self.periods + epoch.closes if epoch.closes else Periods(0)
                tests.close()

    def oriented(self, epoch: Epoch) -> Epoch:
        """The next epoch as the bets take it. Its detail is only the terms and the residuals that they may use."""
        if self.design.goal.minimize:
            epoch = replace(epoch, tally=Tally(epoch.tally.count, -epoch.tally.mean, epoch.tally.squares))
        if not epoch.detail:
            return epoch
        if not self.covariates or is_first_cohort(self.bets.known.seen, epoch):
            return replace(epoch, detail=Detail(terms=epoch.detail.terms))
        return replace(epoch, detail=Detail(self.covariates.residuals(epoch.detail), terms=epoch.detail.terms))

    def detail(self, observed: Observed) -> Detail:
        """What it needs to know of these pulls beyond their tally. They must be those of the next epoch to fold."""
        extremes = extremes_of(observed) if self.extremes else None
        if not self.covariates and (not self.takes_covariate or np.isnan(observed.covariates).all()):
            return Detail(extremes=extremes) if extremes else NO_DETAIL
        predictor = self.covariates.predictor if self.covariates and len(observed.arms) else None
        residuals = binned(observed, predictor.shifts(observed.covariates)) if predictor else None
        return Detail(residuals, profile_of(observed) or None, extremes=extremes)

    def adjusted(self, epoch: Epoch) -> Tally:
        """The next epoch's tally, less what the covariates explain of the differences between its arms."""
        if not self.covariates:
            return epoch.tally
        left, count = self.oriented(epoch).residual_tally, epoch.tally.count
        mean = self.design.goal.sign * left.mean
        level = count @ (epoch.tally.mean - mean) / max(int(count.sum()), 1)
        return Tally(count, np.where(count > 0, mean + level, 0), left.squares)

    def covariate_use(self) -> CovariateUse | None:
        """None until it has learned from a covariate."""
        return self.covariates.use() if self.covariates else None

    def save(self) -> bytes:
        past, learned = self.bets.known.past, self.covariates.learned if self.covariates else None
        arms = np.flatnonzero(self.tests.opened | (past.totals.count > 0))
        wealths = _SavedWealths(len(self.design.arms), arms, past.columns(arms), self.tests.columns(arms))
        notes = self.tests.notes, self.periods, learned, self.bets.excused, self.extremes, self.reading
        return codec.encode(_Saved(codec.encode(wealths), *notes))

    def restore(self, state: bytes) -> None:
        """Take over what `save` gave, in place of no data. Raises ValueError if it cannot be read."""
        tests: Any = self.tests
        notes: Any = type(tests.notes)
        wealths: Any = type(tests.wealths)
        saved, size = codec.decode(state, _Saved[notes]), len(self.design.arms)
        kept = codec.decode(saved.wealths or state, _SavedWealths[wealths])
        same = kept.size == size and _shapes(kept.wealths) == _shapes(tests.columns(kept.arms))
        if not same or not isinstance(saved.notes, notes):
            raise ValueError("the wealths are not those of this design")
        tests.set_columns(kept.arms, kept.wealths)
        tests.notes, self.periods, self.bets.excused = saved.notes, saved.periods, saved.excused
        self.extremes = saved.extremes
        self.reading = saved.reading
        self._learn(kept.past.placed(kept.arms, size), saved.covariates)

    def _learn(self, past: Past, learned: Learned | None) -> None:
        """With a covariate, the arms are ranked by their residuals."""
        if learned:
            self.covariates = Covariates(self.design, learned)
            self.bets.learn(replace(past, edge=learned.residuals.edge), self.covariates.adjustment)
        else:
            self.bets.learn(past)


def _shapes(wealths: object) -> list[tuple[int, ...]]:
    return [part.shape for part in vars(wealths).values()]
