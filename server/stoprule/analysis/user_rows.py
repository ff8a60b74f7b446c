"""From a row for each user, or for each of a user's events, to one row for each unit. It runs where the log is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import narwhals as nw

from stoprule.analysis.columns import metric_side
from stoprule.analysis.hidden_units import hidden_units
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import ROW, Frame
from stoprule.analysis.table import Fault, Row, Table
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.metrics import Combine, Metric, Missing
from stoprule.policies.design.rewards import RewardModel

OTHER_MODEL = "if such rewards are right, give another --reward"
_MANY_CONFLICTS = 0.01
_OF_THE_FIRST_ROW = ("covariate", "probability", "epoch", "segment")
"""A unit has those of its earliest row, even if that has none: a later one may depend on its arm."""
_NONE = 2 * LARGEST


@dataclass(frozen=True)
class _Rule:
    """How a track's column gives each unit one value."""

    role: str
    column: str
    model: RewardModel
    combine: str | None
    """With None, a unit that has several values is refused."""
    missing: Missing | None


@dataclass(frozen=True)
class Units:
    rows: Frame
    """`ROW`, `arm` as a place in the design, the values, and any time, covariate, probability, epoch and segment."""
    values: Mapping[Track, str]
    """The column of each track that is no ratio."""
    warnings: tuple[WarningDetail, ...]
    combines: bool
    """Whether any value comes from a later row than its unit's first."""


def units_of(table: Table, arm: nw.Expr, options: Options, code: nw.Expr | None = None) -> Units:
    """One pull for each unit, at the time of its first row. `code` gives a row's segments."""
    rules, warnings, repeats = _rules(table, options), list[WarningDetail](), False
    rows = table.rows.with_columns(arm=arm, **{"time": nw.col(ROW)} if options.in_order else {})
    rows = rows if code is None else rows.with_columns(segment=code)
    if table.has("unit"):
        rows, repeats, warnings = _ByUnit(table, rows, rules, options).units()
    if not table.has("state"):
        warnings += hidden_units(table, arm, options, repeats=repeats)
    faults = [fault for rule in rules.values() for fault in _faults(table, rule)]
    if MAIN in rules and options.missing == "discard":
        rows = rows.filter(~nw.col(rules[MAIN].column).is_null())
    if not table.check(rows, faults)["size"]:
        raise table.whole_error("no row has a reward that can be used")
    rows = rows.with_columns(**{rule.column: _settled(rule) for rule in rules.values()})
    combines = repeats and any(rule.combine in ("sum", "max") for rule in rules.values())
    return Units(rows, {track: rule.column for track, rule in rules.items()}, tuple(warnings), combines)


def _rules(table: Table, options: Options) -> dict[Track, _Rule]:
    def rule(role: str, model: RewardModel, combine: str | None, missing: Missing | None) -> _Rule:
        return _Rule(role, table.column(role), model, combine, missing)

    rules = {
        Track(name): rule("reward" + metric_side(name), own.reward, _combine_of(own), _missing_of(own, options.missing))
        for name, own in options.metrics.items()
        if not own.reward.terms
    }
    if options.reward.terms:
        return rules
    adds_up = options.missing == 0 and not options.reward.is_binary and table.has("unit")
    combine = options.combine or ("sum" if adds_up else None)
    return {MAIN: rule("reward", options.reward, combine, options.missing)} | rules


def _combine_of(own: Metric) -> str | None:
    """Later rows are dropped only if "first" was asked for in so many words."""
    if own.combine:
        return own.combine
    return "max" if own.reward.is_binary else None


def _missing_of(own: Metric, general: Missing | None) -> Missing | None:
    """A number suits a metric only if no value means that nothing happened. A latency that is unknown is not 0."""
    if own.missing is not None:
        return own.missing
    return general if isinstance(general, str) or own.reward.is_binary or own.combine == Combine.SUM else None


