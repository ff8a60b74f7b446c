"""Where an experiment stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from stoprule.policies.core.names import quoted
from stoprule.policies.core.presence import OMIT_DEFAULT
from stoprule.policies.core.readings import Standing
from stoprule.policies.core.results import CertifiedArm, Result
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.display.displayed import Columns, Displayed
from stoprule.policies.display.sheet import Sheet
from stoprule.policies.wording.grounds import grounds
from stoprule.wire.types import scores
from stoprule.wire.types.replies import Wait
from stoprule.wire.types.settings import Settings


class State(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"


@dataclass(frozen=True)
class Estimate:
    """Each end is wrong with probability at most delta, however often anyone looks. It is None while unbounded."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True, kw_only=True)
class ArmStatus:
    """One arm, as of the folded epochs. Rewards count only once their epoch is complete: early ones would mislead."""

    arm: str
    count: int
    """The rewards that its estimate rests on, imputed ones included."""
    pending: int
    share: float
    """Its share of the traffic now. Once the experiment measures no more, the arm that is served has it all."""
    retired: bool
    mean: Estimate | None
    """With a control, it is the control's mean plus the arm's lift over the epochs that the two shared."""
    expected_lift: float | None = None
    """For a certified arm, its lift with the winner's bias taken off. It is the figure to plan with."""
    lift: Estimate | None
    """Its mean minus the control's; for a relative goal, as a fraction of the control's."""
    standing: Standing | None = None
    """Its test against the bar of the goal or guardrail. None for a control, and where there is no such test."""
    raw_mean: float | None = None
    """The plain average of its rewards. It is unfair to compare if the split changed while all the arms moved."""
    provisional_mean: float | None = None
    """Its mean with the rewards of open windows too, as at the status's `provisional_age`. It is not evidence."""
    provisional_count: int = 0
    """The pulls behind that, where a young one counts for the part of its rewards that it has had time for."""
    provisional_lift: float | None = None
    """As `lift`, from the provisional means."""


@dataclass(frozen=True)
class MetricStatus:
    """A further metric, or a guardrail on the main reward."""

    observations: int
    """Pulls that have an accepted value."""
    arms: tuple[ArmStatus, ...]
    variance_removed: float | None = None
    """As in the experiment's status."""


@dataclass(frozen=True)
class SegmentStatus:
    """The folded pulls that have one value of an attribute. A metric's intervals hold for all segments at once."""

    arms: tuple[ArmStatus, ...]
    """None has a lift if the arms' counts do not fit their weights within the attribute."""
    metrics: Mapping[str, MetricStatus] = field(default_factory=dict)
    guardrail: MetricStatus | None = None
    """That on the main reward, if it must hold in this segment."""
    harmed: tuple[str, ...] = ()
    """The arms that are certainly worse than the control here, on the main reward."""


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """An arm that everyone gets but a holdout. Its figures come from later pulls, so have no winner's bias."""

    arm: str
    holdout: float
    start_time: datetime
    arms: tuple[ArmStatus, ...] = ()
    """The control and the arm. Empty with no holdout, and in a list of experiments."""
    metrics: Mapping[str, MetricStatus] = field(default_factory=dict)

    @property
    def lift(self) -> Estimate | None:
        """The arm's lift over the holdout."""
        return next((arm.lift for arm in self.arms if arm.arm == self.arm), None)


@dataclass(frozen=True, kw_only=True)
class Prognosis:
    """How the experiment may end, if the arms and the traffic stay as they are. It is a guide, and no guarantee."""

    early_time: datetime | None
    """The result comes sooner one time in ten. A time is None if the traffic has stopped, or no end is in sight."""
    likely_time: datetime | None
    """The median."""
    late_time: datetime | None
    """The result comes later one time in ten."""
    pulls_per_day: float | None
    """The recent traffic, which the times assume."""
    arm_chances: Mapping[str, float]
    """The chance that each arm is the answer. Those with next to none are left out."""
    none_chance: float
    inconclusive_chance: float
    """That the budget or the deadline comes first, or that no end is in sight. The chances add up to 1."""


class AnswerKind(StrEnum):
    PERIODS = "periods"
    """It comes at the end of whole periods, and is about their average."""
    STEADY = "steady"
    """It may come at any moment, and assumes steady means."""
    UNSETTLED = "unsettled"
    """The first pull decides: whole weeks if it is on people, and otherwise steady."""


