"""Made-up rewards for the segments that a guardrail with `each` is tested in. No other segment decides anything."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from operator import add

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.errors import InvalidArgumentError, check_number
from stoprule.policies.core.tracks import Segment, Track
from stoprule.policies.design.design import Design
from stoprule.policies.simulation.distributions import Distribution, Spread, World

_ROUNDING = 1e-9
_Means = Mapping[str, Distribution]


@dataclass(frozen=True)
class SegmentGuess:
    """The `share` of the pulls that have this `value` of the `attribute`, and the arms' `means` among them.

    The pulls with no means of their own get those that make the whole come out as it was guessed.
    """

    attribute: str
    value: str
    share: float
    means: Mapping[str, float] = field(default_factory=dict)
    metric_means: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def of(self, metric: str | None) -> Mapping[str, float]:
        return self.means if metric is None else self.metric_means.get(metric, {})


def checked_guesses(design: Design, guesses: Sequence[SegmentGuess]) -> dict[Segment, SegmentGuess]:
    """One for each guarded segment. Values with no guess share what is left of the traffic evenly."""
    if not isinstance(guesses, Sequence) or not all(isinstance(guess, SegmentGuess) for guess in guesses):
        raise InvalidArgumentError("segment_guesses", "must be a list of SegmentGuess")
    given = {Segment(guess.attribute, guess.value): guess for guess in guesses}
    for guess in guesses:
        check_number("segment_guesses.share", guess.share, at_least=0)
        if guess.value not in design.segments.get(guess.attribute, ()) or len(given) < len(guesses):
            problem = f"must name declared values, each once; check {guess.value!r:.100} of {guess.attribute!r:.100}"
            raise InvalidArgumentError("segment_guesses", problem)
        arms = (means.keys() for means in (guess.means, *guess.metric_means.values()) if means)
        if guess.metric_means.keys() - design.metrics.keys() or any(own != set(design.arms) for own in arms):
            raise InvalidArgumentError("segment_guesses", "must give means of known metrics, and for every arm")
    complete: dict[Segment, SegmentGuess] = {}
    for attribute in sorted(design.guarded_attributes):
        segments = [Segment(attribute, value) for value in design.segments[attribute]]
        left = 1 - sum(given[segment].share for segment in segments if segment in given)
        if left < -_ROUNDING:
            raise InvalidArgumentError("segment_guesses", f"the shares of {attribute!r} add up to more than 1")
        share = max(left, 0) / max(sum(segment not in given for segment in segments), 1)
        complete |= {own: given.get(own) or SegmentGuess(attribute, own.value, share) for own in segments}
    return complete


def means_by_segment(
    design: Design, metric: str | None, whole: _Means, guesses: Mapping[Segment, SegmentGuess]
) -> dict[Segment | None, tuple[float, _Means]]:
    """The share and the means of each segment in which the metric is guarded, and under None those of the rest."""
    own = {
        track.segment: guesses[track.segment] for track in design.guardrails if track.segment and track.metric == metric
    }
    given, rest = [guess for guess in own.values() if guess.of(metric)], whole
    if given and (left := 1 - sum(guess.share for guess in given)) > _ROUNDING:
        taken = {arm: sum(guess.share * guess.of(metric)[arm] for guess in given) for arm in design.arms}
        rest = _moved(whole, {arm: (_centre(whole[arm]) - taken[arm]) / left for arm in design.arms})
    for arm in design.arms if given and left <= _ROUNDING else ():
        if not np.isclose(
            mean := sum(guess.share * guess.of(metric)[arm] for guess in given), _centre(whole[arm]), 0.01
        ):
            raise InvalidArgumentError(
                "segment_guesses", f"give {arm!r} a mean of {mean:g} in all, unlike its own guess"
            )
    parts: dict[Segment | None, tuple[float, _Means]] = {
        segment: (guess.share, _moved(whole, guess.of(metric)) if guess.of(metric) else rest)
        for segment, guess in own.items()
    }
    return parts | {None: (max(0, 1 - sum(guess.share for guess in own.values())), rest)}


class SegmentWorld:
    """One metric's rewards, drawn segment by segment."""

    def __init__(
        self, design: Design, metric: str | None, whole: _Means, guesses: Mapping[Segment, SegmentGuess]
    ) -> None:
        parts = means_by_segment(design, metric, whole, guesses)
        self._tracks, shares = [Track(metric, segment) for segment in parts], [share for share, _ in parts.values()]
        self._shares = np.array(shares) / sum(shares)
        try:
            self._worlds = [World(design.guardrails[Track(metric)], means) for _, means in parts.values()]
        except InvalidArgumentError as error:
            problem = f"leave some pulls with means that cannot be: {error.problem}"
            raise InvalidArgumentError("segment_guesses", problem) from None

    def tallies(self, count: Ints, rng: np.random.Generator) -> dict[Track, Tally]:
        """Those of each segment and of the whole, from `count` pulls of each arm."""
        counts = rng.multinomial(count, self._shares).T
        drawn = [world.tally(own, rng) for world, own in zip(self._worlds, counts, strict=True)]
        return dict(zip(self._tracks, [*drawn[:-1], reduce(add, drawn)], strict=True))


def segment_worlds(
    design: Design, means: Mapping[str | None, _Means | Callable[[int], _Means]], guesses: Sequence[SegmentGuess]
) -> list[Callable[[int], SegmentWorld]]:
    """For each metric that is guarded in segments: from the number of pulls so far to its world."""
    complete = checked_guesses(design, guesses)

    def worlds(metric: str | None) -> Callable[[int], SegmentWorld]:
        if callable(whole := means[metric]):
            return lambda pulls: SegmentWorld(design, metric, whole(pulls), complete)
        steady = SegmentWorld(design, metric, whole, complete)
        return lambda _: steady

    return [worlds(metric) for metric in dict.fromkeys(track.metric for track in design.guardrails if track.segment)]


def _centre(guess: Distribution) -> float:
    if not isinstance(guess, Real | Spread):
        raise InvalidArgumentError("segment_guesses", "may give means only where the whole has a number or a Spread")
    return guess.mean if isinstance(guess, Spread) else float(guess)


def _moved(whole: _Means, means: Mapping[str, float]) -> _Means:
    """These means, with the deviations of the whole."""
    return {arm: replace(own, mean=means[arm]) if isinstance(own, Spread) else means[arm] for arm, own in whole.items()}
