"""Experiments that between them show each goal, reward model, outcome and policy of the first release."""

from stoprule.client import AboveThreshold, BeatsControl, BestArm, Binary, Continuous, NoWorseThan
from tests.release.scenarios.traffic import (
    DAY,
    HOUR,
    NORMAL,
    WIDE,
    Careless,
    Cohorts,
    Fading,
    Leased,
    Lopsided,
    Pulls,
    Steered,
    Units,
)

DAYS = 4
ALL_DAYS = DAYS * DAY - HOUR
HALF = AboveThreshold(0.5)
B_WINS, TIED, CLEAR = (0.3, 0.7, 0.2), (0.5, 0.5, 0.5), (0.1, 0.9, 0.1)
SCENARIOS = {
    "threshold": Pulls("arm", HALF, Binary(), B_WINS),
    "threshold-none": Pulls("none", AboveThreshold(0.6, 0.1), Binary(), TIED),
    "threshold-minimize": Pulls("arm", AboveThreshold(2, 0.1, minimize=True), NORMAL, (2.5, 1.4, 3), policy="fixed"),
    "threshold-minimize-none": Pulls("none", AboveThreshold(1, minimize=True), WIDE, (2, 1.5, 3), delta=0.01),
    "threshold-skewed": Pulls("arm", AboveThreshold(10), Continuous(), (8, 12, 9), size=500),
    "control": Pulls("arm", BeatsControl("a"), Binary(), B_WINS, floors={"a": 0.4}, caps={"c": 0.2}),
    "control-none": Pulls("none", BeatsControl("b", 0.05, 0.1), Binary(), B_WINS, policy="fixed"),
    "control-relative": Pulls("arm", BeatsControl("a", 0.1, 0.1, relative=True), WIDE, (2, 3, 1)),
    "control-minimize": Pulls("arm", BeatsControl("a", 0.1, minimize=True), NORMAL, (0, -1, 0.5)),
    "control-skewed": Pulls("arm", BeatsControl("a", relative=True), Continuous(), (10, 14, 9), size=800),
    "control-skewed-none": Pulls("none", BeatsControl("a", 0, 2), Continuous(), (10, 9, 9), size=800, policy="fixed"),
    "no-worse": Pulls("arm", NoWorseThan("a", 0.25), Binary(), (0.5, 0.55, 0.2)),
    "no-worse-none": Pulls("none", NoWorseThan("a", 0.1, 0.05, relative=True, minimize=True), WIDE, (1, 2, 3)),
    "best": Pulls("arm", BestArm(), Binary(), B_WINS),
    "best-tolerance": Pulls("arm", BestArm(0.6), NORMAL, (1, 1.1, 0)),
    "best-relative": Pulls("arm", BestArm(0.1, relative=True, minimize=True), WIDE, (2, 1, 3), policy="fixed"),
    "best-skewed": Pulls("arm", BestArm(0.5), Continuous(), (10, 14, 9), size=800),
    "budget": Pulls("inconclusive", BestArm(), Binary(), TIED, max_pulls=200, words="budget"),
    "deadline": Pulls("inconclusive", BestArm(), NORMAL, TIED, size=20, deadline=ALL_DAYS, words="deadline"),
    "negative": Pulls("inconclusive", BeatsControl("a", 0.1, relative=True), NORMAL, (-1, 0, -2), words="negative"),
    "retired": Steered(
        "inconclusive", HALF, Binary(), (0.1, 0.5, 0.1), steer=lambda it: it.retire("b"), words="only retired"
    ),
    "retired-loser": Steered(
        "arm", BeatsControl("a"), Binary(), (0.4, 0.65, 0.4), steer=lambda it: it.retire("c"), words="also covers"
    ),
    "cancelled": Steered("cancelled", BestArm(), Binary(), TIED, size=20, steer=lambda it: it.cancel()),
    "reweighted": Steered(
        "arm",
        BeatsControl("a"),
        Binary(),
        (0.4, 0.7, 0.4),
        policy="fixed",
        weights={"a": 8, "b": 1, "c": 1},
        steer=lambda it: it.update(weights={"a": 2, "b": 2, "c": 1}),
    ),
    "lasting": Pulls("arm", HALF, Binary(), CLEAR, size=20, min_duration=ALL_DAYS),
    "faded": Fading("arm", HALF, Binary(), CLEAR, size=30, min_duration=ALL_DAYS, words="faded"),
    "faded-best": Fading("arm", BestArm(), Binary(), CLEAR, size=30, min_duration=ALL_DAYS, words="faded"),
    "by-hand": Careless("arm", BestArm(), Binary(), B_WINS, words="expired by hand"),
    "window": Units("arm", BeatsControl("a"), Binary(), B_WINS, missing=0, grace=HOUR, lost=(0.3, 0.1, 0.3)),
    "window-sum": Units("arm", BestArm(), WIDE, (1, 2.4, 1), missing=0, combine="sum", events=2, words="clipped"),
    "window-max": Units("arm", HALF, Binary(), (0.1, 0.6, 0.1), missing=0, combine="max", events=2, words="greatest"),
    "worst": Units("arm", BeatsControl("a"), Binary(), CLEAR, missing="worst", words="least favourable"),
    "worst-best": Units("arm", BestArm(), WIDE, (1, 4, 1), missing="worst", policy="fixed", words="least favourable"),
    "discard": Units("arm", BestArm(), NORMAL, (0, 1, 0), missing="discard", words="left out"),
    "mismatch": Units(
        "arm",
        BeatsControl("a"),
        Binary(),
        (0.4, 0.6, 0.4),
        size=200,
        policy="fixed",
        missing="discard",
        lost=(0, 0, 0.9),
        words="Sample-ratio mismatch",
    ),
    "lease": Leased("arm", BeatsControl("a"), Binary(), B_WINS, missing=0, lease=HOUR, words="exposure"),
    "lease-fixed": Leased("none", HALF, Binary(), (0.2, 0.2, 0.3), missing=0, lease=HOUR, policy="fixed"),
    "cohorts": Cohorts("arm", BeatsControl("a"), Binary(), (0.3, 0.45, 0.3), size=120, words="cohort"),
    "cohorts-skewed": Cohorts("arm", BestArm(), Continuous(), (10, 11, 9), size=1_000, policy="fixed", words="cohort"),
    "pseeb": Pulls("arm", HALF, Binary(), CLEAR, policy="pseeb"),
    "see": Pulls("arm", HALF, Binary(), CLEAR, policy="see"),
    "see-none": Pulls("none", AboveThreshold(1), NORMAL, (0, 0.2, 0), policy="see"),
    "hdoc": Pulls("arm", HALF, Binary(), CLEAR, policy="hdoc"),
    "lil-hdoc": Pulls("arm", HALF, Binary(), CLEAR, policy="lil-hdoc", options={"warm_up": 5}),
    "apgai": Pulls("none", HALF, Binary(), (0.1, 0.1, 0.1), policy="apgai"),
    "sticky-tas": Pulls("arm", HALF, Binary(), CLEAR, policy="sticky-tas"),
    "bracket-ucb": Pulls("arm", HALF, Binary(), CLEAR, policy="bracket-ucb", max_pulls=10**4),
    "gap-entropy": Pulls("arm", BestArm(), Binary(), CLEAR, size=200, policy="gap-entropy"),
    "median-elimination": Pulls("arm", BestArm(0.9), Binary(), CLEAR, size=1_000, policy="median-elimination"),
    "track-and-stop": Pulls("arm", BestArm(), Binary(), CLEAR, policy="track-and-stop"),
    "lil-ucb": Pulls("arm", BestArm(), Binary(), (0, 1, 0), size=150, policy="lil-ucb"),
    "lucb": Pulls("arm", BestArm(0.1, minimize=True), WIDE, (4, 1, 4), policy="lucb"),
    # These two need millions of pulls to answer.
    "entropy-elimination": Pulls(
        "inconclusive", BestArm(), Binary(), CLEAR, policy="entropy-elimination", max_pulls=200
    ),
    "known-complexity": Pulls(
        "inconclusive", BestArm(), Binary(), CLEAR, policy="known-complexity", max_pulls=200, options={"h": 4}
    ),
}

