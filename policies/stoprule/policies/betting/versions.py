"""The versions of the evidence. Each is a row that says which parts it has, and their constants.

Running experiments go on under their version and exports are verified against it, so a released row never changes.
Neither does a constant that the rows share, which stands beside its formula until some version needs another value.
"""

from dataclasses import dataclass, replace

from stoprule.policies.policy import Scope, Traits


@dataclass(frozen=True, kw_only=True)
class Version:
    number: int
    traits: Traits

    covariates: bool
    """Whether a covariate moves the centres of its bets."""
    boldness: float | None
    """Stakes on bounded rewards grow by this power of how steady they are, as the cap makes even a large effect slow
    to prove. More puts more of the wealth at the cap, and finds a tiny effect later. None ignores their steadiness."""
    stray: float | None
    """A centre is in doubt beyond this many standard errors from an epoch's own mean. Fewer let the counts matter
    less, and cost pulls on steady traffic. None never doubts a centre."""
    for_centres: float
    """The part of delta for a first cohort's centres. More narrows them a little, and costs every experiment pulls.
    With 0, a first cohort is an epoch like any other."""
    search_weights: bool
    """Whether a search of many arms against a threshold moves wealth from tiny effects to large ones."""

    rarest: int | None
    """An answer on unbounded rewards waits at a gate until a reward that comes once in this many pulls would have shown
    up. More covers rarer rewards, and costs an easy test pulls in proportion. None has no gate."""
    ratio_of_totals: bool
    """Whether, with a period, each test of a ratio keeps its own totals of the two terms. If not, it adds up scores."""

    leeway: float | None
    """An answer that needs several rejections at once keeps each until its log-wealth has lost this part of the
    threshold. With 0, ties take 5% to 7% more pulls, since some wealth has always just dipped. More lets evidence fade
    further. With None, every rejection is permanent."""
    accusers: bool
    """Whether the best arm must itself have beaten each other arm, or else that arm's accuser."""

    keeps_losses: bool = False
    """Whether a period that does not count may still lower a wealth. Its rewards may have prompted the break."""
    drift_level: float = 0
    """The level of the check for drift after which an answer waits for fresh evidence. With 0 there is none."""

    steers_periods: bool = False
    """Whether `auto` steers within a period, and the outlook and the intervals follow the average so far."""
    brisk_search: bool
    """Whether `auto` uses very short epochs while the usual arm is plainly below a threshold."""


_FIRST = Version(
    number=1,
    traits=Traits(clock_lengths=True),
    covariates=False,
    boldness=None,
    stray=None,
    for_centres=0,
    search_weights=False,
    rarest=None,
    ratio_of_totals=False,
    leeway=None,
    accusers=False,
    brisk_search=False,
)
_SECOND = Version(
    number=2,
    traits=Traits(
        Scope(period=True, metrics=True, added_arms=True),
        joint_alarm=True,
        withholds_on_mismatch=True,
        uses_early_rewards=True,
        folds_min_duration=True,
        states_cohort_timing=True,
        ratios_need_one_split=True,
        clock_lengths=True,
    ),
    covariates=True,
    boldness=0.2,
    stray=3.0,
    for_centres=0.01,
    search_weights=True,
    rarest=None,
    ratio_of_totals=False,
    leeway=0.75,
    accusers=True,
    brisk_search=True,
)
_THIRD = replace(
    _SECOND,
    number=3,
    rarest=500,
    ratio_of_totals=True,
    keeps_losses=True,
    drift_level=0.001,
    steers_periods=True,
    traits=replace(
        _SECOND.traits,
        scope=replace(_SECOND.traits.scope, several=True),
        ratios_need_one_split=False,
        keeps_weeks_whole=True,
        names_counting=True,
        clock_lengths=False,
    ),
)
VERSIONS = {row.number: row for row in (_FIRST, _SECOND, _THIRD)}
LATEST = VERSIONS[max(VERSIONS)]
"""New experiments get it."""
GAUGE = _SECOND
"""The evidence that only measures: of a metric with no guardrail, and of a rollout. It is stored with no number."""
