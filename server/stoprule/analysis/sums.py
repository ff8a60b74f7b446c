"""The reduction from units to the sums of each stretch of time. It runs where the log is, and only sums come back."""

from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw
import numpy as np

from stoprule.analysis.calendars import Times
from stoprule.analysis.probabilities import shares_of, stretches_of
from stoprule.analysis.reading.source import ROW, Columns, Frame
from stoprule.analysis.table import Table
from stoprule.analysis.user_rows import Units
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.core.epochs import Tally
from stoprule.policies.core.pairs import Pairs
from stoprule.policies.core.tracks import Track
from stoprule.policies.design.design import Design
from stoprule.policies.replay.logs import Cohort, Pulls, by_cohort, by_segment, models_of

MOST_GROUPS = 2_000_000
_SLOTS = 24
"""The units before a time, to the power of a quarter and times this, give its slot. So a slot holds about 2% of the
first 10,000 units and 0.3% of ten million, never parts units that share a time, and stays the same as the log grows."""
_HOURS = 168
"""The parts of a period that no slot crosses. They keep times that stand for days, or for hours of a day, apart."""


def sums_of(table: Table, units: Units, design: Design, part: nw.Expr | None) -> tuple[list[Cohort], Times]:
    """The cohorts in order of assignment. `part` is each unit's time as a number of periods, if there are any."""
    rows, keys = _keyed(table, units.rows, part)
    columns = {track: f"s{place}" for place, track in enumerate(models_of(design))}
    summed = dict[str, nw.Expr]()
    for track, model in models_of(design).items():
        name = columns[track]
        if model.terms:  # A ratio's pulls are those that have both its terms.
            above, below = (nw.col(units.values[Track(term)]) for term in model.terms)
            summed |= {name: below + 0 * above, f"{name}_above": above + 0 * below, f"{name}_both": above + below}
        else:
            summed[name] = nw.col(units.values[track])
    sums = {"count": nw.len(), ROW: nw.col(ROW).min(), "first": nw.col("time").min(), "last": nw.col("time").max()}
    for name in summed:
        own = nw.col(name)
        sums |= {f"{name}_count": own.count(), f"{name}_mean": own.mean(), f"{name}_variance": own.var(ddof=0)}
        sums |= {f"{name}_least": own.min(), f"{name}_greatest": own.max()}
    by = [
        *keys,
        "arm",
        *(["probability"] if table.has("probability") else []),
        *(["segment"] if design.segments else []),
    ]
    groups = table.source.fetch(rows.with_columns(**summed).group_by(by).agg(**sums).sort(by).head(MOST_GROUPS + 1))
    if len(groups["arm"]) > MOST_GROUPS:
        advice = "give a longer period, or with probabilities, name a column of epochs with --column epoch=NAME"
        raise table.whole_error(f"the log makes over {MOST_GROUPS:,} separate sums; {advice}")
    cohorts, times = _cohorts(table, design, groups, columns)
    return _with_pulls(table, units, cohorts, rows.sort(keys)) if has_covariates(table, units) else cohorts, times


def has_covariates(table: Table, units: Units) -> bool:
    return table.has("covariate") and bool(table.check(units.rows, [], known=nw.col("covariate").count())["known"])


def sorted_pulls(table: Table, units: Units) -> Pulls:
    """Every unit, in an order that only their arms and values have a say in."""
    return _pulls(table, units, units.rows.sort(_columns(table, units)))


def _keyed(table: Table, rows: Frame, part: nw.Expr | None) -> tuple[Frame, list[str]]:
    """With the columns by which units are summed, in the order that these sort."""
    if table.has("epoch"):
        rows = rows if "time" in rows.columns else rows.with_columns(time=nw.col("epoch"))
        slot, parts = nw.col("epoch"), 1
    else:
        slot, parts = (nw.col("time").rank("min").cast(nw.Float64).sqrt().sqrt() * _SLOTS).floor(), _HOURS
    keys = {"slot": slot} if part is None else {"part": (part * parts + 1e-9).floor(), "slot": slot}
    if table.has("probability") and not table.has("epoch"):
        keys["moment"] = nw.col("time")
    return rows.with_columns(**keys), list(keys)


