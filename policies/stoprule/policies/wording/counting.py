"""Which rewards a claim is about, and why an answer is withheld, in plain words."""

from collections.abc import Iterable
from datetime import timedelta

from stoprule.policies.core.claims import Counted, Counting
from stoprule.policies.core.faults import Kind
from stoprule.policies.core.names import quoted
from stoprule.policies.design.metrics import Combine

_SPANS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}
_COMBINED: dict[str, str] = {
    Combine.FIRST: "each pull's first {}",
    Combine.SUM: "the sum of each pull's {}s",
    Combine.MAX: "each pull's greatest {}",
}
_FAULTS: dict[str, tuple[str, str]] = {
    Kind.LATE: ("rewards that came after their pulls had expired", "Send rewards sooner, or allow more `grace`."),
    Kind.REFUSED: ("rewards that were refused", "Send valid rewards. To cap large ones, use `clip=True`."),
    Kind.DROPPED: ("later rewards of a pull, which were dropped", "Say with `combine` how they count."),
    Kind.REPEATED: (
        "rewards that may have been sent twice",
        'Give each reward its own event time. If all of them are real, say so with `combine="sum"`.',
    ),
    Kind.CLIPPED: ("sums that left the range", "Widen the range, or say `clip=True`."),
    Kind.CROSSED: ("users who were shown two arms", "Keep each user to one id and one arm."),
    Kind.COVARIATE: ("a covariate that differs between the arms", "Measure it before the arm is drawn."),
    Kind.SILENT: (
        "a metric of which no value has arrived for these pulls",
        "Report it, with a 0 if nothing happened. The answer then waits for some further pulls.",
    ),
    Kind.UNREPORTED: ("a metric that was not reported at first", "Keep reporting it."),
    Kind.STOPPED: (
        "a long run of pulls with no event, as when reports stop",
        "Check that they are still sent for every arm. If there are none, report a 0 for a new pull of each arm.",
    ),
    Kind.UNHEARD: (
        "an arm that has had no report while the others have",
        "Check that they are sent for every arm. If there are none, report a 0 for a new pull of each arm.",
    ),
    Kind.FADED: ("evidence that has faded", "Test it again with a `period`."),
}


def counting(parts: Counting) -> str:
    """The last sentence of a claim."""
    within = ""
    if parts.window:
        within = f" within {duration(parts.window)}"
    if parts.reported_within == parts.window and parts.window:
        within = f" reported{within}"
    elif parts.reported_within:
        within = f"{within} (or, with no event time, reported within {duration(parts.reported_within)})"
    return f"This counts {', and '.join(_counted(own, within) for own in parts.metrics)}."


def withheld(kinds: Iterable[str]) -> tuple[str, str]:
    """The message and the remedy, while these kinds of fault could reverse the answer."""
    causes, remedies = zip(*(_FAULTS[kind] for kind in kinds), strict=True)
    return (
        f"The evidence points to an answer, but these faults could reverse it: {'; '.join(causes)}."
        " The experiment goes on until the answer stands in spite of them.",
        " ".join([*remedies, 'An experiment with `on_mismatch="warn"` answers all the same.']),
    )


def _counted(own: Counted, within: str) -> str:
    words = _COMBINED[own.combine].format("reward" if own.metric is None else f"{quoted(own.metric)} value") + within
    if own.clipped:
        words += ", clipped to the range"
    if own.discards:
        words += ", among the pulls that have one"
    return words


def duration(span: timedelta) -> str:
    """Such as "one day" or "36 hours"."""
    unit, size = next((item for item in _SPANS.items() if not span % item[1]), ("second", timedelta(seconds=1)))
    return f"one {unit}" if span == size else f"{span / size:,.10g} {unit}s"
