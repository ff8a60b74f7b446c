"""An adaptive log: from the probability of each pull's own arm to the shares of all the arms."""

import numpy as np

from stoprule.analysis.reading.source import ROW, Columns
from stoprule.analysis.table import Table
from stoprule.policies.core.arrays import Floats, Ints
from stoprule.policies.design.design import Design

ASSUMPTION = (
    "The probabilities were fixed before each epoch, and were the same for all its users. Arms that it never drew"
    " shared what the others left as they had before. The claim covers only the arms that are in the log."
)
_ROUNDING = 0.002
"""How far each arm's probability may have been rounded."""


def stretches_of(groups: Columns) -> Ints:
    """For each group of units, in order, the number of the stretch in which the probabilities stayed the same.

    Without a column of epochs, a stretch ends before the first time at which an arm has another probability.
    """
    if "moment" not in groups:
        return np.unique(groups["slot"], return_inverse=True)[1]
    times, begins = np.unique(groups["moment"], return_inverse=True)[1], np.zeros(len(groups["arm"]), dtype=np.int64)
    start, latest = 0, dict[int, tuple[int, float]]()
    for time, arm, chance in zip(times.tolist(), groups["arm"].tolist(), groups["probability"].tolist(), strict=True):
        seen, before = latest.get(arm, (-1, chance))
        if before != chance and start <= seen < time:
            start, begins[time] = time, 1
        latest[arm] = time, chance
    return begins.cumsum()[times]


def shares_of(table: Table, design: Design, groups: Columns, stretches: Ints) -> list[Floats]:
    """Those of each stretch."""
    arms, chances = groups["arm"].astype(np.int64), groups["probability"].astype(float)
    given = np.full((int(stretches.max()) + 1, len(design.arms)), np.nan)
    given[stretches, arms] = chances
    sums, slack = np.nansum(given, axis=1), _ROUNDING * len(design.arms)
    # An export's probabilities are right, so what they lack is that of an arm that was never drawn.
    unfit = (sums > 1 + slack) | ((sums < 1 - slack) & ~np.isnan(given).any(axis=1) & (not table.has("state")))
    advice = "they must be the same for all the users of an epoch; name its column with --column epoch=NAME"
    for faulty, problem in (
        (~((chances > 0) & (chances <= 1)), "every row needs the probability of its arm, above 0 and at most 1"),
        (given[stretches, arms] != chances, f"its arm has another probability too, and {advice}"),
        (unfit[stretches], f"the arms' probabilities do not add up to 1 here, and {advice}"),
    ):
        for place in np.flatnonzero(faulty)[:1]:
            raise table.error(groups[ROW][place], problem, "probability", chances[place])
    shares = [np.ones(len(design.arms))]
    for own, left in zip(given, np.where(sums < 1 - 1e-9, 1 - sums, 0), strict=True):
        undrawn = np.isnan(own) * (shares[-1] if shares[-1][np.isnan(own)].any() else 1)
        filled = np.nan_to_num(own) + left * undrawn / (undrawn.sum() or 1)
        shares.append(filled / filled.sum())
    return shares[1:]