class _ByUnit:
    """The grouping of a log's rows by their unit."""

    def __init__(self, table: Table, rows: Frame, rules: Mapping[Track, _Rule], options: Options) -> None:
        self._table, self._rules, self._options = table, rules, options
        self._is_timed = "time" in rows.columns
        self._rows = rows.with_columns(order=nw.col("time") if self._is_timed else nw.lit(0))

    def units(self) -> tuple[Frame, bool, list[WarningDetail]]:
        """The units, whether any has several rows, and a warning of those that are in several arms."""
        table, conflicts = self._table, self._options.conflicts
        units, faults = self._grouped()
        conflicted = nw.col("least_arm") != nw.col("greatest_arm")
        found = table.check(units, [], rows=nw.col("rows").sum(), conflicts=conflicted.cast(nw.Int32).sum())
        count, warnings = int(found["conflicts"]), []
        said = f"Units in more than one arm: {count:,} of {found['size']:,}."
        if count and conflicts is None:
            advice = "Give --conflicts first to keep each one's first arm, or --conflicts drop to leave them out"
            table.check(units, [self._fault(conflicted, "arm", f"in another arm. {said} {advice}")])
        elif count:
            fate = {
                "first": "Each counts for the arm of its earliest or upper row, so the arms look more alike.",
                "drop": "They are left out, which biases the answer if an arm had a say in who came back.",
            }[conflicts or ""]
            severity = Severity.CRITICAL if count >= _MANY_CONFLICTS * found["size"] else Severity.WARNING
            warnings.append(
                WarningDetail("arm_conflicts", severity, f"{said} {fate}", "Make the assignment stick to the unit.")
            )
        units = units.filter(~conflicted) if conflicts == "drop" else units
        if repeats := found["rows"] > found["size"]:
            if MAIN in self._rules and self._rules[MAIN].combine is None:
                problem = "and counts once; give --combine first, sum or max"
                faults.insert(0, self._fault((nw.col("rows") > 1) & ~conflicted, ROW, problem))
            table.check(units, faults)
        return units, repeats, warnings

    def _grouped(self) -> tuple[Frame, list[Fault]]:
        """Windows over a unit's rows are slow, so only a value that must be the first one has any."""
        rows, arm, keeps_first = self._rows, nw.col("arm"), self._options.conflicts == "first"
        sums = {"rows": nw.len(), ROW: nw.col(ROW).min(), "least_arm": arm.min(), "greatest_arm": arm.max()}
        sums |= {"time": nw.col("time").min()} if self._is_timed else {}
        values, firsts, faults = {"arm": nw.col("least_arm")}, dict[str, str](), list[Fault]()
        if keeps_first:  # Among rows that share a time, those in the unit's first arm come first.
            rows = _with_first(rows, ROW).with_columns(upper=nw.col(f"first_{ROW}").min().over("unit"))
            rows = _with_first(rows, "arm", among=nw.col(ROW) == nw.col("upper"))
            rows = rows.with_columns(home=nw.col("first_arm").min().over("unit"), order=nw.col("order").rank("dense"))
            rows, firsts["arm"] = (
                rows.with_columns(order=2 * nw.col("order") + (arm != nw.col("home")).cast(nw.Int32)),
                "arm",
            )
        for role in (role for role in _OF_THE_FIRST_ROW if role in rows.columns):
            rows, firsts[role] = _with_first(rows.with_columns(nw.col(role).fill_null(_NONE)), role), role
        for track, rule in self._rules.items():
            name, value = rule.column, nw.col(rule.column)
            known = nw.col(f"known_{name}")
            if rule.combine == "first" or (track == MAIN and rule.combine is None and keeps_first):
                rows, firsts[name] = _with_first(rows, name), "reward"
            elif rule.combine == "sum":
                sums |= {name: value.sum(), f"known_{name}": value.count()}
                values[name] = nw.when(known > 0).then(value)
            else:
                sums[name] = value.max()
            if track != MAIN and rule.combine is None:
                sums |= {f"known_{name}": value.count(), f"least_{name}": value.min()}
                advice = f"with another value of {track.metric!r}; give its --metric combine=first, sum or max"
                faults.append(
                    self._fault((known > 1) & ((value != 0) | (nw.col(f"least_{name}") != 0)), ROW, advice, name)
                )
        for name, what in firsts.items():
            # Taking the upper of two such rows would let a sort by outcome choose the reward.
            sums |= {name: nw.col(f"first_{name}").min(), f"tied_{name}": nw.col(f"first_{name}").max()}
            values[name] = nw.when(nw.col(name) < _NONE).then(nw.col(name))
            problem = f"with another {what}, and no time says which came first"
            faults.append(self._fault(nw.col(f"tied_{name}"), name, problem))
        units = self._table.source.keep(rows.group_by("unit").agg(**sums))
        ties = {f"tied_{name}": nw.col(f"tied_{name}") != nw.col(name) for name in firsts}
        return units.with_columns(**values, **ties), faults

    def _fault(self, units: nw.Expr, differs: str, problem: str, known: str = ROW) -> Fault:
        """Its error names a unit's earliest row, and the next that `differs` from it in a column."""
        table = self._table

        def error(unit: Row) -> InvalidArgumentError:
            own = self._rows.filter((nw.col("unit") == unit["unit"]) & ~nw.col(known).is_null())
            own = own.filter(~nw.col(differs).is_null()) if differs not in _OF_THE_FIRST_ROW else own
            first, *later = table.records(own.sort("order", ROW).head(1_000))
            other = next((row for row in later if str(row[differs]) != str(first[differs])), later[0])
            where = "in another row" if table.source.is_remote else f"on {table.source.where(first[ROW])}"
            return table.error(other[ROW], f"that unit is also {where}, {problem}", "unit", unit["unit"])

        return units, error


