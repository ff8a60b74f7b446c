"""Cohorts on either side of each limit in the evidence, and designs with many arms. Only their exports are kept.

Most constants of the evidence move every certificate's statistic. The others choose between two cases, so a change to
one shows only in an experiment that is close to it.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass

from stoprule.client import (
    AboveThreshold,
    BeatsControl,
    BestArm,
    Binary,
    Bounded,
    Continuous,
    CovariateSums,
    Metric,
    NoWorseThan,
    Ratio,
    SubGaussian,
)

BEATS, NORMAL, UNIT = BeatsControl("0"), SubGaussian(1), Bounded(0, 1)
PRECISION = 1e-6
"""How closely bisection finds a limit, as a part of its range. It is well clear of rounding."""


@dataclass(frozen=True)
class Edge:
    """`play` gives the settings and the cohorts for a number, and each of `values` gets an export.

    If `bisect` is set, the two values end differently, and are first moved as close together as they can be.
    """

    play: Callable
    values: tuple = (None,)
    bisect: bool = False

    async def exports(self, client):
        if not self.bisect:
            return [await self._export(client, value) for value in self.values]
        (low, high), found = self.values, [await self._export(client, value) for value in self.values]
        assert ending(found[0]) != ending(found[1]), ending(found[0])
        for _ in range(math.ceil(-math.log2(PRECISION))):
            export = await self._export(client, middle := (low + high) / 2)
            if ending(export) == ending(found[0]):
                low, found[0] = middle, export
            else:
                high, found[1] = middle, export
        return found

    async def _export(self, client, value):
        settings, cohorts = self.play(value)
        experiment = await client.create("edge", list(cohorts[0]["weights"]), policy="fixed", seed=1, **settings)
        for number, cohort in enumerate(cohorts):
            await experiment.report_aggregate(str(number), **cohort)
        if not (await experiment.status()).result:
            await experiment.cancel()
        export = await experiment.export()
        await experiment.delete()
        return export


def ending(export):
    """The outcome, the arm, and each warning's code. That of a mismatch is followed by its words, which name an arm."""
    result = json.loads(export)["result"]
    details = result["certificate"].get("warning_details", [])
    mismatches = [detail["message"] for detail in details if detail["code"] == "sample_ratio_mismatch"]
    return result["outcome"], result.get("arm"), [detail["code"] for detail in details], mismatches


def by_arm(values):
    return {str(arm): value for arm, value in enumerate(values)}


def each(value, arms):
    return value if isinstance(value, list | tuple) else [value] * arms


def sums(counts, means, variances=1):
    columns = each(counts, len(means)), means, each(variances, len(means))
    return by_arm(
        (n, n * mean, (n > 1) * n * variance + n * mean**2) for n, mean, variance in zip(*columns, strict=True)
    )


def cohort(counts, means, variances=1, weights=1):
    return {"weights": by_arm(each(weights, len(means))), "sums": sums(counts, means, variances)}


def with_covariate(counts, means, variance, correlation, *, centres=0, deviation=1, reach=3):
    """A cohort whose covariates have these means, and lie within `reach` deviations of 0."""
    columns = zip(each(counts, len(means)), means, each(centres, len(means)), strict=True)
    covariance, end = correlation * deviation * math.sqrt(variance), reach * deviation
    covariates = (
        CovariateSums(n * centre, n * (deviation**2 + centre**2), n * (covariance + centre * mean), -end, end)
        for n, mean, centre in columns
    )
    return cohort(counts, means, variance) | {"covariates": by_arm(covariates)}


def ratio_cohort(counts, ratios, visits):
    """The visits have variance 1, and each unit spends its visits times the ratio, give or take 1."""
    counts, visits = each(counts, len(ratios)), each(visits, len(ratios))
    spends = [ratio * own for ratio, own in zip(ratios, visits, strict=True)]
    return {
        "weights": by_arm(counts),
        "sums": by_arm((n, n * ratio * (own**2 + 1)) for n, ratio, own in zip(counts, ratios, visits, strict=True)),
        "metrics": {
            "spend": sums(counts, spends, [ratio**2 + 1 for ratio in ratios]),
            "visits": sums(counts, visits),
        },
    }


