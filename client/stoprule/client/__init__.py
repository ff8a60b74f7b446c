"""The SDK: `Client`, `AsyncClient`, and all that their methods take, give and raise."""

from stoprule.client.asynchronous import AsyncClient, AsyncExperiment
from stoprule.client.blocking import Client, Experiment
from stoprule.client.calls.pull_export import PullRow
from stoprule.client.local.assigners import Assigner, AsyncAssigner
from stoprule.client.local.assignment import Assignment
from stoprule.client.local.outbox import Deliveries
from stoprule.client.local.sticky_store import AsyncStickyStore, StickyStore
from stoprule.policies.core.claims import Claim
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.results import ArmCount, Certificate, CertifiedArm, Evidence, Guarantee, Outcome, Result
from stoprule.policies.core.tracks import Segment
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.policies.design.design import OnMismatch
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, BestArm, Goal, NoWorseThan
from stoprule.policies.design.metrics import Combine, Metric
from stoprule.policies.design.rewards import Binary, Bounded, Continuous, Ratio, RewardModel, SubGaussian
from stoprule.policies.design.sums import CovariateSums, Sums
from stoprule.policies.planner.forecast import Forecast
from stoprule.policies.planner.proposal import Lift
from stoprule.policies.simulation.distributions import Spread
from stoprule.policies.simulation.segment_worlds import SegmentGuess
from stoprule.wire.transport.tls import Tls
from stoprule.wire.types.failures import (
    AlreadyExistsError,
    ConflictError,
    DataLossError,
    DeadlineExceededError,
    ExperimentWarning,
    FailedPreconditionError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnusableClientError,
)
from stoprule.wire.types.history import Action, Change
from stoprule.wire.types.layer import Layer
from stoprule.wire.types.replies import Batch, Fate, Pull, Wait, WaitReason
from stoprule.wire.types.settings import AfterResult, Settings
from stoprule.wire.types.status import (
    Announcement,
    AnswerKind,
    ArmStatus,
    Estimate,
    MetricStatus,
    Prognosis,
    Rollout,
    Schedule,
    SegmentStatus,
    State,
    Status,
)

__all__ = [
    "AboveThreshold",
    "Action",
    "AfterResult",
    "AlreadyExistsError",
    "Announcement",
    "AnswerKind",
    "ArmCount",
    "ArmStatus",
    "Assigner",
    "Assignment",
    "AsyncAssigner",
    "AsyncClient",
    "AsyncExperiment",
    "AsyncStickyStore",
    "Batch",
    "BeatsControl",
    "BestArm",
    "Binary",
    "Bounded",
    "Certificate",
    "CertifiedArm",
    "Change",
    "Claim",
    "Client",
    "Combine",
    "ConflictError",
    "Continuous",
    "CovariateSums",
    "DataLossError",
    "DeadlineExceededError",
    "Deliveries",
    "Estimate",
    "Evidence",
    "Experiment",
    "ExperimentWarning",
    "FailedPreconditionError",
    "Fate",
    "Forecast",
    "Goal",
    "Guarantee",
    "InvalidArgumentError",
    "Layer",
    "Lift",
    "Metric",
    "MetricStatus",
    "NoWorseThan",
    "NotFoundError",
    "OnMismatch",
    "Outcome",
    "PermissionDeniedError",
    "Prognosis",
    "Pull",
    "PullRow",
    "Ratio",
    "ResourceExhaustedError",
    "Result",
    "RewardModel",
    "Rollout",
    "Schedule",
    "Segment",
    "SegmentGuess",
    "SegmentStatus",
    "Settings",
    "Severity",
    "Spread",
    "Standing",
    "State",
    "Status",
    "StickyStore",
    "StopruleError",
    "SubGaussian",
    "Sums",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "UnusableClientError",
    "Wait",
    "WaitReason",
    "WarningDetail",
]