def _with_first(rows: Frame, name: str, among: nw.Expr | None = None) -> Frame:
    """With the column `first_NAME`, which has that column's value only on each unit's earliest rows that have one."""
    value, first = nw.col(name), f"first_{name}"
    rows = rows.with_columns(nw.when(~value.is_null() if among is None else among).then(nw.col("order")).alias(first))
    rows = rows.with_columns(earliest=nw.col(first).min().over("unit"))
    return rows.with_columns(nw.when(nw.col(first) == nw.col("earliest")).then(value).alias(first))


def _settled(rule: _Rule) -> nw.Expr:
    """Imputed and clipped, as the user asked."""
    value, model = nw.col(rule.column), rule.model
    value = value if isinstance(rule.missing, str | None) else value.fill_null(float(rule.missing))
    return nw.when(~value.is_null()).then(value.clip(float(model.low), float(model.high))) if model.clip else value


def _faults(table: Table, rule: _Rule) -> Iterator[Fault]:
    value, model, is_main = nw.col(rule.column), rule.model, rule.role == "reward"
    if rule.missing is None:
        advice = "say what no reward means, with --missing NUMBER or --missing discard"
        advice = advice if is_main else "say what no value means: give its --metric missing=NUMBER or missing=discard"
        yield value.is_null(), lambda unit: table.error(unit[ROW], advice, rule.role)

    def refused(unit: Row) -> InvalidArgumentError:
        name, problem = repr(table.names[rule.role]), ""
        try:
            model.check(unit[rule.column])
        except InvalidArgumentError as error:
            problem = error.problem
        advice = OTHER_MODEL if is_main else "if such values are right, give its --metric another model"
        if model.is_bounded and not model.is_binary:
            advice += f", or cap them with bounded:{model.low:g}:{model.high:g}:clip"
        name = f"the sum of this unit's {'rewards' if is_main else name}" if rule.combine == "sum" else name
        return table.error(unit[ROW], f"{name} {problem}; {advice}")

    if model.is_binary:
        yield (value != 0) & (value != 1), refused
    elif not model.clip:
        yield ~value.is_between(float(model.low), float(model.high)), refused
