"""The bets that a design gets."""

from stoprule.policies.betting.bets.average import Average, BoundedAverage, EvenStaking, NormalAverage, average_weights
from stoprule.policies.betting.bets.base import Bets
from stoprule.policies.betting.bets.bounded import AdaptiveStaking, BoundedBets
from stoprule.policies.betting.bets.normal import ContinuousBets, SubGaussianBets
from stoprule.policies.betting.bets.ratio_average import RatioAverage
from stoprule.policies.betting.bets.stakes import Grid, search_weights, several_weights, usual_weights
from stoprule.policies.betting.bets.tails import fewest_rewards
from stoprule.policies.betting.versions import Version
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails


def bets_for(design: Design, version: Version) -> tuple[Bets, Average | None]:
    """With a period, they come with the accounts that value their average."""
    weights = average_weights if design.period else search_weights if version.search_weights else usual_weights
    if design.announces and design.goal.threshold is not None and not design.period:
        weights = several_weights
    grid = Grid(design, weights(design))
    bets: Bets
    match design.reward.tails:
        case Tails.BOUNDED:
            bets = BoundedBets(design, grid, version, EvenStaking() if design.period else AdaptiveStaking())
            return bets, BoundedAverage(bets) if design.period else None
        case Tails.SUB_GAUSSIAN:
            bets = SubGaussianBets(design, grid)
        case Tails.UNKNOWN:
            first_cohorts = bool(version.for_centres) and not design.period
            fewest = fewest_rewards(design, version.rarest) if version.rarest else 0
            bets = ContinuousBets(design, grid, first_cohorts=first_cohorts, fewest=fewest)
    if design.period and design.reward.terms and version.ratio_of_totals:
        return bets, RatioAverage(bets)
    return bets, NormalAverage(bets) if design.period else None
