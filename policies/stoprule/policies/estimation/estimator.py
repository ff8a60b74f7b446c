"""Each arm's mean and lift on one track, with intervals.

An arm has one estimate, and its lift follows from that and the control's. An interval that leaves out its estimate is
widened, and never shifted.

With a control, an arm's mean is the control's plus the average of their differences over the epochs that they shared,
less what a covariate explains. An epoch weighs by its traffic with a period, and otherwise by its precision.
"""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from stoprule.policies.betting.bets.ratio_average import RatioAverage
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.core.details import NO_DETAIL, Detail, Observed
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.readings import CovariateUse, Curves, Standing
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails
from stoprule.policies.estimation import inversion, winners_bias
from stoprule.policies.estimation.averages import Averages
from stoprule.policies.estimation.mean_intervals import mean_intervals
from stoprule.policies.estimation.overlaps import Overlaps, precision
from stoprule.policies.estimation.ratio_scores import RatioScores

_ROUNDING = 1e-9
MOST_CURVES = 500
"""Curves are three times the size of the evidence. With more arms than this, intervals come from the totals."""


@dataclass(frozen=True)
class Closed:
    """The figures as of the latest period that counts."""

    overlaps: Overlaps | None
    averages: Averages | None
    covered: Tally
    is_followed: bool = False
    """Whether a period that does not count has ended since, and is still in the figures."""