# For each of the sample-ratio check's nine tilts: a size and a count at which that tilt decides, a weight that just
# raises the alarm, and one that just does not. They were found by bisection, and any change to a tilt upsets one.
EDGES = [
    (99, 3, 1.917558, 1.917556),
    (760, 100, 1.996937, 1.996935),
    (5_400, 937, 1.9992, 1.999198),
    (49_000, 9_364, 1.99986, 1.999858),
    (540_000, 106_547, 1.99999, 1.999988),
    (540_000, 109_459, 2.000014, 2.000016),
    (49_000, 10_242, 2.000163, 2.000165),
    (5_400, 1_229, 2.001067, 2.001069),
    (490, 145, 2.000587, 2.000589),
]
ALARMS = {}
for size, count, loud, quiet in EDGES:
    ALARMS[f"alarm-{count}"] = Lopsided(size, count, loud, alarm=True)
    ALARMS[f"no-alarm-{count}"] = Lopsided(size, count, quiet, alarm=False)

LOSSY = {"size": 200, "policy": "fixed", "missing": "discard", "lost": (0, 0, 0.9), "words": "ample-ratio mismatch"}
UNDER_VERSION_2 = SCENARIOS | {
    "faded": Fading("arm", HALF, Binary(), CLEAR, size=30, min_duration=ALL_DAYS, words="'a' is above"),
    "faded-best": Fading(
        "inconclusive", BestArm(), Binary(), CLEAR, size=30, min_duration=ALL_DAYS - HOUR, deadline=ALL_DAYS
    ),
    "mismatch": Units("inconclusive", BeatsControl("a"), Binary(), (0.4, 0.6, 0.4), **LOSSY),
    "mismatch-warn": Units("arm", BeatsControl("a"), Binary(), (0.4, 0.6, 0.4), on_mismatch="warn", **LOSSY),
}
"""Version 2 of the evidence withholds an answer that has faded, and one under a mismatch."""

UPGRADED = (
    *("threshold", "control", "control-none", "control-skewed", "no-worse", "best", "best-tolerance", "budget"),
    *("deadline", "reweighted", "lasting", "by-hand", "window", "window-sum", "worst", "discard", "mismatch"),
    *("lease", "lease-fixed", "cohorts", "hdoc", "lucb"),
)
"""Those that also run in a store that went from format 1 to 2."""