def design(reward, *cohorts, goal=BEATS, **settings):
    return {"goal": goal, "reward": reward, **settings}, cohorts


def split(size, *before, arms=3):
    """The arm "1" wins, unless the alarm goes off because the counts are even and the weight of "0" is not."""
    means = [0, 9] + [0] * (arms - 2)
    return lambda weight: design(NORMAL, *before, cohort(size, means, weights=[weight] + [1] * (arms - 1)))


def lapse(rebound):
    """The arm "0" is put out, and then its evidence fades while "1" is put out."""
    cohorts = cohort((50, 1), (-1, 0), weights=(50, 1)), cohort(50, (rebound, -1))
    return design(NORMAL, *cohorts, goal=AboveThreshold(0))


def skewed(count, skew, *, ratio=1.5, weight=1, then=500):
    """A first cohort whose variance is `skew` times its squared mean, and a second that settles the matter."""
    first = cohort((count, round(count * weight)), (1, 1.01), (skew, skew * ratio), (1, weight))
    return design(Continuous(), first, cohort(then, (1, 1.1), skew), *[cohort(60_000, (1, 2), skew)] * 3)


def adjusted(reward, *cohorts):
    """The last cohorts settle the matter."""
    return design(reward, *cohorts, *[with_covariate(3_000, (0.4, 0.5), 0.04, 0.7)] * 4)


def many(arms, goal, reward=UNIT):
    """The arm "1" stands out, unless a threshold is above all."""
    means = [0.3 + 0.3 * (arm == 1) + 0.01 * (arm % 4) for arm in range(arms)]
    return lambda _: design(reward, *[cohort(40, means, 0.05)] * 8, goal=goal)


def all_unsafe(arms):
    refunds = {"refund": by_arm([(400, 40)] + [(400, 300)] * (arms - 1))}
    metrics = {"refund": Metric(Binary(), NoWorseThan("0", 0.1, minimize=True))}
    return design(NORMAL, cohort(400, [0] * arms) | {"metrics": refunds}, metrics=metrics)


def best_safe(_):
    """The arm "1" wins: it beats "0", and "2" is better but unsafe."""
    refunds = {"refund": by_arm([(400, 40), (400, 40), (400, 300)])}
    metrics = {"refund": Metric(Binary(), AboveThreshold(0.4, minimize=True))}
    return design(NORMAL, cohort(400, (0, 1, 2)) | {"metrics": refunds}, metrics=metrics, goal=BestArm())


def ratios(*cohorts):
    metrics = {"spend": Metric(Continuous()), "visits": Metric(Continuous())}
    last = [ratio_cohort(2_000, (2, 2.2), 5)] * 4
    return design(Ratio("spend", "visits"), *cohorts, *last, metrics=metrics)


