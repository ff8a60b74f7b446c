"""The layout with a row for each user, or for each of a user's events."""

import numpy as np

from stoprule.cli.csv_logs.columns import metric_side
from stoprule.cli.csv_logs.hidden_units import hidden_units
from stoprule.cli.csv_logs.log_options import Options
from stoprule.cli.csv_logs.moments import Moments
from stoprule.cli.csv_logs.numbers import numbers, without_point_zero
from stoprule.cli.csv_logs.table import Table
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.core.names import is_placeholder
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.metrics import Combine, Metric, Missing
from stoprule.policies.design.rewards import RewardModel
from stoprule.policies.replay.findings import Pulls

OTHER_MODEL = "if such rewards are right, give another --reward"
_MANY_CONFLICTS = 0.01


class Units:
    """Which rows belong to one unit. With no unit column, each row is one."""

    def __init__(self, table: Table, arms: Ints, ranks: Ints) -> None:
        self._table, numbering = table, dict[str, int]()
        self.of_row: Ints = np.arange(len(arms))
        if "unit" in table.cells:
            if (placeholder := next(filter(is_placeholder, table.require("unit")), None)) is not None:
                problem = "that is a placeholder and no id, so its rows are not one user; mend them or delete them"
                raise table.error(table.cells["unit"].index(placeholder), problem, "unit")
            ids = map(without_point_zero, table.cells["unit"])
            self.of_row = np.array([numbering.setdefault(unit, len(numbering)) for unit in ids])
        self.earliest = self._earliest(ranks)
        """Each unit's earliest row."""
        self.strays = arms != arms[self.earliest][self.of_row]
        """The rows that are not in their unit's first arm."""
        self._ranks = 2 * ranks + self.strays

    def refuse(self, rows: Ints, problem: str, others: Ints | None = None) -> None:
        if len(rows):
            line = self._table.lines[(self.earliest if others is None else others)[self.of_row[rows[0]]]]
            raise self._table.error(rows[0], f"that unit is also on line {line}, {problem}", "unit")

    def combined(self, values: Floats, combine: str) -> Floats:
        """Each unit's one value, from those that are there. It is NaN if none is."""
        known, count = ~np.isnan(values), len(self.earliest)
        if combine == "sum":
            sums = np.bincount(self.of_row, np.nan_to_num(values), count)
            return np.where(np.bincount(self.of_row, known, count) > 0, sums, np.nan)
        if combine == "max":
            np.fmax.at(greatest := np.full(count, np.nan), self.of_row, values)
            return greatest
        first = self._earliest(np.where(known, self._ranks, self._ranks.max() + 1))
        # Taking the upper of two such rows would let a sort by outcome choose the reward.
        tied = known & (self._ranks == self._ranks[first][self.of_row]) & (values != values[first][self.of_row])
        self.refuse(np.flatnonzero(tied), "with another reward, and no time says which came first", first)
        return values[first]

    def refuse_later(self, values: Floats, metric: str) -> None:
        """Refuse a value that keeping only each unit's first would drop."""
        first = self._earliest(np.where(np.isnan(values), self._ranks.max() + 1, self._ranks))
        later = (np.nan_to_num(values) != 0) & (np.arange(len(values)) != first[self.of_row])
        advice = "give its --metric combine=first, combine=sum or combine=max"
        self.refuse(np.flatnonzero(later), f"with another value of {metric!r}; {advice}", first)

    def covariates(self, values: Floats) -> Floats:
        """Each unit's is that of its earliest row, even if that has none: a later one may depend on its arm."""
        first = values[self.earliest][self.of_row]
        differs = (values != first) & ~(np.isnan(values) & np.isnan(first))
        tied = differs & (self._ranks == self._ranks[self.earliest][self.of_row])
        self.refuse(np.flatnonzero(tied), "with another covariate, and no time says which came first")
        return values[self.earliest]

    def _earliest(self, ranks: Ints) -> Ints:
        order = np.lexsort((ranks, self.of_row))
        return order[np.flatnonzero(np.diff(self.of_row[order], prepend=-1))]


