"""The information bound, for every goal.

To certify an answer, the pulls must tell the true means from the closest ones that make it wrong. Where several
answers are true, the cheapest counts (Degenne and Koolen 2019).

T* is the number of pulls that it takes to gain one nat of evidence against those means, under the split that does so
fastest. With d for the Kullback-Leibler divergence between rewards of two means, it is:

- for an arm above a threshold, 1 / d(mean, threshold), with every pull on that arm;
- for none above it, the sum of 1 / d(mean, threshold + tolerance), with shares in proportion to its terms;
- for an arm that beats the control, what it takes when both means move until the arm is on the bar;
- for none that does, or a best arm, what it takes to tell the control or that arm from each other arm, moved by the
  tolerance.

`Binary` rewards use the Bernoulli divergence. So do `Bounded` ones with no deviation, since that is their hardest case.
All others use the normal divergence, which is an approximation unless the rewards are normal.
"""

import math
from collections.abc import Iterator

import numpy as np

from stoprule.policies.core.arrays import Bools, Floats, Ints
from stoprule.policies.design.goals import Bar, Contest
from stoprule.policies.design.rewards import Tails
from stoprule.policies.planner.forecast import InformationBound
from stoprule.policies.planner.proposal import Proposal
from stoprule.policies.published.parts.optimum import EDGE, Divergences, balance, bernoulli_kl, gaussian_divergences
from stoprule.policies.simulation.distributions import Spread


def information_bound(proposal: Proposal) -> InformationBound:
    arms, delta = proposal.design.arms, proposal.delta
    model = _Model(proposal)
    with np.errstate(divide="ignore", over="ignore"):  # A gap too small to compute with is a tie.
        answers = [answer for answer in _answers(proposal, model) if np.isfinite(answer[1].sum())]
    if not answers:
        note = "It is infinite: these means lie on the edge between two answers. A larger tolerance would end the tie."
        return InformationBound(math.inf, math.inf, proposal.days(math.inf), {}, None, note)
    arm, pulls = min(answers, key=lambda answer: answer[1].sum())
    if not (time := float(pulls.sum())):
        note = "It is 0: no means in the rewards' range could make the answer wrong."
        return InformationBound(0.0, 0.0, proposal.days(0.0), {}, None, note)
    # At delta 1/2 and above, a coin toss between two answers is good enough.
    least = time * max(1 - 2 * delta, 0) * abs(math.log((1 - delta) / delta))
    note = model.note
    if proposal.design.wants_several and proposal.goal.contest is Contest.FIELD:
        note += " It counts only what it takes for the arms beside the k-th place to be told from the other side."
    if len(answers) > 1:
        note += " More than one answer is true, so the bound is proved only as delta goes to 0."
    shares = dict(zip(arms, (pulls / time).tolist(), strict=True))
    return InformationBound(time, least, proposal.days(least), shares, None if arm is None else arms[arm], note)


def _answers(proposal: Proposal, model: "_Model") -> Iterator[tuple[int | None, Floats]]:
    """Each answer that is true with room to spare, and the pulls of each arm that a nat of evidence for it takes."""
    match proposal.goal.contest:
        case Contest.BAR if proposal.design.wants_several:
            return _several_answers(proposal, model)
        case Contest.FIELD if proposal.design.wants_several:
            return _top_answers(proposal, model)
        case Contest.BAR:
            return _bar_answers(proposal, model)
        case Contest.FIELD:
            return _best_answers(proposal, model)


def _best_answers(proposal: Proposal, model: "_Model") -> Iterator[tuple[int | None, Floats]]:
    means, tolerant, arms = proposal.centres, proposal.goal.bar(tolerant=True), np.arange(len(proposal.centres))
    for arm in _distinct(proposal, arms):
        if (tolerant.gaps(means[arms != arm], means[arm]) < 0).all():
            yield arm, model.against_arm(arm, arms[arms != arm], tolerant)


def _bar_answers(proposal: Proposal, model: "_Model") -> Iterator[tuple[int | None, Floats]]:
    goal, means, control = proposal.goal, proposal.centres, proposal.design.control
    bar, tolerant, arms = goal.bar(), goal.bar(tolerant=True), np.arange(len(means))
    base = goal.base(proposal.design.arms, means)
    others = arms[arms != control]

    def pulls(spokes: Ints, bar: Bar) -> Floats:
        return (
            model.against_number(spokes, bar.over(base)) if control is None else model.against_arm(control, spokes, bar)
        )

    for arm in _distinct(proposal, others[bar.gaps(means[others], base) > 0]):
        yield arm, pulls(np.array([arm]), bar)
    if (tolerant.gaps(means[others], base) < 0).all():
        yield None, pulls(others, tolerant)


def _several_answers(proposal: Proposal, model: "_Model") -> Iterator[tuple[int | None, Floats]]:
    """The best arms, if enough are good. Or else every arm is settled, each on the side that it is further from."""
    goal, design, means = proposal.goal, proposal.design, proposal.centres
    bar, tolerant, base = goal.bar(), goal.bar(tolerant=True), goal.base(design.arms, means)
    arms = np.flatnonzero(design.candidates)
    arms = arms[np.argsort(-goal.sign * means[arms], kind="stable")]
    above, below = bar.gaps(means[arms], base), -tolerant.gaps(means[arms], base)

    def pulls(spokes: Ints, named: Bools) -> Floats:
        if design.control is None:
            passing = model.against_number(spokes[named], bar.over(base))
            return passing + model.against_number(spokes[~named], tolerant.over(base))
        ratio, shift = np.where(named, bar.ratio, tolerant.ratio), np.where(named, bar.shift, tolerant.shift)
        return model.against_lines(design.control, spokes, ratio, shift)

    if (above > 0).sum() >= design.count:
        yield int(arms[0]), pulls(arms[: design.count], np.ones(design.count, dtype=bool))
    if (np.maximum(above, below) > 0).all() and (named := above >= below).sum() < design.count:
        yield int(arms[0]) if named.any() else None, pulls(arms, named)


