"""The arms of a log, matched to those that the user named."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import narwhals as nw

from stoprule.analysis.columns import Layout
from stoprule.analysis.exports import without_apostrophe
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import ROW
from stoprule.analysis.segments import declared
from stoprule.analysis.table import TOTALS, Row, Table
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_ARMS, MAX_NAME, Design
from stoprule.policies.design.goals import Goal

WIDE_CONTROL = "control"
"""The name of the arm that the wide layout has beside each variant."""
_FLOATED = re.compile(r"^(-?(?:0|[1-9]\d*))[.,]00?$")
_MOST_CASES = 50
"""Every database can test a cell against each spelling, but with more of them than this a map is far quicker."""


def spellings(table: Table, role: str, most: int) -> list[Row]:
    """Each value of a column as `name`, with its `rows` and the first of them."""
    values = table.rows.group_by(role).agg(nw.col(ROW).min(), rows=nw.len()).rename({role: "name"})
    found = table.records(values.sort(ROW, "name").head(most + 1))
    if len(found) > most:
        raise table.whole_error(f"{table.names[role]!r} has over {most:,} values, which is too many to be the {role}")
    return found


def design_of(table: Table, options: Options) -> tuple[Design, nw.Expr]:
    """The design, and each row's arm in it."""
    found = spellings(table, "arm", MAX_ARMS)
    for each in found:
        each["arm"] = without_apostrophe(each["name"]) if table.has("state") else each["name"]
    weights = options.weights if isinstance(options.weights, Mapping) else None
    arms, places = tuple(weights or _arms_in(table, found)), {}
    for each in found:
        if (place := _place(each["arm"], arms)) is None:
            raise table.error(each[ROW], f"--weights has only {_listed(arms)}", "arm", each["name"])
        places[each["name"]] = place
    metrics = {
        name: replace(own, guardrail=own.guardrail and _matched(own.guardrail, arms, "--metric"))
        for name, own in options.metrics.items()
    }
    if table.layout is Layout.WIDE and WIDE_CONTROL not in arms:
        raise InvalidArgumentError("--weights", f"needs a weight for {WIDE_CONTROL!r}")
    design = Design(
        arms=arms,
        goal=_matched(options.goal, arms, "--control"),
        reward=options.reward,
        delta=options.delta,
        policy="fixed",
        weights=weights,
        missing=options.missing,
        period=options.period,
        steady=options.steady,
        metrics=metrics,
        guardrail=options.guardrail and _matched(options.guardrail, arms, "--control"),
        segments=declared(table, options),
        reward_name=options.reward_name,
        on_mismatch=options.on_mismatch,
    )
    if len(places) > _MOST_CASES:
        return design, nw.col("arm").replace_strict(places, default=0, return_dtype=nw.Int32)
    cases = (nw.when(nw.col("arm") == name).then(place) for name, place in places.items())
    return design, nw.coalesce(*cases).cast(nw.Int32)


def plain(name: str) -> str:
    """A name without what differs between its spellings. A data frame with an empty cell makes 1 into 1.0."""
    return _FLOATED.sub(r"\1", " ".join(unicodedata.normalize("NFKC", name).casefold().split()))


def _matched(goal: Goal, arms: Sequence[str], flag: str) -> Goal:
    """The goal, with its control as the arms spell it."""
    if goal.control is None:
        return goal
    if (control := _place(str(goal.control), arms)) is None:
        raise InvalidArgumentError(flag, f"{goal.control!r} is not one of the arms {_listed(arms)}")
    return replace(goal, control=arms[control])


def _arms_in(table: Table, found: Sequence[Row]) -> list[str]:
    """With no list to check them against, a misspelt name or a row of totals would pass for an arm."""
    if table.has("state"):  # An export has each name exactly.
        return sorted({each["arm"] for each in found})
    wide, commonest, rows = table.layout is Layout.WIDE, dict[str, Row](), Counter[str]()
    for each in sorted(found, key=lambda each: -each["rows"]):
        commonest.setdefault(plain(each["arm"]), each)
        rows[plain(each["arm"])] += each["rows"]
    fewest = 0 if table.has("probability") else max(rows.values()) / 10
    for name, each in commonest.items():
        try:
            check_text("arm", each["arm"], longest=MAX_NAME)
        except InvalidArgumentError as error:
            raise table.error(each[ROW], f"an arm's name {error.problem}", "arm", each["name"]) from None
        if wide and name == WIDE_CONTROL:
            raise table.error(each[ROW], "that is the name of the arm beside each variant", "arm", each["name"])
        if name in TOTALS or rows[name] < fewest:
            problem = "that seems to be no arm of an even split; mend the row, or list the arms in --weights"
            raise table.error(each[ROW], problem, "arm", each["name"])
    return sorted([each["arm"] for each in commonest.values()] + ([WIDE_CONTROL] if wide else []))


def _place(name: str, arms: Sequence[str]) -> int | None:
    if name in arms:
        return arms.index(name)
    alike = [place for place, arm in enumerate(arms) if plain(str(arm)) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def _listed(arms: Sequence[str]) -> str:
    return ", ".join(map(repr, arms[:10])) + (", ..." if len(arms) > 10 else "")