TINY, EVEN = cohort(1, (0, 0, 0)), cohort(300, (0, 0, 0))
EDGES = {
    **{f"split-{size}": Edge(split(size, TINY), (1, 5), bisect=True) for size in (60, 2_000, 60_000, 3_000_000)},
    "split-huge": Edge(split(100_000_000, TINY), (1, 1.01), bisect=True),
    "split-blame": Edge(
        lambda loss: design(NORMAL, cohort((5_000 - round(loss), 6_500, 3_500 + round(loss)), (0, 9, 0))),
        (750, 1_400),
        bisect=True,
    ),
    "split-first-cohort": Edge(split(1_000), (1, 2), bisect=True),
    "split-after-first-cohort": Edge(split(1_000, EVEN), (1, 2), bisect=True),
    "split-small-first-cohort": Edge(
        lambda count: design(NORMAL, cohort((count - 46, count + 23, count + 23), (0, 9, 0))), (199, 200)
    ),
    "split-suspect": Edge(
        lambda loss: design(NORMAL, cohort((5_000 - loss, 5_240, 4_760 + loss), (0, 9, 0))), (159, 161)
    ),
    "leeway": Edge(lapse, (-1, 2), bisect=True),
    "thin-past": Edge(
        lambda count: design(UNIT, cohort((50, count), (0.5, 0.5), 0.2), cohort(900, (0.3, 0.6), 0.2)), (49, 50)
    ),
    "first-cohort-size": Edge(lambda count: design(UNIT, cohort((200, count), (0.1, 0.9), 0.05)), (199, 200)),
    "uneven": Edge(lambda weight: skewed(3_000, 1, weight=weight), (1.249, 1.251)),
    "alike": Edge(lambda ratio: skewed(2_000, 30, ratio=ratio), (1.199, 1.201)),
    "fewest-alike": Edge(lambda count: skewed(count, 30, ratio=1.1), (999, 1_000)),
    "own-variance": Edge(lambda count: skewed(count, 2, ratio=0.7), (399, 401)),
    "longest-warm-up": Edge(lambda count: skewed(count, 300), (24_999, 25_000)),
    "steady": Edge(lambda variance: design(UNIT, *[cohort(30, (0.5, 0.51), variance)] * 60), (5e-5, 1e-3)),
    "steady-near-the-top": Edge(lambda _: design(UNIT, *[cohort(30, [0.95], 1e-3)] * 60, goal=AboveThreshold(0.92))),
    "leader": Edge(
        lambda mean: design(NORMAL, cohort((100, 400, 900), (mean, 0.05, 0), weights=(1, 4, 9)), goal=BestArm(3)),
        (0, 0.2),
        bisect=True,
    ),
    "stray": Edge(lambda _: design(UNIT, cohort(150, (0.2, 0.2), 0.1), *[cohort((300, 330), (0.6, 0.7), 0.1)] * 9)),
    "fewest-to-fit": Edge(lambda count: adjusted(UNIT, with_covariate((15, count), (0.4, 0.4), 0.04, 0.7)), (14, 15)),
    "near-perfect-covariate": Edge(lambda _: design(UNIT, *[with_covariate(150, (0.4, 0.402), 0.04, 0.999)] * 99)),
    "covariate-stops-telling": Edge(
        lambda _: adjusted(Continuous(), *[with_covariate(2_000, (0.4, 0.4), 0.04, 0.9)] * 3)
    ),
    "far-covariate": Edge(lambda _: design(UNIT, *[with_covariate(150, (0.4, 0.45), 0.04, 0.9, reach=11)] * 30)),
    "balance": Edge(
        lambda lead: adjusted(
            Continuous(),
            with_covariate(500, (0.4, 0.4), 0.04, 0.7),
            with_covariate(500, (0.4, 0.4), 0.04, 0.7, centres=(0, lead)),
        ),
        (0, 1),
        bisect=True,
    ),
    "ratio-moves": Edge(
        lambda visits: ratios(ratio_cohort(300, (2, 2), 5), ratio_cohort(300, (2, 2.02), visits)), (5.244, 5.246)
    ),
    "ratio-fewest": Edge(lambda n: ratios(ratio_cohort(n, (2, 2), 3), ratio_cohort(300, (2, 2.02), 5)), (19, 20)),
    "ratio-follows": Edge(lambda _: ratios(ratio_cohort(300, (2, 2), 5), ratio_cohort(300, (2, 2.02), (3, 6)))),
    "ratio-collapses": Edge(
        lambda visits: ratios(ratio_cohort(300, (2, 2), 5), ratio_cohort(300, (2, 2.02), visits)), (0.00248, 0.00252)
    ),
    "tiny-rewards": Edge(
        lambda unit: design(Continuous(), *[cohort(2_000, (unit, 1.2 * unit), unit**2)] * 6), (1e-60, 1e-110)
    ),
    "search": Edge(many(12, AboveThreshold(0.5))),
    "search-few": Edge(many(4, AboveThreshold(0.5, 0.05))),
    "best-of-12": Edge(many(12, BestArm(0.05))),
    "best-of-683": Edge(many(683, BestArm())),
    "best-of-682": Edge(many(682, BestArm())),
    "none-of-101": Edge(many(101, AboveThreshold(0.9))),
    "best-safe": Edge(best_safe),
    "unsafe": Edge(all_unsafe, (11, 12)),
}