@dataclass(frozen=True)
class Schedule:
    """Which kind of answer is coming, and when."""

    kind: AnswerKind
    description: str
    """All of this in plain words, with how to get the other kind."""
    period: timedelta | None = None
    """The one in force, which by default is a week for an experiment on people."""
    earliest_time: datetime | None = None
    """None before the first pull, and if an answer may come now."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Status(Displayed):
    """An experiment at one moment. Its frame has a row for each metric and arm."""

    name: str
    uid: str
    """Tells it apart from any earlier or later experiment of the same name."""
    settings: Settings
    state: State
    create_time: datetime
    result: Result | None
    pulls: int
    """Pulls issued."""
    observations: int
    """Pulls that have an accepted reward."""
    pending: int
    """Pulls issued and still awaited. None is, once the experiment measures no more."""
    expired: int
    """Pulls that expired with no reward."""
    released: int
    late: int
    """Rewards that came too late to count."""
    duplicates: int
    """Rewards that were sent again."""
    sample_ratio_alarm: bool
    """Whether the arms' counts have been found not to fit the weights in force."""
    warnings: tuple[str, ...]
    weights: Mapping[str, float] | None
    """The weights that were last given, at creation or in an update."""
    floors: Mapping[str, float]
    caps: Mapping[str, float]
    hold_expiry: bool
    progress: float | None
    """How far the evidence has come towards the nearest answer, from 0 to 1.

    Only "auto" and "fixed" give it, and not while the answer is withheld.
    """
    pulls_left: int | None
    """The median of the pulls still to be issued. A list of experiments has a rougher figure."""
    wait: Wait | None
    """Why no pull is issued now, if none is."""
    arms: tuple[ArmStatus, ...]
    """Empty in a list of experiments."""
    period_end: datetime | None = None
    """When the running period ends. None before the first pull, and if that period cannot be whole."""
    schedule: Schedule | None = None
    """None once there is a result."""
    min_duration_end: datetime | None = None
    """None if there is no minimum duration, and before the first pull."""
    warning_details: tuple[WarningDetail, ...] = ()
    """The same warnings as `warnings`, each with its code, severity and remedy."""
    refused: int = 0
    """Rewards of enrolled pulls that were refused for their value or their time."""
    clipped: int = 0
    """Rewards that lay outside the range, and count as its nearest end."""
    arm_conflicts: int = 0
    """Exposures that showed an enrolled unit another arm."""
    unexposed: int = 0
    """Rewards of units that were enrolled locally, and whose exposures have not arrived."""
    metrics: Mapping[str, MetricStatus] = field(default_factory=dict)
    """Empty in a list of experiments."""
    guardrail: MetricStatus | None = None
    """That on the main reward."""
    segments: Mapping[str, Mapping[str, SegmentStatus]] = field(default_factory=dict)
    """By attribute and value, "other" included. Empty in a list of experiments."""
    rollout: Rollout | None = None
    earlier_rollouts: tuple[Rollout, ...] = ()
    """Those that `rollout` has replaced and that measured anything, oldest first. Empty in a list of experiments."""
    measuring: bool = False
    """Whether it has its result and still issues pulls: under `after_result="keep"`, or for a holdout."""
    traffic: float = field(default=1.0, metadata=OMIT_DEFAULT)
    """The share of the units that enter now."""
    overrides: Mapping[str, str] = field(default_factory=dict)
    """Each overridden unit's arm. Empty in a list of experiments, and without the scope `admin`."""
    overridden: int = 0
    """How many units are overridden."""
    aliases: int = 0
    """Ids that were joined to another."""
    alias_conflicts: int = 0
    """The times that two ids of one unit each had a pull."""
    pulls_left_low: int | None = None
    """The 10th percentile of the pulls still to be issued. None where there is no forecast."""
    pulls_left_high: int | None = None
    """The 90th. None also if no end is in sight."""
    forecast: Prognosis | None = field(default=None, compare=False)
    """None in a list of experiments, before there are rewards to go by, and after the result."""
    last_activity_time: datetime | None = field(default=None, compare=False)
    """When the latest pull was issued or the latest reward counted."""
    traffic_stopped: bool = field(default=False, compare=False)
    """Whether it could take pulls, waits for no window, and has had no activity for two days."""
    variance_removed: float | None = None
    """The part of the main reward's variance that the covariate has removed. None in a list, and if none is used."""
    provisional_age: timedelta | None = field(default=None, compare=False)
    """The age of a pull at which the arms' provisional means are compared. It grows until it is the window."""
    certified: tuple[str, ...] = ()
    """The arms that are certified so far, in the order that they were. None is ever withdrawn."""
    announcements: tuple[CertifiedArm, ...] = ()
    """What is claimed of each. Empty in a list of experiments, and after the result, whose certificate has them."""

    def _columns(self) -> Columns:
        return scores.columns(self)

    def _sheet(self) -> Sheet:
        name = f"Experiment {quoted(self.name)}"
        if result := self.result:
            summary = [f"{name} has finished, after {result.pulls:,} pulls.", *grounds(result)]
        else:
            counts = f"Pulls: {self.pulls:,}. Rewards: {self.observations:,}. Pending: {self.pending:,}."
            summary = [f"{name} is {self.state}, and has no answer yet.", counts]
            summary += [self.schedule.description] if self.schedule else []
        notes = [f"{quoted(self.rollout.arm)} is rolled out."] if self.rollout else []
        notes += ["Its traffic has stopped."] if self.traffic_stopped else []
        return Sheet(summary, scores.tables(self), [*notes, *(f"Warning: {text}" for text in self.warnings)])


@dataclass(frozen=True)
class Announcement:
    """A result, as a watcher hears of it."""

    name: str
    uid: str
    result: Result
    resume_token: str
