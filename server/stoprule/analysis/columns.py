"""Which column holds what, and so which layout a file has."""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from stoprule.policies.core.errors import InvalidArgumentError

WIDE_SIDES = ("_c", "_t")
"""The endings of the control's and the variant's columns, in the layout of the ASOS data set."""

_NAMES = {
    "arm": (
        "arm variant variant_id variant_name variation variation_id variation_name variation_key group group_name"
        " test_group bucket treatment condition version"
    ),
    "reward": "reward converted conversion outcome value revenue clicked click success score rating",
    "time": (
        "time timestamp date datetime date_and_time day week hour period ts assigned_at exposed_at time_since_start"
    ),
    "unit": "unit unit_id user user_id uid visitor visitor_id customer customer_id account_id device_id",
    "count": "count n visitors users pulls impressions trials exposures sample_size",
    "sum": "sum total conversions successes clicks sum_reward reward_sum",
    "mean": "mean average avg rate conversion_rate mean_reward",
    "squares": "squares sum_of_squares sum_squares sum_sq",
    "variance": "variance var",
    "deviation": "deviation standard_deviation std stddev stdev sd",
    "experiment": "experiment experiment_id experiment_name test_id",
    "metric": "metric metric_id metric_name",
    "covariate": "covariate",
    "probability": "probability propensity propensity_score",
    "epoch": "epoch",
} | {role + side: role + side for role in ("count", "mean", "variance") for side in WIDE_SIDES}
ROLES = tuple(_NAMES)
GROUPS = ("experiment", "metric")
"""Each of their values is judged on its own."""
SEGMENT = "segment of "
"""What the role of an attribute begins with."""
SPREADS = ("squares", "variance", "deviation")
_CUMULATIVE = re.compile(r"^cum(ulative)?(?!ulative)|cumulative$")


class Layout(StrEnum):
    USERS = "a row per user"
    PERIODS = "a row per period and arm"
    WIDE = "a row per snapshot and variant, with the control beside it"


_COMMON = ("arm", "time", *GROUPS)
_USED = {
    Layout.USERS: (*_COMMON, "reward", "unit", "covariate", "probability", "epoch"),
    Layout.PERIODS: (*_COMMON, "count", "sum", "mean", "squares", "variance", "deviation"),
    Layout.WIDE: (*_COMMON, *(role for role in ROLES if role.endswith(WIDE_SIDES))),
}


def key(name: str) -> str:
    """A column's name without its letter case, its punctuation or a unit in brackets."""
    return re.sub(r"(?<=\S)\s*[(\[].*[)\]]\s*$|[\W_]", "", name.casefold())


def says_cumulative(name: str) -> bool:
    return bool(_CUMULATIVE.search(key(name)))


_ROLE_OF = {key(name): role for role, names in _NAMES.items() for name in names.split()}


def metric_side(metric: str) -> str:
    """What a further metric's roles end in."""
    return f" of {metric}"


def metric_places(header: Sequence[str], metrics: Iterable[str], where: str) -> dict[str, int]:
    """Each metric's own column under the role "reward", and any of its spread, such as `NAME_squares`."""
    places = {}
    for metric in metrics:
        found = candidates(header, {"reward": metric}).get("reward", [])
        found = [header.index(exported)] if (exported := f"metric_{metric}") in header else found
        if len(found) != 1:
            columns = ", ".join(repr(cell) for cell in header if cell)
            raise InvalidArgumentError(
                where, f"the metric {metric!r} needs one column of its name; there are {columns}"
            )
        places["reward" + metric_side(metric)] = found[0]
        for place, cell in enumerate(header):
            role = _ROLE_OF.get(key(cell).removeprefix(key(metric)))
            if role in SPREADS and key(cell).startswith(key(metric)):
                places[f"{role}{metric_side(metric)}"] = place
    return places


def candidates(header: Sequence[str], named: Mapping[str, str]) -> dict[str, list[int]]:
    """For each role, the places of the columns that may have it. A role that is named "" has none."""
    found: dict[str, list[int]] = {}
    for role, name in named.items():
        exact = [place for place, cell in enumerate(header) if cell == name]
        if name and (places := exact or [place for place, cell in enumerate(header) if key(cell) == key(name)]):
            found[role] = places
    taken = {place for places in found.values() for place in places}
    for place, cell in enumerate(header):
        role = _ROLE_OF.get(_CUMULATIVE.sub("", key(cell)), "")
        if role and role not in named and place not in taken:
            found.setdefault(role, []).append(place)
    return found


def resolve(
    header: Sequence[str], named: Mapping[str, str], where: str, *, needs_reward: bool
) -> tuple[Layout, dict[str, int]]:
    """The layout, and the place of each column that it uses. `where` is the header's line, for errors."""
    found, columns = candidates(header, named), ", ".join(repr(cell) for cell in header if cell)
    for role, name in named.items():
        if name and role not in found:
            raise InvalidArgumentError(where, f"no column is named {name!r}; there are {columns}")
    if "count_c" in found:
        layout, needed = Layout.WIDE, ["arm", "count_t", "mean_c", "mean_t"]
    elif "count" in found and needs_reward and not named.get("reward"):
        layout, needed = Layout.PERIODS, ["arm", "mean" if "mean" in found else "sum"]
    else:
        layout, needed = Layout.USERS, ["arm", "reward"] if needs_reward else ["arm"]
    for role in needed:
        if role not in found:
            advice = f"name it with --column {role}=NAME"
            if role == "sum":
                advice += " (or mean=NAME), or if each row is one user, use --column reward=NAME"
            elif role == "reward":
                advice += ", or if each row sums up many users, use --column count=NAME and --column sum=NAME"
            raise InvalidArgumentError(where, f"none of the columns {columns} is known to be the {role}; {advice}")
    used = {role: found[role] for role in _USED[layout] if role in found}
    for alike in (("sum", "mean"), SPREADS):  # The first is the least likely to be rounded.
        for role in sorted((role for role in alike if role in used), key=lambda role: role not in named)[1:]:
            del used[role]
    for role, name in named.items():
        if name and role not in used:
            raise InvalidArgumentError("--column", f"{role} has no use beside the other columns, with {layout}")
    for role, places in used.items():
        if len(places) > 1:
            first, second = (header[place] for place in places[:2])
            advice = "rename one" if first == second else f"choose with --column {role}=NAME"
            raise InvalidArgumentError(where, f"both {first!r} and {second!r} could be the {role}; {advice}")
    return layout, {role: places[0] for role, places in used.items()}
