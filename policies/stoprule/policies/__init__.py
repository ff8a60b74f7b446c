"""Goals, reward models, the algorithms and their simulator. Nothing here has a clock or does I/O."""

from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.policies.core.results import ArmCount, Certificate, CertifiedArm, Evidence, Guarantee, Outcome, Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, Goal, NoWorseThan
from stoprule.policies.design.metrics import Combine, Metric
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, Ratio, RewardModel, SubGaussian
from stoprule.policies.planner.forecast import Forecast
from stoprule.policies.planner.planner import plan
from stoprule.policies.planner.proposal import Lift
from stoprule.policies.registry import available
from stoprule.policies.simulation.distributions import Resample, Spread
from stoprule.policies.simulation.outcomes import Simulation
from stoprule.policies.simulation.segment_worlds import SegmentGuess
from stoprule.policies.simulation.simulator import simulate

__all__ = [
    "AboveThreshold",
    "ArmCount",
    "BeatsControl",
    "BestArm",
    "Binary",
    "Bounded",
    "Certificate",
    "CertifiedArm",
    "Combine",
    "Continuous",
    "Evidence",
    "Forecast",
    "Goal",
    "Guarantee",
    "InvalidArgumentError",
    "Lift",
    "Metric",
    "NoWorseThan",
    "Outcome",
    "Ratio",
    "Resample",
    "Result",
    "RewardModel",
    "SegmentGuess",
    "Severity",
    "Simulation",
    "Spread",
    "StopruleError",
    "SubGaussian",
    "WarningDetail",
    "available",
    "plan",
    "simulate",
]