def _cohorts(table: Table, design: Design, groups: Columns, columns: dict[Track, str]) -> tuple[list[Cohort], Times]:
    arms, size = groups["arm"].astype(np.int64), len(design.arms)
    keys = [groups[key] for key in ("part", "slot") if key in groups]
    stretches = stretches_of(groups) if table.has("probability") else np.zeros(len(arms), dtype=np.int64)
    begins = np.append(True, np.any([own[1:] != own[:-1] for own in (*keys, stretches)], axis=0))
    starts, places = np.flatnonzero(begins), (begins.cumsum() - 1) * size + arms
    counts = np.bincount(places, groups["count"], len(starts) * size).astype(np.int64).reshape(-1, size)
    firsts, lasts = np.minimum.reduceat(groups["first"], starts), np.maximum.reduceat(groups["last"], starts)
    models, shares = (
        models_of(design),
        shares_of(table, design, groups, stretches) if table.has("probability") else None,
    )
    rows = {track: _pairs(groups, name, places) for track, name in columns.items()}
    known = {track: own.rows(own.count > 0) for track, own in rows.items()}
    pairs = {track: by_cohort(own.grouped(own.key), len(starts), size) for track, own in known.items()}
    codes = groups["segment"].astype(np.int64) if design.segments else None
    within = None if codes is None else by_segment(design, places // size, arms, codes, groups["count"], rows)
    unbounded = {track for track, model in models.items() if not (model.is_bounded or model.terms)}
    cohorts = [
        Cohort(
            table.clock.name(last) if table.has("time") else None,
            counts[rank],
            {track: Tally.of_pairs(size, own[rank]) for track, own in pairs.items() if not models[track].terms},
            {track: own[rank] for track, own in pairs.items() if models[track].terms},
            shares[stretches[starts[rank]]] if shares else None,
            extremes={track: own[rank] for track, own in pairs.items() if track in unbounded},
            segments=within[rank] if within else None,
        )
        for rank, last in enumerate(lasts.tolist())
    ]
    return cohorts, Times(firsts, lasts, groups[ROW][starts])


def _pairs(groups: Columns, name: str, keys: Ints) -> Pairs:
    count = groups[f"{name}_count"].astype(np.int64)

    def moments(column: str) -> tuple[Floats, Floats]:
        """Equal values have their own for a mean and no squares, however the database rounds."""
        mean, least, greatest = (groups[f"{column}_{own}"].astype(float) for own in ("mean", "least", "greatest"))
        return mean.clip(least, greatest), np.where(
            least < greatest, count * groups[f"{column}_variance"].astype(float), 0
        )

    (mean, squares), other = moments(name), (np.zeros(len(count)),) * 3
    if f"{name}_above_mean" in groups:
        above, above_squares = moments(f"{name}_above")
        most = np.sqrt(squares) * np.sqrt(above_squares)
        other = above, above_squares, ((moments(f"{name}_both")[1] - squares - above_squares) / 2).clip(-most, most)
    least, greatest = (groups[f"{name}_{own}"].astype(float) for own in ("least", "greatest"))
    return Pairs(keys, count, mean, squares, least, greatest, *other)


def _with_pulls(table: Table, units: Units, cohorts: Sequence[Cohort], in_order: Frame) -> list[Cohort]:
    pulls, ends = _pulls(table, units, in_order), np.cumsum([cohort.size for cohort in cohorts]).tolist()
    return [replace(own, pulls=pulls.rows(slice(end - own.size, end))) for own, end in zip(cohorts, ends, strict=True)]


def _columns(table: Table, units: Units) -> list[str]:
    return ["arm", *units.values.values(), *(role for role in ("covariate", "segment") if role in units.rows.columns)]


def _pulls(table: Table, units: Units, in_order: Frame) -> Pulls:
    fetched = table.source.fetch(in_order.select(_columns(table, units)))
    arms, values = fetched["arm"].astype(np.int64), {track: fetched[name] for track, name in units.values.items()}
    codes = fetched["segment"].astype(np.int64) if "segment" in fetched else None
    return Pulls(arms, values, fetched.get("covariate", np.broadcast_to(np.nan, len(arms))), codes)
