"""Each goal and reward model under `auto` and `fixed`, with and without a period and each further feature.

The store is frozen after day 1. Days 0 and 1 are quiet, so that most answers come after that.
"""

import math
from datetime import UTC, datetime
from itertools import product

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Continuous,
    CovariateSums,
    Metric,
    NoWorseThan,
    Ratio,
)
from tests.release.scenarios.traffic import ARMS, BATCHES, DAY, FROM_UNIFORM, HOUR, NORMAL, START, WIDE, expose

DAYS, FROZEN_AFTER = 6, 1
RATIO = Ratio("spend", "visits")
MODELS = {
    # The model, the means of the arms and of one that may be added, and the size of a batch.
    "binary": (Binary(), (0.3, 0.7, 0.2, 0.3), 36),
    "bounded": (WIDE, (1.5, 2.5, 1, 1.5), 28),
    "normal": (NORMAL, (2, 3, 1.5, 2), 32),
    "continuous": (Continuous(), (8, 16, 7, 9), 320),
    "ratio": (RATIO, (4, 10, 3, 4), 400),
}
GOALS = {
    "threshold": lambda low, high: AboveThreshold((2 * low + high) / 3, (high - low) / 10),
    "control": lambda low, high: BeatsControl("a", 0.05, 0.1, relative=True),
    "no-worse": lambda low, high: NoWorseThan("a", (high - low) / 10),
    "best": lambda low, high: BestArm((high - low) / 10),
}


