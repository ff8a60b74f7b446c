"""From a header to the layout and the place of each role, with the settings that those imply."""

import re
from collections.abc import Sequence
from dataclasses import replace

from stoprule.analysis.columns import Layout, candidates, key, metric_places, resolve
from stoprule.analysis.exports import EXPORT_ROLES, is_export
from stoprule.analysis.options import Options
from stoprule.analysis.segments import segment_places
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.metrics import Metric
from stoprule.policies.design.rewards import Continuous, Ratio


def roles_of(header: Sequence[str], where: str, options: Options) -> tuple[Layout, dict[str, int], Options]:
    """A metric's columns have no other role, unless the user gives them one."""
    exported = is_export(header)
    options = _with_terms(header, options)
    named = dict(options.columns)
    if exported:
        named = EXPORT_ROLES | named
        metrics = {name.removeprefix("metric_"): Metric(Continuous()) for name in header if name.startswith("metric_")}
        options = replace(options, metrics=metrics | dict(options.metrics))
    elif options.weights and not named.get("probability"):
        named = {"probability": "", "epoch": ""} | named
    reported = [name for name, own in options.metrics.items() if not own.reward.terms]
    further, asked = metric_places(header, reported, where), {key(name) for name in named.values()}
    attributes = segment_places(header, options, where)
    taken = {*further.values(), *attributes.values()}
    rest = ["" if place in taken and key(cell) not in asked else cell for place, cell in enumerate(header)]
    is_ratio = bool(options.reward.terms)
    layout, places = resolve(rest, ({"reward": ""} if is_ratio else {}) | named, where, needs_reward=not is_ratio)
    if layout is not Layout.USERS and (is_ratio or len(reported) < len(options.metrics)):
        raise InvalidArgumentError("--reward" if is_ratio else "--metric", f"a ratio needs a log with {Layout.USERS}")
    if further and layout is Layout.WIDE:
        raise InvalidArgumentError("--metric", f"needs a file with {Layout.USERS}, or with {Layout.PERIODS}")
    if layout is Layout.USERS:
        places |= {role: place for role, place in further.items() if role.startswith("reward")}
    else:
        places |= {re.sub("^reward", "sum", role): place for role, place in further.items()}
    if attributes and (layout is Layout.WIDE or options.cumulative):
        raise InvalidArgumentError(
            "--by" if options.by else "--segment", "needs users or cohorts, and no running totals"
        )
    places |= attributes
    if exported:
        places["state"] = header.index("state")
    _check_flags(layout, places, options)
    return layout, places, options


def _with_terms(header: Sequence[str], options: Options) -> Options:
    """A ratio's terms are added up over each unit's rows, unless they are declared otherwise.

    Where each unit has a count and a sum, such as impressions and clicks, the reward is their ratio.
    """
    found = candidates(header, options.columns)
    per_unit = "unit" in found and len(found.get("count", ())) == len(found.get("sum", ())) == 1
    if per_unit and options.reward.is_binary and not options.columns.get("reward"):
        options = replace(options, reward=Ratio(header[found["sum"][0]], header[found["count"][0]]))
    terms = [*options.reward.terms, *(term for own in options.metrics.values() for term in own.reward.terms)]
    summed = Metric(Continuous(), combine="sum", missing=0)
    return replace(options, metrics=dict.fromkeys(terms, summed) | dict(options.metrics))


def _check_flags(layout: Layout, places: dict[str, int], options: Options) -> None:
    """Refuse a flag that this log gives no meaning, and ask for the weights."""
    users, timed, adaptive = layout is Layout.USERS, "time" in places, "probability" in places
    if not adaptive and options.weights is None:
        advice = "give the split as it was designed, such as old=90,new=10, or 'even'"
        raise InvalidArgumentError("--weights", f"{advice}. A split guessed from the counts would void the guarantee")
    if adaptive and not (timed or options.in_order or "epoch" in places):
        raise InvalidArgumentError(
            "--column", "probabilities need an order: name a time or an epoch, or give --in-order"
        )
    for flag, unusable, needs in (
        ("--weights", options.weights and adaptive, "no column of probabilities"),
        ("--column epoch", "epoch" in places and not adaptive, "a column of probabilities"),
        ("--in-order", options.in_order and (timed or not users), "a row per user and no time column"),
        ("--combine", options.combine and "unit" not in places, "a unit column (--column unit=NAME)"),
        ("--conflicts", options.conflicts and "unit" not in places, "a unit column (--column unit=NAME)"),
        ("--period", options.period and not timed, "a time column (--column time=NAME)"),
        ("--missing", options.missing is not None and not users, "a row per user"),
        ("--cumulative", options.cumulative is not None and users, "a row per period and arm"),
        ("--closed-cohorts", options.closed_cohorts and users, "a row per period and arm"),
        ("--time-format", options.time_format and not timed, "a time column (--column time=NAME)"),
    ):
        if unusable:
            raise InvalidArgumentError(flag, f"needs a file with {needs}")
