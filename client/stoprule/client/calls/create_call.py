"""The call that creates an experiment."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from datetime import datetime, timedelta
from typing import Any, TypedDict, Unpack, get_type_hints

from stoprule.client.calls import arguments
from stoprule.client.calls.call import Call, request_id, status_in
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import OnMismatch
from stoprule.policies.design.goals import Goal
from stoprule.policies.design.metrics import Combine, Metric, Missing
from stoprule.policies.design.rewards import RewardModel
from stoprule.v1 import service_pb2
from stoprule.wire.codecs.settings_codec import settings_to_proto
from stoprule.wire.types.layer import Layer
from stoprule.wire.types.settings import AfterResult, Settings, check_name
from stoprule.wire.types.status import Status


class OptionalSettings(TypedDict, total=False):
    """The fields of `Settings` that have defaults, for editors and type checkers. None is also an empty mapping."""

    delta: float
    policy: str
    seed: int | None
    max_pulls: int | None
    weights: Mapping[str, float] | None
    labels: Mapping[str, str] | None
    max_backlog: int
    window: timedelta | None
    missing: Missing | None
    grace: timedelta
    combine: Combine | str | None
    floors: Mapping[str, float] | None
    caps: Mapping[str, float] | None
    min_duration: timedelta
    deadline: datetime | timedelta | None
    lease: timedelta | None
    options: Mapping[str, float] | None
    period: timedelta | None
    steady: bool
    on_mismatch: OnMismatch | str | None
    metrics: Mapping[str, Metric] | None
    guardrail: Goal | None
    after_result: AfterResult | str
    max_arms: int | None
    traffic: float
    layer: Layer | None
    reward_name: str | None
    segments: Mapping[str, Sequence[str]] | None


_HINTS = get_type_hints(OptionalSettings)
_DEFAULTS = {own.name: None if own.default is MISSING else own.default for own in fields(Settings)}


def create(
    _client: object,
    name: str,
    arms: Iterable[str],
    goal: Goal,
    reward: RewardModel,
    *,
    overrides: Mapping[Any, str] | None = None,
    exist_ok: bool = False,
    **optional: Unpack[OptionalSettings],
) -> Call[Status]:
    """Create an experiment, or attach to a running one of this name with the same settings.

    Its answer is wrong with probability at most `delta`. `max_pulls` is the budget, and `weights` is the split of the
    policy "fixed". `floors` and `caps` bound arms' shares, and `options` are the policy's own.

    A pull with no reward after `window` and `grace` counts as `missing`: a number, "worst" or "discard". Its several
    rewards `combine` by "first", "sum" or "max". The default is "sum" for amounts with `missing=0`, and otherwise
    "first". With no window nothing expires, and callers are told to wait once
    `max_backlog` pulls queue behind an unresolved one. No answer comes before `min_duration`, and no pull after
    `deadline`. With a `lease`, units are assigned locally.

    An experiment on people answers at the end of whole weeks, about their average: one whose first pull has a unit,
    whose window is an hour or more, or whose first cohort has a time. A `period` sets another length. With `steady`,
    as with anonymous pulls, an answer may come at any moment and assumes that the means are steady.
    An answer is withheld while a known fault in the data could reverse it, unless `on_mismatch` is "warn".

    `metrics` are further rewards of the same pulls. An answer must pass the guardrail of each that has one, and the
    `guardrail` on the main reward. With `after_result="keep"` the split goes on after the result, and so do the
    estimates. `max_arms` leaves room for `add_arm`. `reward_name` is what the page and the claim call the main reward.

    `segments` declares the attributes that a pull may carry, each with its values. The status then has the figures
    within each value, and a guardrail with `each` must hold in every one.

    Only the share `traffic` of the units enters. `overrides` gives some units an arm, and they are not counted.
    Experiments with ranges of one `layer` share no unit. A range that overlaps another raises FailedPreconditionError.

    With `exist_ok` it also attaches to one that has finished. Any other reuse of a name raises AlreadyExistsError.
    Attaching undoes no `update`, and leaves the overrides alone. The server's warnings come as ExperimentWarning.
    """
    if unknown := optional.keys() - _HINTS.keys():
        raise TypeError(f"create() got an unexpected keyword argument {min(unknown)!r}")
    check_name(name)
    given = {
        key: _plain(key, value) for key, value in optional.items() if value is not None or _DEFAULTS[key] is not None
    }
    settings = Settings(arms=arguments.arm_names(arms), goal=goal, reward=reward, **given)
    try:
        message = settings_to_proto(settings)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError("settings", f"a value has the wrong type: {error}") from None
    request = service_pb2.CreateExperimentRequest(
        name=name,
        settings=message,
        request_id=request_id(),
        exist_ok=arguments.switch("exist_ok", exist_ok),
        overrides=None if overrides is None else arguments.overrides(overrides),
    )
    return Call("CreateExperiment", request, status_in)


def _plain(key: str, value: Any) -> Any:
    """Any kind of number becomes a float, such as NumPy's or a Decimal."""
    if key == "weights":
        return arguments.weights(value)
    if _HINTS[key] == Mapping[str, float] | None:
        return arguments.numbers(key, value)
    return arguments.number(key, value) if _HINTS[key] is float else value


def _with_each_setting(signature: inspect.Signature) -> inspect.Signature:
    """`help` and notebooks then show each setting with its default, in place of `**optional`."""
    *required, overrides, exist_ok, _ = signature.parameters.values()
    settings = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS[key], annotation=hint)
        for key, hint in _HINTS.items()
    ]
    return signature.replace(parameters=[*required, *settings, overrides, exist_ok])


create.__signature__ = _with_each_setting(inspect.signature(create))  # type: ignore[attr-defined]
