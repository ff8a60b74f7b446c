"""Each arm's mean and lift on one track, with intervals."""

from dataclasses import replace

import numpy as np

from stoprule.policies.betting.bets.ratio_average import RatioAverage
from stoprule.policies.betting.tests.bar import BarTests
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.details import NO_DETAIL, Detail, Observed
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.readings import CovariateUse, Curves, Standing
from stoprule.policies.design.design import Design
from stoprule.policies.estimation import inversion
from stoprule.policies.estimation.mean_intervals import mean_intervals
from stoprule.policies.estimation.overlaps import Overlaps
from stoprule.policies.estimation.ratio_scores import RatioScores

_ROUNDING = 1e-9
MOST_CURVES = 500
"""Curves are three times the size of the evidence. With more arms than this, intervals come from the totals."""


class Estimator:
    def __init__(self, design: Design, evidence: TrackEvidence | None, *, inverts: bool = True) -> None:
        """Start beside evidence that has no data. A published policy has none. If it `inverts` the evidence's tests,
        its intervals agree with them."""
        arms, tests = len(design.arms), evidence.tests if evidence else None
        self.design, self.evidence = design, evidence
        self.totals = Tally.empty(arms)
        self.missing: Ints = np.zeros(arms, dtype=np.int64)
        self._bar = tests if isinstance(tests, BarTests) else None
        traces = inverts and arms <= MOST_CURVES and not design.period
        self.curves: Curves | None = inversion.start(self._bar) if self._bar and traces else None
        self.overlaps = Overlaps.start(arms) if design.control is not None and arms <= MOST_CURVES else None
        adds_scores = bool(design.period) and not (tests and isinstance(tests.average, RatioAverage))
        self.ratio = RatioScores(arms, over_periods=adds_scores) if design.reward.terms else None

    def count(self, epoch: Epoch) -> None:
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
            self.overlaps.fold(self.design, epoch if adjusted is epoch.tally else replace(epoch, tally=adjusted))
        return adjusted

    def detail(self, observed: Observed) -> Detail:
        return self.evidence.detail(observed) if self.evidence else NO_DETAIL

    def covariate_use(self) -> CovariateUse | None:
        return self.evidence.covariate_use() if self.evidence else None

    def standings(self, *, joint: bool) -> list[Standing] | None:
        """Where each arm stands against the bar, if there is one. `joint` says that the experiment has guardrails."""
        if not self._bar:
            return None
        rows = self._bar.rows(joint=joint)
        return [
            Standing.PASSED if above else Standing.FAILED if below else Standing.OPEN
            for above, below in (rows.statistic >= rows.threshold).T.tolist()
        ]

    def means(self) -> Floats:
        """The raw means, unless the split has changed while the level moved, which makes those unfair to compare."""
        count, raw, design = self.totals.count, self.totals.mean, self.design
        if design.goal.threshold is not None or not count.any():
            return raw
        shares = count / count.sum()
        if (overlaps := self.overlaps) and design.goal.relative and (overlaps.base[count > 0] > 0).all():
            ratios = 1 + overlaps.difference / np.where(count > 0, overlaps.base, 1)
            fair = (shares @ raw) * ratios / max(shares @ ratios, _ROUNDING)
        elif (differences := overlaps.difference if overlaps else self._edges()) is not None:
            fair = shares @ (raw - differences) + differences
        else:
            return raw
        error = np.sqrt(self.totals.squares.sum() / count.sum() / np.maximum(count, 1)) + _ROUNDING * np.abs(raw)
        if not (np.abs(fair - raw) > error)[count > 0].any():
            return raw
        return np.where(count > 0, fair.clip(design.reward.low, design.reward.high), 0)

    def estimates(self) -> tuple[Floats, Floats | None]:
        """The arms' means, and their lifts if there is a control. Each has the rows low, estimate and high."""
        slack, reward = self._slack(), self.design.reward
        raw, means = self._raw_means(slack), self.means()
        low, _, high = raw + (means - self.totals.mean)
        ends = np.clip([low, high], reward.low, reward.high) if reward.is_bounded else (low, high)
        lifts = self._lifts(slack, raw)
        if lifts is not None and reward.is_bounded and not self.design.goal.relative:
            widest = reward.high - reward.low
            lifts = np.where(np.isfinite(lifts), np.clip(lifts, -widest, widest), lifts)
        return _around(means, *ends), lifts

    def _slack(self) -> Floats | None:
        """How far each arm may be short of the bar, and how far beyond the bar plus the tolerance. More is better."""
        curves = self._bar.notes.curves if self._bar and self._bar.notes else self.curves
        return inversion.slack(curves, self._bar) if curves and self._bar else None

    def _edges(self) -> Floats | None:
        """The means, up to a level that they share. Drift does not move them."""
        return self.design.goal.sign * self.evidence.bets.known.past.edge if self.evidence else None

    def _raw_means(self, slack: Floats | None) -> Floats:
        design, goal = self.design, self.design.goal
        if goal.threshold is not None and slack is not None:
            ends = np.sort(goal.threshold + goal.sign * np.array([-slack[0], goal.tolerance + slack[1]]), axis=0)
            low, high = np.clip(ends, design.reward.low, design.reward.high) if design.reward.is_bounded else ends
        else:
            # An arm's own mean gains nothing from a covariate.
            known = self.evidence.bets.known if self.evidence else None
            variance = (
                np.where(known.ready, known.plain_variance, np.inf) if known else np.full(len(design.arms), np.inf)
            )
            low, high = mean_intervals(design, self.totals, self.missing, variance)
        return _around(self.totals.mean, low, high)

    def _lifts(self, slack: Floats | None, raw: Floats) -> Floats | None:
        goal, control, edge = self.design.goal, self.design.control, self._edges()
        if control is None or edge is None:
            return None
        lift, bases = edge - edge[control], raw[:, [control]]
        if overlaps := self.overlaps:
            met = overlaps.weight > 0
            lift, bases = np.where(met, overlaps.difference, lift), bases + met * (overlaps.base - raw[1, control])
        short, beyond = np.full((2, len(edge)), np.inf) if slack is None else slack
        if goal.relative:
            base_low, base, base_high = np.maximum(bases, 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                lift = np.where(base > 0, lift / base, np.nan)
                short, beyond = (
                    np.where(end > 0, end / base_low, np.fmin(end / base_high, 0)) for end in (short, beyond)
                )
        ends = goal.sign * np.array([goal.margin - short, goal.margin + goal.tolerance + beyond])
        return _around(lift, *np.maximum(np.sort(ends, axis=0), -1 if goal.relative else -np.inf))


def _around(estimate: Floats, low: Floats, high: Floats) -> Floats:
    """Under drift an estimate can leave its interval. Widening one is always safe."""
    return np.array([np.fmin(low, estimate), estimate, np.fmax(high, estimate)])