class Estimator:
    def __init__(
        self, design: Design, evidence: TrackEvidence | None, *, inverts: bool = True, over_periods: bool = False
    ) -> None:
        """Start beside evidence that has no data. A published policy has none. If it `inverts` the evidence's tests,
        its intervals agree with them. `over_periods` is for a design that lacks its experiment's period."""
        arms, tests = len(design.arms), evidence.tests if evidence else None
        self.design, self.evidence = design, evidence
        self.totals = Tally.empty(arms)
        self.missing: Ints = np.zeros(arms, dtype=np.int64)
        self._bar = tests if isinstance(tests, BarTests) else None
        self._over_periods = over_periods or bool(design.period)
        traces = inverts and arms <= MOST_CURVES and not self._over_periods
        self.curves: Curves | None = inversion.start(self._bar) if self._bar and traces else None
        self.overlaps, self.averages = self._blank()
        self.since_restart: Tally | None = None
        self.closed: Closed | None = None
        adds_scores = bool(design.period) and not (tests and isinstance(tests.average, RatioAverage))
        self.ratio = RatioScores(arms, over_periods=adds_scores) if design.reward.terms else None

    def restart(self) -> None:
        """Let the figures cover only the epochs from the next one on, as the claim does. `totals` still has all."""
        self.overlaps, self.averages = self._blank()
        self.since_restart, self.closed = Tally.empty(len(self.design.arms)), None

    def close_period(self, *, skipped: bool) -> None:
        if not skipped:
            self.drop_skipped()
            self.closed = deepcopy(Closed(self.overlaps, self.averages, self.covered))
        else:
            closed = self.closed or Closed(*self._blank(), Tally.empty(len(self.design.arms)))
            self.closed = replace(closed, is_followed=True)

    def drop_skipped(self) -> None:
        """Take the periods that do not count out of the figures, as they are no part of the claim."""
        if self.closed and self.closed.is_followed:
            self.closed = replace(self.closed, is_followed=False)
            own = deepcopy(self.closed)
            self.overlaps, self.averages, self.since_restart = own.overlaps, own.averages, own.covered

    @property
    def covered(self) -> Tally:
        """The rewards that the figures rest on."""
        return self.since_restart or self.totals

    @property
    def has_mean(self) -> Bools:
        """The arms that have a figure. One with no rewards has none, and neither has one with no ratio."""
        counted = self.covered.count > 0
        return np.asarray(counted & ~self.ratio.undefined if self.ratio else counted)

    def count(self, epoch: Epoch) -> None:
        if self.since_restart:
            self.since_restart += epoch.tally
        self.totals += epoch.tally
        self.missing = self.missing + epoch.missing
        if self.ratio:
            self.ratio = self.ratio.plus(epoch.detail.terms)
            self.totals = self.ratio.totals

    def observe(self, epoch: Epoch) -> Tally:
        """Take in an epoch that the evidence is about to fold, and give its tally less what a covariate explains."""
        if self.curves and self._bar and self.evidence:
            inversion.trace(self.curves, self._bar, self.evidence.oriented(epoch))
        adjusted = self.evidence.adjusted(epoch) if self.evidence else epoch.tally
        if self.overlaps:
            compared = epoch if adjusted is epoch.tally else replace(epoch, tally=adjusted)
            self.overlaps.fold(self.design, compared, by_traffic=self._over_periods)
        if self.averages:
            self.averages.fold(self.design, epoch, adjusted.mean)
        return adjusted

    def detail(self, observed: Observed) -> Detail:
        return self.evidence.detail(observed) if self.evidence else NO_DETAIL

    def covariate_use(self) -> CovariateUse | None:
        return self.evidence.covariate_use() if self.evidence else None

    def standings(self, *, joint: bool, so_far: bool = False) -> list[Standing] | None:
        """Where each arm stands against the bar, if there is one. `joint` says that the experiment has guardrails.

        With `so_far`, the running period counts too.
        """
        tests = self.evidence.so_far().tests if self.evidence and so_far else self._bar
        if not isinstance(tests, BarTests):
            return None
        rows = tests.rows(joint=joint)
        return [
            Standing.PASSED if above else Standing.FAILED if below else Standing.OPEN
            for above, below in (rows.statistic >= rows.threshold).T.tolist()
        ]

    def means(self) -> Floats:
        """With a control, an arm's is the control's plus its lift over the epochs that the two shared.

        Its own average would mislead once the split has changed while the level moved.
        """
        design, own = self.design, self._own_means()
        if design.control is not None:
            means = self._from_control(own, design.control)
        elif design.goal.threshold is not None:
            means = own
        else:
            means = own + self.averages.missed if self.averages else self._levelled(own)
        return np.where(self.has_mean, means.clip(design.reward.low, design.reward.high), 0)

    def lifts(self, means: Floats) -> Floats | None:
        """Those that follow from these means, if there is a control. A relative one needs a positive base."""
        if (control := self.design.control) is None:
            return None
        base = float(means[control])
        return (means - base) / (base if base > 0 else np.nan) if self.design.goal.relative else means - base

    def estimates(self, means: Floats | None = None) -> tuple[Floats, Floats | None]:
        """The arms' means, and their lifts if there is a control. Each has the rows low, estimate and high.

        `means` are those of another estimator of the same track, if that has the say.
        """
        means, slack, reward = self.means() if means is None else means, self._slack(), self.design.reward
        bounds, lifts = self._mean_bounds(slack), self.lifts(means)
        if lifts is None or not self.evidence:
            return _around(means, *bounds), None
        ends = np.array(self._lift_bounds(slack, _around(self._own_means(), *bounds)))
        if reward.is_bounded and not self.design.goal.relative:
            ends = np.where(np.isfinite(ends), np.clip(ends, reward.low - reward.high, reward.high - reward.low), ends)
        return _around(means, *bounds), _around(lifts, *ends)

    def expected_lift(self, means: Floats, arm: int) -> float | None:
        """The lift of an arm that is certified, with the winner's bias taken off."""
        lifts, control, goal = self.lifts(means), self.design.control, self.design.goal
        if lifts is None or control is None or not self.evidence or not np.isfinite(lifts[arm]):
            return None
        own, base = (self.evidence.bets.known.variance * self._doubt(arm, control))[[arm, control]]
        variance = (own + (1 + lifts[arm]) ** 2 * base) / means[control] ** 2 if goal.relative else own + base
        return winners_bias.corrected(float(lifts[arm]), float(variance), goal)

    def provisional(self, means: Floats, early: Tally) -> Tally:
        """The counts and the means once the open epochs' rewards are added. Lifts again compare like with like."""
        count, control = self.covered.count, self.design.control
        whole = replace(self.covered, mean=means) + early
        if control is None:
            return whole
        folded, fresh = (precision(counts, control) for counts in (count, early.count))
        differences = folded * (means - means[control]) + fresh * (early.mean - early.mean[control])
        compared = whole.mean[control] + differences / np.maximum(folded + fresh, _ROUNDING)
        reward = self.design.reward
        return replace(whole, mean=np.where(folded + fresh > 0, compared.clip(reward.low, reward.high), whole.mean))

    def _blank(self) -> tuple[Overlaps | None, Averages | None]:
        design, compares = self.design, self.design.control is not None
        overlaps = Overlaps.start(len(design.arms)) if compares and len(design.arms) <= MOST_CURVES else None
        return overlaps, Averages.start(design) if self._over_periods else None

    def _own_means(self) -> Floats:
        return self.averages.own.mean if self.averages else self.totals.mean

    def _shared(self) -> Overlaps | None:
        """Over periods a ratio is that of the terms' averages, which an average of its scores need not be."""
        return self.averages.overlaps() if self.averages and self.ratio else self.overlaps

    def _from_control(self, own: Floats, control: int) -> Floats:
        if not self.has_mean[control]:
            return own
        edges, base = None if self.averages else self._edges(), own[control]
        means = own if edges is None else base + edges - edges[control]
        if not (overlaps := self._shared()):
            return means
        scale = np.ones(len(own))
        if self.design.goal.relative and base > 0:
            np.divide(base, overlaps.base, out=scale, where=overlaps.base > _ROUNDING * base)
        return np.where(overlaps.weight > 0, base + scale * overlaps.difference, means)

    def _levelled(self, raw: Floats) -> Floats:
        """The raw means, unless the split has changed while the level moved, which makes those unfair to compare."""
        count = self.totals.count * self.has_mean
        if (edges := self._edges()) is None or not count.any():
            return raw
        fair = count / count.sum() @ (raw - edges) + edges
        error = np.sqrt(self.totals.squares.sum() / count.sum() / np.maximum(count, 1)) + _ROUNDING * np.abs(raw)
        return fair if (np.abs(fair - raw) > error)[count > 0].any() else raw

    def _doubt(self, arm: int, control: int) -> Floats:
        """What each of the two adds to the variance of the arm's lift, for rewards whose variance is 1."""
        if self.averages:
            return self.averages.own.doubt
        count = self.totals.count
        shared = self.overlaps.weight[arm] if self.overlaps and not self._over_periods else 0
        return np.asarray((precision(count, control)[arm] / shared if shared else 1) / np.maximum(count, 1))

    def _slack(self) -> Floats | None:
        """How far each arm may be short of the bar, and how far beyond the bar plus the tolerance. More is better."""
        if self.evidence and isinstance(tests := self.evidence.so_far().tests, BarTests):
            curves = tests.notes.curves if tests.notes else self.curves
            return inversion.slack(curves, tests) if curves else None
        return None

    def _edges(self) -> Floats | None:
        """The means, up to a level that they share. Drift does not move them."""
        return self.design.goal.sign * self.evidence.bets.known.past.edge if self.evidence else None

    def _plain_variance(self) -> Floats:
        """That of unbounded rewards, which is infinite while it is unknown. A covariate does not lower it."""
        reward, arms = self.design.reward, len(self.design.arms)
        if reward.tails is Tails.SUB_GAUSSIAN:
            return np.full(arms, float(reward.sigma) ** 2)
        known = self.evidence.bets.known if self.evidence else None
        return np.where(known.ready, known.plain_variance, np.inf) if known else np.full(arms, np.inf)

    def _mean_bounds(self, slack: Floats | None) -> tuple[Floats, Floats]:
        design, goal = self.design, self.design.goal
        if goal.threshold is not None and slack is not None:
            ends = np.sort(goal.threshold + goal.sign * np.array([-slack[0], goal.tolerance + slack[1]]), axis=0)
            low, high = np.clip(ends, design.reward.low, design.reward.high) if design.reward.is_bounded else ends
            return low, high
        if self.averages:
            return self.averages.mean_bounds(design, self._plain_variance())
        return mean_intervals(design, self.totals, self.missing, self._plain_variance())

    def _lift_bounds(self, slack: Floats | None, own: Floats) -> tuple[Floats, Floats]:
        """`own` has the rows low, estimate and high of each arm's own mean."""
        goal, control = self.design.goal, self.design.control or 0
        if self.averages and not self.design.period:
            return self.averages.lift_bounds(self.design, self._plain_variance())
        short, beyond = np.full((2, len(self.design.arms)), np.inf) if slack is None else slack
        if goal.relative:
            # The base is the control's mean in the epochs that it shared with the arm, which may have been other ones.
            shared = self._shared()
            moved = (shared.weight > 0) * (shared.base - own[1, control]) if shared else 0
            low = np.maximum(own[0, control] + np.minimum(moved, 0), 0)
            high = np.maximum(own[2, control] + np.maximum(moved, 0), 0)
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                short, beyond = (np.where(end > 0, end / low, np.fmin(end / high, 0)) for end in (short, beyond))
        ends = goal.sign * np.array([goal.margin - short, goal.margin + goal.tolerance + beyond])
        least, most = np.maximum(np.sort(ends, axis=0), -1 if goal.relative else -np.inf)
        return least, most


def _around(estimate: Floats, low: Floats, high: Floats) -> Floats:
    """Under drift an estimate can leave its interval. Widening one is always safe."""
    return np.array([np.fmin(low, estimate), estimate, np.fmax(high, estimate)])