def pulls_of(
    table: Table, arms: Ints, moments: Moments | None, mark: str, options: Options
) -> tuple[Pulls, list[WarningDetail]]:
    """One pull for each unit, at the time of its first row."""
    ranks = moments.ranks if moments else np.arange(len(arms)) * options.in_order
    units = Units(table, arms, ranks)
    rows, conflicted = units.earliest, np.unique(units.of_row[units.strays])
    warnings = _conflicts(units, len(conflicted), options) + list(hidden_units(table, rows, arms[rows]))
    if options.combine is None:
        repeats = np.flatnonzero((rows[units.of_row] != np.arange(len(arms))) & ~np.isin(units.of_row, conflicted))
        units.refuse(repeats, "and counts once; give --combine first, sum or max")

    def read(side: str, model: RewardModel, combine: str, missing: Missing | None) -> Floats:
        values = units.combined(numbers(table, "reward" + side, mark), combine)
        if options.conflicts == "drop":
            values[conflicted] = model.low  # Any value that passes the checks.
        return _checked(table, rows, "reward" + side, values, model, combine, missing)

    rewards = read("", options.reward, options.combine or "first", options.missing)
    metrics = {}
    for name, own in options.metrics.items():
        combine = own.combine
        if combine is Combine.FIRST and own.reward.is_binary:
            combine = Combine.MAX
        elif combine is Combine.FIRST:
            units.refuse_later(numbers(table, "reward" + metric_side(name), mark), name)
        metrics[name] = read(metric_side(name), own.reward, combine, _missing_of(own, options.missing))
    kept = ~np.isnan(rewards)
    kept[conflicted] &= options.conflicts != "drop"
    if not kept.any():
        raise table.error(0, "no row from here on has a reward that can be used")
    order, times = ranks[rows[kept]] if moments or options.in_order else None, moments.names if moments else ()
    further = {name: values[kept] for name, values in metrics.items()}
    covariates = units.covariates(numbers(table, "covariate", mark))[kept] if "covariate" in table.cells else None
    return Pulls(arms[rows[kept]], rewards[kept], order, times, further, covariates), warnings


def _missing_of(own: Metric, general: Missing | None) -> Missing | None:
    """A number suits a metric only if no value means that nothing happened. A latency that is unknown is not 0."""
    if own.missing is not None:
        return own.missing
    return general if isinstance(general, str) or own.reward.is_binary or own.combine == Combine.SUM else None


def _conflicts(units: Units, count: int, options: Options) -> list[WarningDetail]:
    """Of units that are in several arms."""
    if not count:
        return []
    found = f"Units in more than one arm: {count:,} of {len(units.earliest):,}."
    if options.conflicts is None:
        advice = "Give --conflicts first to keep each one's first arm, or --conflicts drop to leave them out"
        units.refuse(np.flatnonzero(units.strays), f"in another arm. {found} {advice}")
    fate = {
        "first": "Each counts for its first arm, or with no time for its upper row's, so the arms look more alike.",
        "drop": "They are left out, which biases the answer if an arm had a say in who came back.",
    }[options.conflicts or ""]
    severity = Severity.CRITICAL if count >= _MANY_CONFLICTS * len(units.earliest) else Severity.WARNING
    return [WarningDetail("arm_conflicts", severity, f"{found} {fate}", "Make the assignment stick to the unit.")]


def _checked(
    table: Table, rows: Ints, role: str, values: Floats, model: RewardModel, combine: str, missing: Missing | None
) -> Floats:
    """The units' values, imputed and clipped as the user asked. A discarded one is NaN."""
    if (empty := np.isnan(values)).any() and missing in (None, "worst"):
        advice = "say what no reward means, with --missing NUMBER or --missing discard"
        if role != "reward":
            advice = "say what no value means: give its --metric missing=NUMBER or missing=discard"
        raise table.error(int(rows[empty].min()), advice, role)
    if not isinstance(missing, str | None):
        values[empty] = missing
    if model.clip:
        return values.clip(model.low, model.high)
    if refused := [value for value in np.unique(values[~empty]).tolist() if not model.admits(value)]:
        first = int(np.isin(values, refused).argmax())
        try:
            model.check(float(values[first]))
        except InvalidArgumentError as error:
            name = repr(table.names[role])
            summed = "the sum of this unit's " + ("rewards" if role == "reward" else name)
            advice = OTHER_MODEL if role == "reward" else "if such values are right, give its --metric another model"
            if model.is_bounded and not model.is_binary:
                advice += f", or cap them with bounded:{model.low:g}:{model.high:g}:clip"
            raise table.error(
                rows[first], f"{summed if combine == 'sum' else name} {error.problem}; {advice}"
            ) from None
    return values
