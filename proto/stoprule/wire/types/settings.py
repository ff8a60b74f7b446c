"""An experiment's settings: its design, and how the service runs it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cached_property

from stoprule.policies.core.claims import Counted, Counting
from stoprule.policies.core.errors import InvalidArgumentError, check_integer, check_number, check_text
from stoprule.policies.core.names import visible
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.policies.design.design import MAX_NAME, Design, check_span
from stoprule.policies.design.metrics import Combine, Metric, MetricRules, check_combine, is_amount
from stoprule.policies.design.share_limits import Limits
from stoprule.wire.types.layer import Layer

MAX_LABELS = 64
DEFAULT_BACKLOG = 10_000
LATEST = datetime(2200, 1, 1, tzinfo=UTC)
_CHANGED_IN_A_URL = re.compile(r"[#?\\]|%[0-9A-Fa-f]{2}|(?<![^/])\.\.?(?![^/])| $")
"""What ends a URL's path, is read as something else in it, or is dropped from it."""


class AfterResult(StrEnum):
    """What becomes of the traffic once there is a result."""

    SWITCH = "switch"
    """Everyone gets the answer."""
    KEEP = "keep"
    """The split goes on, and so do the estimates."""


@dataclass(frozen=True, kw_only=True)
class Settings(Design):
    """All that is chosen when an experiment is created. It never changes."""

    seed: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    max_backlog: int = DEFAULT_BACKLOG
    """With no window: how many pulls may queue behind an unresolved one before callers are told to wait."""
    window: timedelta | None = None
    """How long after a pull its reward may happen. It goes with `missing`."""
    grace: timedelta = field(default=timedelta(0), metadata=OMIT_DEFAULT)
    """How long after its window a pull still waits for word of a reward."""
    combine: Combine | str | None = None
    """None if it was not given. `rules` has the one in force."""
    floors: Mapping[str, float] = field(default_factory=dict)
    caps: Mapping[str, float] = field(default_factory=dict)
    min_duration: timedelta = field(default=timedelta(0), metadata=OMIT_DEFAULT)
    deadline: datetime | timedelta | None = None
    """When to stop issuing pulls: a moment, or a time after creation."""
    lease: timedelta | None = None
    """Turns on local assignment: how long callers may use one set of weights."""
    after_result: AfterResult | str = field(default=AfterResult.SWITCH, metadata=OMIT_DEFAULT)
    traffic: float = field(default=1.0, metadata=OMIT_DEFAULT)
    """The share of the units that enter. With a `layer`, it is a share of those in its range."""
    layer: Layer | None = None

    @cached_property
    def rules(self) -> Mapping[str | None, MetricRules]:
        """The main reward under None, and then each further metric."""
        given: dict[str | None, Settings | Metric] = {None: self}
        given.update(self.metrics.items())
        defaults: dict[str | None, Combine] = {
            None: Combine.SUM if is_amount(self.reward) and self.missing == 0 else Combine.FIRST
        }
        return {
            name: MetricRules(
                own.reward,
                own.guardrail,
                own.combine or defaults.get(name, Combine.FIRST),
                self.missing_of(name),
                is_chosen=own.combine is not None,
            )
            for name, own in given.items()
        }

    @property
    def value_columns(self) -> int:
        """The numbers that a pull keeps beside its main reward: one for each metric, and one for a default sum."""
        return len(self.metrics) + (self.rules[None].combine == Combine.SUM and not self.rules[None].is_chosen)

    def counting(self, *, untimed: bool) -> Counting | None:
        """What a claim must say of its rewards, if anything. `untimed` says that some came with no event time."""
        metrics = tuple(
            Counted(str(rules.combine), name, rules.clips, rules.missing == "discard")
            for name in self.reported(self.deciding)
            if (rules := self.rules[name]).is_chosen or self.window
        )
        reported_within = self.window + self.grace if self.window and untimed else None
        return Counting(metrics, self.window, reported_within) if metrics else None

    def describes(self, stored: "Settings") -> bool:
        """Whether a `create` with these settings means the stored experiment.

        Formats 1 and 2 stored "first" where `combine` was not given, so leaving it out still means that.
        """

        def as_stored(name: str | None, combine: Combine | str | None) -> Combine | str | None:
            if not (rules := stored.rules.get(name)):
                return combine
            same = combine == rules.combine or (combine is None and rules.combine == Combine.FIRST)
            return (rules.combine if rules.is_chosen else None) if same else combine

        metrics = {name: replace(own, combine=as_stored(name, own.combine)) for name, own in self.metrics.items()}
        return _given(self) | {"combine": as_stored(None, self.combine), "metrics": metrics} == _given(stored)

    def check_new(self) -> None:
        """Refuse what only an experiment that is already stored may have."""
        for name, metric in self.metrics.items():
            inherits = metric.missing is None and not isinstance(self.missing, str | None)
            if inherits and is_amount(metric.reward) and metric.combine != Combine.SUM:
                raise InvalidArgumentError(
                    f"metrics[{name!r}].missing",
                    f"is required, or a pull with no value would count as {self.missing:g}, the experiment's `missing`;"
                    ' give "discard" for a measurement such as a latency, a number, or `combine="sum"` for an amount',
                )

    @cached_property
    def deciding(self) -> tuple[str | None, ...]:
        """The metrics that the answer rests on: the main reward, the guardrails, and the terms of any of them."""
        tested = (None, *(name for name, metric in self.metrics.items() if metric.guardrail))
        return tuple(dict.fromkeys((*tested, *(term for name in tested for term in self.rules[name].reward.terms))))

    @cached_property
    def guarded_places(self) -> dict[str | None, set[int]]:
        """For each metric that callers send and that a guardrail with `each` rests on, the places of those segments."""
        places: dict[str | None, set[int]] = {}
        for metric, segment in self.guardrails:
            if segment:
                for name in self.rules[metric].reward.terms or (metric,):
                    places.setdefault(name, set()).add(self.segmentation.places[segment])
        return places

    def reported(self, metrics: Iterable[str | None]) -> list[str | None]:
        """Those of them that callers send, which are all but the ratios."""
        return [name for name in metrics if not self.rules[name].reward.terms]

    def witness(self, metric: str | None) -> str | None:
        """The metric whose value shows that a pull has been observed on a metric. For a ratio it is the denominator."""
        return (metric, *self.rules[metric].reward.terms)[-1]

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The further metrics that decide nothing."""
        return tuple(name for name in self.metrics if name not in self.deciding)

    def check_metric(self, metric: str | None, field: str = "metric") -> None:
        if metric is not None and metric not in self.metrics:
            known = f"the metrics are {', '.join(map(repr, self.metrics))}" if self.metrics else "there are none"
            raise InvalidArgumentError(field, f"{metric!r:.100} is not a further metric of this experiment; {known}")

    def check_reported(self, metric: str | None, field: str = "metric") -> None:
        """Refuse a metric that takes no single values."""
        self.check_metric(metric, field)
        if terms := self.rules[metric].reward.terms:
            what = "the main reward" if metric is None else repr(metric)
            raise InvalidArgumentError(field, f"{what} is a Ratio, so report {terms[0]!r} and {terms[1]!r} instead")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed is not None:
            check_integer("seed", self.seed, at_least=0)
        check_integer("max_backlog", self.max_backlog, at_least=0)
        check_labels(self.labels)
        self.check_limits(self.floors, self.caps)
        check_traffic(self.traffic)
        if not isinstance(self.layer, Layer | None):
            raise InvalidArgumentError("layer", f"must be a Layer(name, low, high), not {self.layer!r:.100}")
        self._check_times()
        self._check_window()
        self._check_ratios()
        if self.after_result not in list(AfterResult):
            raise InvalidArgumentError("after_result", f'must be "switch" or "keep", not {self.after_result!r}')

    def check_limits(self, floors: Mapping[str, float], caps: Mapping[str, float], retired: Sequence[int] = ()) -> None:
        """Refuse limits that no split can keep, or none that gives each running arm the share that a period needs."""
        limits = Limits.of(self.arms, floors, caps, [*retired, *range(len(self.named_arms), len(self.arms))])
        if self.period and not self.period_is_default and (running := limits.caps > 0).any():
            field = "caps" if limits.caps[running].min() < self.least_share else "floors"
            self.check_shares(field, limits.apply(running / running.sum()), retired)

    def _check_times(self) -> None:
        check_span("grace", self.grace, zero=True)
        check_span("min_duration", self.min_duration, zero=True)
        for name in ("window", "lease"):
            if getattr(self, name) is not None:
                check_span(name, getattr(self, name))
        if isinstance(self.deadline, datetime):
            if self.deadline.utcoffset() is None or self.deadline > LATEST:
                raise InvalidArgumentError("deadline", f"must have a time zone, and be before the year {LATEST.year}")
        elif self.deadline is not None:
            check_span("deadline", self.deadline)

    def _check_ratios(self) -> None:
        for name, rules in self.rules.items():
            for role, term in zip(("numerator", "denominator"), rules.reward.terms, strict=False):
                field = f"reward.{role}" if name is None else f"metrics[{name!r}].reward.{role}"
                self.check_metric(term, field)
                if (own := self.rules[term]).reward.terms:
                    raise InvalidArgumentError(field, f"{term!r} is a Ratio itself")
                if own.missing == "worst":
                    raise InvalidArgumentError(field, f'a Ratio has no "worst" value; give {term!r} another `missing`')
                if (own.missing == "discard") != (rules.missing == "discard"):
                    whose = "its other term" if name else "the experiment"
                    raise InvalidArgumentError(field, f'{term!r} and {whose} must both have "discard", or neither')

    def _check_window(self) -> None:
        check_combine(self.combine, self.reward)
        if self.window is None:
            uses = {"missing": self.missing is not None, "grace": self.grace, "lease": self.lease}
            uses["combine"] = self.combine not in (None, Combine.FIRST)
            for name, metric in self.metrics.items():
                uses[f"metrics[{name!r}].missing"] = metric.missing is not None
                uses[f"metrics[{name!r}].combine"] = metric.combine not in (None, Combine.FIRST)
            for name, used in uses.items():
                if used:
                    raise InvalidArgumentError("window", f"is required with `{name}`")
        elif self.missing is None:
            raise InvalidArgumentError("missing", 'is required with a window: a number, "worst" or "discard"')
        elif self.max_backlog != DEFAULT_BACKLOG:
            raise InvalidArgumentError("max_backlog", "applies only with no window; a window bounds the backlog itself")


def _given(settings: Settings) -> dict[str, object]:
    return {own.name: getattr(settings, own.name) for own in fields(settings)}


def check_name(name: str) -> None:
    """Refuse what cannot be an experiment's name."""
    check_text("name", name, longest=MAX_NAME)
    if visible(name) != name:
        raise InvalidArgumentError("name", f"must hold no control character, unlike {name!r}")


def check_new_name(name: str) -> None:
    """OFREP's providers put a name in a URL as it is, where it could become the name of another experiment."""
    if found := _CHANGED_IN_A_URL.search(name):
        problem = f"a URL would cut off or change the {found[0]!r} in {name!r}, so choose a name without it"
        raise InvalidArgumentError("name", problem)


def check_traffic(traffic: float) -> None:
    check_number("traffic", traffic)
    if not 0 <= traffic <= 1:
        raise InvalidArgumentError("traffic", f"must be a share from 0 to 1, such as 0.1 for 10%, not {traffic!r}")


def check_labels(labels: Mapping[str, str]) -> None:
    if not isinstance(labels, Mapping) or len(labels) > MAX_LABELS:
        raise InvalidArgumentError("labels", f"must be a mapping of at most {MAX_LABELS} keys to text")
    for key, value in labels.items():
        check_text("labels", key, longest=MAX_NAME)
        check_text("labels", value, longest=MAX_NAME, empty=True)
