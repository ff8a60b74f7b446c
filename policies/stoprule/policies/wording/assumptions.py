"""What a guarantee rests on, in plain words."""

from collections.abc import Iterator, Sequence

from stoprule.policies.core.names import quoted
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import Contest
from stoprule.policies.design.rewards import RewardModel, Tails
from stoprule.policies.wording.claims import number, on_track

COVARIATE = "Each pull's covariate, and whether it has one, was fixed before its arm was drawn."
SEGMENTS = (
    "Each pull's segments were fixed before its arm was drawn. A unit that was forgotten before its rewards were"
    " counted has left them, for no reason that has to do with its arm."
)
_AT_SOME_TIME = (
    "Means may drift. The claim then says that it was so at some time, and delta covers an answer that is wrong"
    " throughout"
)


def reward_assumptions(design: Design) -> Iterator[str]:
    """What every policy takes for granted."""
    yield _promise(design.reward)
    yield "Each pull was served the arm it was given, and no other pull affects its reward."
    if design.goal.relative:
        yield "Means are positive."
    if design.missing == "discard":
        yield "Pulls with no reward are left out. Their loss is independent of both arm and outcome."
    elif design.missing == "worst":
        yield "A pull with no reward counts as the value least favourable to each test."
    elif design.missing is not None:
        yield f"A pull with no reward in its window counts as {number(design.missing)}."


def betting_assumptions(
    design: Design, adjusted: Sequence[bool], *, has_periods: bool, has_weeks: bool
) -> tuple[str, ...]:
    """`adjusted` says for each question whether a covariate was used.

    The flags say whether the version of the evidence takes a period, and whether it has whole weeks by default. A
    stored certificate is verified against these words, so those of a released version never change.
    """

    def of(own: Design, covariate: bool) -> list[str]:
        # Over a period, an arm's sample mean in an epoch also stands for the pulls that went to the other arms.
        stands_for_others = has_weeks and own.period and not own.reward.is_bounded and len(own.arms) > 1
        steady = ["Means are steady within each epoch."] if own.conditions_on_counts or stands_for_others else []
        return [*reward_assumptions(own), *steady, *([COVARIATE] if covariate else [])]

    main, *others = (of(asked.design, used) for asked, used in zip(design.questions, adjusted, strict=True))
    drift = [_drift(design, has_periods=has_periods), *([_guardrail_drift(design)] if others else [])]
    drift += [SEGMENTS] if design.guarded_attributes else []
    return (*main, *drift, *beyond_the_main(design, main, others))


def beyond_the_main(design: Design, main: Sequence[str], others: Sequence[Sequence[str]]) -> Iterator[str]:
    """Those of each guardrail's assumptions that the goal does not make too."""
    for track, sentences in zip(design.guardrails, others, strict=True):
        yield from (on_track(track, sentence) for sentence in sentences if sentence not in main and not track.segment)


def clipping(design: Design) -> Iterator[str]:
    """The assumptions that go with `Bounded(..., clip=True)`."""
    tested = _tested(design)
    terms = {term for model in tested.values() for term in model.terms}
    tested.update((name, own.reward) for name, own in design.metrics.items() if name in terms)
    for name, model in tested.items():
        if model.clip:
            what = "rewards" if name is None else f"values of {quoted(name)}"
            span = f"{model.low:g} to {model.high:g}"
            yield f"The claim is about clipped {what}: one outside {span} counts as the nearest end."


def ratios(design: Design, *, one_split: bool) -> Iterator[str]:
    """The assumptions that go with a `Ratio`."""
    for name, model in _tested(design).items():
        if not model.terms:
            continue
        above, below = map(quoted, model.terms)
        what = "An arm's mean" if name is None else f"On {quoted(name)}, an arm's mean"
        split = " If both that ratio and its denominator drift, the split stays the same." if one_split else ""
        yield f"{what} is its mean of {above} over its mean of {below}, which is positive.{split}"
        for term in (term for term in model.terms if term in design.metrics):
            if not isinstance(missing := design.missing_of(term), str | None):
                yield f"A pull with no value of {quoted(term)} in its window has the value {missing:g}."


def _tested(design: Design) -> dict[str | None, RewardModel]:
    return {asked.track.metric: asked.design.reward for asked in design.questions}


def _promise(reward: RewardModel) -> str:
    match reward.tails:
        case Tails.BOUNDED if reward.is_binary:
            return "Every reward is 0 or 1."
        case Tails.BOUNDED:
            return f"Every reward is between {number(reward.low)} and {number(reward.high)}."
        case Tails.SUB_GAUSSIAN:
            return f"Rewards are sub-Gaussian with sigma {number(reward.sigma)}."
        case Tails.UNKNOWN:
            return (
                "Each arm's variance is finite and steady, and its earlier rewards show it: no rare huge one is unseen."
            )


def _drift(design: Design, *, has_periods: bool) -> str:
    """What delta covers when means move."""
    if design.period:
        return (
            "Means may drift. The claim is about the average over the traffic of its periods, and not about any one"
            " day or what comes after. Delta holds while the true answers stay the same, and for the same reasons,"
            " from one period's end to the next."
        )
    match design.goal.contest:
        case Contest.BAR if design.wants_several:
            covered = f"{_AT_SOME_TIME}, because of one and the same arm."
        case Contest.FIELD if design.wants_several:
            covered = "The same arms are at the top throughout. If arms change places, delta does not hold."
        case Contest.BAR:
            covered = f'{_AT_SOME_TIME}; for "none", because of one and the same arm.'
        case Contest.FIELD if has_periods:
            covered = "One and the same arm is the best throughout. If arms change places, delta does not hold."
        case Contest.FIELD:
            covered = f"{_AT_SOME_TIME}, with one arm the best throughout."
    return f"{covered} For a claim about the average, set a period." if has_periods else covered


def _guardrail_drift(design: Design) -> str:
    """What delta covers when the means of several metrics move."""
    if design.period:
        return "What is claimed of each guardrail is likewise about the average."
    return (
        "With guardrails, delta covers an answer that is wrong for one and the same reason throughout. If means drift,"
        " an arm may pass each of its tests at a different time, and never all at once."
    )
