"""The pulls that `stoprule export --pulls` writes, read as the server counted them.

Released pulls are left out, and an expired one counts as the worst value unless `missing` says otherwise. The epochs
are used up to the answer, or to the first pending pull. Rewards that are not 0 or 1 are taken as `Continuous`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw

from stoprule.analysis.columns import metric_side
from stoprule.analysis.options import Options
from stoprule.analysis.reading.source import ROW
from stoprule.analysis.table import Table
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.rewards import Binary, Continuous

EXPORT_ROLES = {"time": "issue_time", "unit": ""}
"""Each row is one pull, whether it has a unit or not."""
_DISARMED = re.compile(r"^'(?=['\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def is_export(header: Sequence[str]) -> bool:
    return {"pull_id", "unit", "arm", "probability", "epoch", "issue_time", "state", "reward"} <= set(header)


def without_apostrophe(name: str) -> str:
    """An export puts one before a name that a spreadsheet would run as a formula."""
    return _DISARMED.sub("", name)


def as_served(table: Table, options: Options, declared: Sequence[str]) -> tuple[Table, Options, list[WarningDetail]]:
    """Only the complete epochs, with the server's defaults. `declared` are the metrics that the user described."""
    roles = {name: "reward" + metric_side(name) for name in options.metrics if name not in declared}
    values = {role: nw.col(table.column(role)) for role in ("reward", *roles.values()) if table.has(role)}
    flags = {table.column(role): nw.when((own != 0) & (own != 1)).then(1).otherwise(0) for role, own in values.items()}
    [unit] = (name for name, header in table.unused.items() if header == "unit") if not table.has("unit") else ["unit"]
    figures = table.wide.with_columns(**flags, epoch=nw.when(nw.col("state") == "pending").then(nw.col("epoch")))
    [found] = table.records(
        figures.select(*(nw.col(flag).max() for flag in flags), nw.col("epoch").min(), units=nw.col(unit).count())
    )
    metrics = dict(options.metrics)
    for name, own in metrics.items():
        if name in roles and not found[table.column(roles[name])] and own.missing is None:
            own = replace(own, reward=Binary())
        if own.missing is None and not own.reward.terms and (options.missing is None or name in roles):
            own = replace(
                own,
                missing="worst" if own.guardrail and own.reward.is_bounded else None if own.guardrail else "discard",
            )
        metrics[name] = own
    reward = Continuous() if options.reward.is_binary and found.get("reward") else options.reward
    missing = "worst" if options.missing is None and reward.is_bounded else options.missing
    steady = options.steady or not (found["units"] or options.period)
    options = replace(options, reward=reward, metrics=metrics, missing=missing, steady=steady)
    table, pending = table.only(nw.col("state") != "released"), found["epoch"]
    if pending != pending or pending is None:
        return table, options, []
    # Successes tend to arrive first, so the resolved pulls of an open epoch are no fair sample.
    complete = table.only(nw.col("epoch") < pending)
    if not complete.check(complete.rows, [])["size"]:
        [first] = table.records(table.rows.filter(nw.col("state") == "pending").sort(ROW).head(1))
        raise table.error(first[ROW], "no epoch is complete yet; export the pulls again later", "state", "pending")
    message = f"Epoch {pending:.0f} has pulls that are still pending, so it and the later ones are not used."
    return complete, options, [WarningDetail("pending_pulls", Severity.INFO, message, "Export them again later.")]