def _top_answers(proposal: Proposal, model: "_Model") -> Iterator[tuple[int | None, Floats]]:
    """The dearer of two parts of the task: the k-th arm against the rest, and the next against the top k."""
    means, tolerant = proposal.centres, proposal.goal.bar(tolerant=True)
    top, rest = np.split(np.argsort(-tolerant.sign * means, kind="stable"), [proposal.design.count])
    if (tolerant.gaps(means[rest], means[top[-1]]) < 0).all():
        inverse = Bar(1 / tolerant.ratio, -tolerant.shift / tolerant.ratio, tolerant.sign)
        parts = model.against_arm(top[-1], rest, tolerant), model.against_arm(rest[0], top, inverse)
        yield int(top[0]), max(parts, key=np.sum)


def _distinct(proposal: Proposal, arms: Ints) -> list[int]:
    """The arms that may be the cheapest answer: the best two of each deviation that was given.

    Among like rewards the better mean is cheaper. The second only shows that more than one answer is true.
    """
    guesses, kinds = list(proposal.guesses.values()), dict[float | None, list[int]]()
    for arm in sorted(arms.tolist(), key=lambda arm: proposal.centres[arm], reverse=not proposal.goal.minimize):
        kinds.setdefault(getattr(guesses[arm], "deviation", None), []).append(arm)
    return [arm for alike in kinds.values() for arm in alike[:2]]


class _Model:
    """Rewards at the two ends of their range if only means were guessed, and normal ones otherwise."""

    def __init__(self, proposal: Proposal) -> None:
        reward, spread = proposal.reward, any(isinstance(guess, Spread) for guess in proposal.guesses.values())
        self._means, self._variances = proposal.centres, np.maximum(proposal.deviations**2, 1e-300)
        self._range = (reward.low, reward.high) if reward.is_bounded and not spread else None
        if reward.is_binary:
            self.note = "It is exact for binary rewards."
        elif self._range:
            self.note = "It is for rewards at the two ends of their range, which is the hardest case."
        elif reward.tails is not Tails.SUB_GAUSSIAN:
            self.note = "It is for normal rewards with these deviations, and so an approximation."
        else:
            self.note = "It is for normal rewards."

    def against_number(self, arms: Ints, number: float) -> Floats:
        pulls = np.zeros(len(self._means))
        if self._range is None:
            pulls[arms] = 2 * self._variances[arms] / (self._means[arms] - number) ** 2
        elif self._range[0] < number < self._range[1]:
            pulls[arms] = 1 / bernoulli_kl(self._rate(self._means[arms]), self._rate(number))
        return pulls

    def against_arm(self, hub: int, spokes: Ints, bar: Bar) -> Floats:
        return self.against_lines(hub, spokes, np.full(len(spokes), bar.ratio), np.full(len(spokes), bar.shift))

    def against_lines(self, hub: int, spokes: Ints, ratio: Floats, shift: Floats) -> Floats:
        """Each spoke has a bar of its own: its ratio times the hub's mean, plus its shift."""
        pulls = np.zeros(len(self._means))
        if self._range is None:
            distances = self._means[spokes] - (ratio * self._means[hub] + shift)
            variances = np.maximum(
                self._variances, 1e-16 * self._variances[[hub, *spokes]].max()
            )  # The search's range.
            divergences = gaussian_divergences(distances, ratio**2 * variances[hub], variances[spokes])
        else:
            low, high = self._range
            if not (reachable := (ratio * low + shift < high) & (ratio * high + shift > low)).any():
                return pulls
            spokes, ratio, shift = spokes[reachable], ratio[reachable], shift[reachable]
            rates = self._rate(self._means[hub]), self._rate(self._means[spokes])
            divergences = _to_line(*rates, ratio, (ratio * low + shift - low) / (high - low))
        optimum = balance(divergences, len(spokes))
        pulls[[hub, *spokes]] = optimum.time * optimum.shares
        return pulls

    def _rate(self, mean: Floats | float) -> Floats:
        low, high = self._range or (0, 1)
        return np.asarray(np.clip((mean - low) / (high - low), EDGE, 1 - EDGE))


def _to_line(hub: Floats, spokes: Floats, ratio: Floats, shift: Floats) -> Divergences:
    """The Bernoulli divergences to the closest rates (h, s) with s = ratio h + shift."""
    lowest, highest = np.maximum(EDGE, (EDGE - shift) / ratio), np.minimum(1 - EDGE, (1 - EDGE - shift) / ratio)
    # h lies between where the hub would stay put and where the spoke would.
    ends = np.sort(np.clip([np.full(len(spokes), hub), (spokes - shift) / ratio], lowest, highest), axis=0)

    def divergences(x: Floats) -> tuple[Floats, Floats]:
        h, step = ends.mean(axis=0), (ends[1] - ends[0]) / 2
        for _ in range(45):  # Bisection on the slope of a convex function.
            s, step = ratio * h + shift, step / 2
            h = h - step * np.sign((h - hub) / (h * (1 - h)) + x * ratio * (s - spokes) / (s * (1 - s)))
        return bernoulli_kl(hub, h), bernoulli_kl(spokes, ratio * h + shift)

    return divergences
