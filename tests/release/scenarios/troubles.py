"""Experiments in an unusual state when the store is frozen: warned about, steered, or waiting for something."""

from datetime import UTC, datetime

from stoprule.client import BeatsControl, BestArm, Binary, Continuous, Metric
from tests.release.scenarios.features import FROZEN_AFTER, Mixed
from tests.release.scenarios.traffic import DAY, HOUR, START, WIDE, Pulls, Units

BEATS = BeatsControl("a", 0, 0.05)


class Troubled(Mixed):
    """`trouble` is done to it just before the store is frozen, and `cure` at the end of the next day."""

    def __init__(self, *arguments, trouble, cure=None, outcome="arm", **settings):
        super().__init__(*arguments, **settings)
        self.trouble, self.cure, self.outcome = trouble, cure, outcome

    async def day(self, experiment, turn):
        await super().day(experiment, turn)
        if turn.day == FROZEN_AFTER:
            await self.trouble(experiment)
        elif turn.day == FROZEN_AFTER + 1 and self.cure:
            await self.cure(experiment)  # What it sets off in the background ends overnight, and races with no call.


class Pruned(Pulls):
    is_pruned = True

    def has_traffic(self, status):
        return True

    async def day(self, experiment, turn):
        if turn.day == 0:
            await super().day(experiment, turn)
        elif turn.day == FROZEN_AFTER:
            await experiment.prune()


async def misreport(experiment):
    """Rewards that are refused, repeated, late, and for a unit that has no pull."""
    units = ["1-0-1", "1-0-2", "0-0-0", "stranger"]
    for _ in range(20):
        await experiment.report_batch(units=units, rewards=[7, 1, 1, 1])


async def join_enrolled_units(experiment):
    for number in range(1, 8):
        await experiment.alias(f"1-0-{number}", f"1-1-{number}")


async def leave_values_out(experiment):
    """The epochs fold without the values of a metric that decides nothing, and go on waiting for them."""
    batch = await experiment.next_batch(units=[f"held-{number}" for number in range(4)] + list(map(str, range(14))))
    await experiment.report_batch(batch.ids, [0] * len(batch), metric="refund")
    await experiment.report_batch(batch.ids[4:], [0] * len(batch.ids[4:]))
    await experiment.report_batch(batch.ids[:4], [0] * 4)


async def give_values(experiment):
    await experiment.report_batch(units=list(map(str, range(14))), rewards=[3] * 14, metric="stars")


SCENARIOS = {
    "mismatch": Units(
        "inconclusive", BEATS, Binary(), (0.5, 0.6, 0.5), size=200, policy="fixed", missing="discard", lost=(0, 0, 0.9)
    ),
    "broken-arm": Units("arm", BEATS, Binary(), (0.5, 0.65, 0), size=150, missing=0, grace=DAY + HOUR),
    "mostly-missing": Units("arm", BEATS, Binary(), (0.3, 0.8, 0.3), size=100, missing=0, lost=(0.8, 0.8, 0.8)),
    "clipped": Units(
        "arm", BestArm(), WIDE, (1.5, 2.7, 1.2), size=40, missing=0, combine="sum", events=2, policy="fixed"
    ),
    "pruned": Pruned("arm", BestArm(), Binary(), (0, 1, 0), size=200),
    "misreported": Troubled("control", "binary", "auto", "window", trouble=misreport),
    "alias-conflicts": Troubled("control", "binary", "fixed", "window", trouble=join_enrolled_units),
    "unmeasured": Troubled("control", "binary", "auto", "guardrails", trouble=leave_values_out, cure=give_values),
    "withdrawn": Troubled("control", "bounded", "auto", "window period", trouble=lambda it: it.retire("c", now=True)),
    "reweighted": Troubled(
        "best", "binary", "fixed", trouble=lambda it: it.update(weights={"a": 2, "b": 2, "c": 1}, caps={"a": 0.35})
    ),
    "expiry-held": Troubled(
        "control",
        "binary",
        "auto",
        "window",
        trouble=lambda it: it.update(hold_expiry=True),
        cure=lambda it: it.update(hold_expiry=False),
    ),
    "paused-period": Mixed("control", "binary", "auto", "paused window period"),
    "silent-metric": Mixed("control", "binary", "auto", "window", metrics={"never": Metric(Continuous())}),
    "dated": Mixed("best", "normal", "auto", deadline=datetime.fromtimestamp(START / 1e9, UTC) + 5 * DAY),
}