class Mixed:
    """Traffic with any of these `features`.

    guardrails: a binary metric must be no worse than the control's, and another metric is only measured.
    covariate: most pulls have one, which predicts the rewards.
    cohorts: the units come as sums.
    window, lease: rewards come by unit, and some never do. With a lease, the units are assigned locally.
    aliases: rewards come under a second id.
    added: the arm "d" joins, on day 1 under "auto" and on day 2 under "fixed".
    rollout: the answer is rolled out, with a holdout if there is a control.
    early: day 0 is so busy that the answer comes before the store is frozen.
    paused: it is paused when the store is frozen, and its traffic was narrowed.
    """

    outcome, words = "arm", ""

    def __init__(self, goal, model, policy, features="", **settings):
        reward, means, self.size = MODELS[model]
        self.means, self.features = dict(zip("abcd", means, strict=True)), set(features.split())
        own = {"goal": GOALS[goal](*means[:2]), "reward": reward, "policy": policy, "metrics": {}}
        if reward == RATIO:
            own["metrics"] |= {"spend": Metric(Continuous()), "visits": Metric(WIDE)}
        if "guardrails" in self.features:
            own["metrics"] |= {"refund": Metric(Binary(), NoWorseThan("a", 0.4, minimize=True)), "stars": Metric(WIDE)}
        if self.features & {"window", "lease"}:
            own |= {"window": HOUR, "missing": "discard" if reward == NORMAL else 0}
        for feature, more in {"period": {"period": DAY}, "lease": {"lease": HOUR}, "added": {"max_arms": 5}}.items():
            if feature in self.features:
                own |= more
        self.settings = own | settings

    async def create(self, client, name):
        await client.create(name, ARMS, **self.settings, seed=1)

    def has_traffic(self, status):
        return not status.result or status.measuring or ("rollout" in self.features and not status.rollout)

    async def day(self, experiment, turn):
        status = await experiment.status()
        if not await self._steer(experiment, status, turn):
            return
        is_quiet = turn.day <= FROZEN_AFTER and (turn.day or "early" not in self.features)
        size = self.size // 4 if is_quiet or status.result else self.size * (4 if turn.day == 0 else 1)
        if turn.day == FROZEN_AFTER + 1 and self._holds_pulls_over and not status.result:
            await self._report(experiment, await self._enrol(experiment, "held", 4, turn), turn)
        for number in range(BATCHES):
            if "cohorts" in self.features:
                await self._report_cohort(experiment, number, size, turn)
            else:
                await self._report(
                    experiment, await self._enrol(experiment, f"{turn.label}-{number}", size, turn), turn
                )
        if turn.day == FROZEN_AFTER:
            await self._leave_loose_ends(experiment, turn)

    @property
    def _holds_pulls_over(self):
        return not self.features & {"cohorts", "window", "lease"}

    async def _steer(self, experiment, status, turn):
        """Gives whether there is traffic today."""
        if status.result and "rollout" in self.features and not status.rollout:
            has_holdout = isinstance(self.settings["goal"], BeatsControl | NoWorseThan)
            await experiment.rollout(status.result.arm, holdout=0.3 if has_holdout else 0)
            return has_holdout
        if "added" in self.features and not status.result and turn.day == 1 + (self.settings["policy"] == "fixed"):
            await experiment.add_arm("d")
        if status.state == "paused":
            await experiment.resume()
        return True

    async def _leave_loose_ends(self, experiment, turn):
        if self._holds_pulls_over:
            await self._enrol(experiment, "held", 4, turn)
        if "lease" in self.features:  # This reward waits for its unit's exposure.
            await experiment.report(
                unit=f"{turn.day + 1}-0-1", reward=1, metric=next(iter(self.settings["metrics"]), None)
            )
        if "paused" in self.features:
            await experiment.update(traffic=0.8, overrides={"2-0-3": "c"}, floors={"c": 0.1})
            await experiment.pause()

    async def _enrol(self, experiment, prefix, size, turn):
        """Gives each enrolled unit's arm and keenness."""
        keenness = {f"{prefix}-{number}": turn.rng.random() for number in range(size)}
        if "lease" in self.features:
            arms = await expose(turn.stub, experiment.name, list(keenness))
            return {unit: ("abcd"[arm], keenness[unit]) for unit, arm in arms.items()}
        covariates = None
        if "covariate" in self.features:
            covariates = [None if place % 10 == 9 else _covariate(it) for place, it in enumerate(keenness.values())]
        batch = await experiment.next_batch(units=list(keenness), covariates=covariates)
        return {unit: (arm, keenness[unit]) for unit, arm in zip(batch.units, batch.arms, strict=True)}

    async def _report(self, experiment, enrolled, turn):
        if not self._holds_pulls_over:
            enrolled = {unit: it for place, (unit, it) in enumerate(enrolled.items()) if place % 20}
        if not (units := list(enrolled)):
            return
        if "aliases" in self.features:
            for place, unit in enumerate(units[:2]):
                units[place] = f"known-{unit}"
                await experiment.alias(unit, units[place])
        columns = self._columns(enrolled.values(), turn)
        await experiment.report_batch(units=units, rewards=columns.pop(None, None), metrics=columns or None)

    async def _report_cohort(self, experiment, number, size, turn):
        arms = [arm.arm for arm in (await experiment.status()).arms]
        sums, metrics, covariates = {}, {name: {} for name in self.settings["metrics"]}, {}
        for arm in arms:
            keenness = [turn.rng.random() for _ in range(size // 2 + turn.rng.randrange(3))]
            columns, known = self._columns([(arm, it) for it in keenness], turn), list(map(_covariate, keenness))
            for name, column in columns.items():
                (metrics[name] if name else sums)[arm] = len(column), math.fsum(column), _dot(column, column)
            if None not in columns:
                sums[arm] = len(keenness), _dot(columns["spend"], columns["visits"])
            products = {name: _dot(known, column) for name, column in columns.items()}
            main = products.pop(None, None)
            covariates[arm] = CovariateSums(sum(known), _dot(known, known), main, min(known), max(known), products)
        began = datetime.fromtimestamp(START / 1e9, UTC) + DAY * (turn.day - 1) + DAY * number / BATCHES
        await experiment.report_aggregate(
            f"{turn.label}-{number}",
            weights=dict.fromkeys(arms, 1),
            sums=sums,
            time=began if "period" in self.features else None,
            metrics=metrics or None,
            covariates=covariates if "covariate" in self.features else None,
        )

    def _columns(self, units, turn):
        """The values of each metric for these arms and keennesses. Those of the main reward are under None."""
        rows = [self._values(arm, keenness, turn.rng) for arm, keenness in units]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def _values(self, arm, keenness, rng):
        draw, reward = keenness if rng.random() < 0.7 else rng.random(), self.settings["reward"]
        if reward == RATIO:
            visits = rng.randint(1, 3)
            values = {"spend": visits * FROM_UNIFORM[Continuous](self.means[arm], draw), "visits": visits}
        else:
            values = {None: FROM_UNIFORM[type(reward)](self.means[arm], draw)}
        if "guardrails" in self.features:
            values |= {"refund": rng.random() < 0.2 * keenness, "stars": rng.randint(1, 5)}
        return {name: round(4 * value) / 4 for name, value in values.items()}  # Round numbers compress well.


def _covariate(keenness):
    return round(8 * keenness)


def _dot(first, second):
    return math.fsum(x * y for x, y in zip(first, second, strict=True))


MIXTURES = [
    "",
    "guardrails aliases added",
    "covariate rollout",
    "cohorts guardrails covariate",
    "window aliases rollout added",
    "guardrails covariate window",
    "cohorts added",
]
"""There are seven, so that they fall differently on each goal, reward model, policy and period."""

SCENARIOS = {}
for place, (model, goal, policy, period) in enumerate(product(MODELS, GOALS, ("auto", "fixed"), ("", "period"))):
    features = f"{period} {MIXTURES[place % len(MIXTURES)]}"
    if goal == "best":  # It takes no further arms.
        features = features.replace("added", "")
    SCENARIOS["-".join([goal, model, policy, *features.split()])] = Mixed(goal, model, policy, features)
SCENARIOS |= {
    "rolled-out": Mixed("control", "binary", "auto", "early rollout guardrails covariate"),
    "rolled-out-period": Mixed("no-worse", "bounded", "fixed", "early rollout period window"),
    "kept": Mixed("best", "binary", "auto", "early window", after_result="keep"),
    "kept-period": Mixed("control", "normal", "fixed", "period guardrails", after_result="keep"),
    "paused": Mixed("control", "binary", "auto", "paused window", overrides={"0-0-3": "c"}, traffic=0.9),
    "lease": Mixed("control", "binary", "auto", "lease guardrails aliases added"),
    "lease-period": Mixed("control", "bounded", "auto", "lease period"),
    "lease-period-fixed": Mixed("best", "binary", "fixed", "lease period guardrails"),
    "own-guardrail": Mixed("best", "bounded", "auto", "covariate", guardrail=BeatsControl("a", 0.1, 0.1)),
    "lasting": Mixed("threshold", "binary", "auto", "early", min_duration=3 * DAY),
    "lasting-period": Mixed("control", "binary", "auto", "early period", min_duration=3 * DAY),
}
