"""The small stored state that changes with nearly every call. It is made of the records of the machine's parts.

Anything may read a record, and only the record's own methods change it. A transition of several records is here.

A pull is issued into a filling epoch, and is pending until it is settled: reported, expired or released. An epoch is
opened, fills, stops filling, and is folded once none of its pulls is pending and all earlier epochs are folded.
After the result, no epoch is open and nothing is due, unless the experiment is still measuring.

To add a field to a record, put it last and give it a default: old data then still opens.
"""

from msgspec import Struct, field

from stoprule.server.machine.enrolment.records import Activity, LeasedWeights, PullCounts, UnitCounts
from stoprule.server.machine.epochs.calendar import Clock
from stoprule.server.machine.epochs.records import EpochQueue, Standing
from stoprule.server.machine.health.records import Faults, Warnings
from stoprule.server.machine.pull_records import PullRecords, counts_of
from stoprule.server.machine.rewards.records import RewardCounts
from stoprule.server.machine.steering.records import Rollout, Steering


class Progress(Struct, forbid_unknown_fields=True):
    pulls: PullCounts = field(default_factory=PullCounts)
    activity: Activity = field(default_factory=Activity)
    units: UnitCounts = field(default_factory=UnitCounts)
    leases: LeasedWeights = field(default_factory=LeasedWeights)
    rewards: RewardCounts = field(default_factory=RewardCounts)
    epochs: EpochQueue = field(default_factory=EpochQueue)
    standing: Standing = field(default_factory=Standing)
    clock: Clock = field(default_factory=Clock)
    steering: Steering = field(default_factory=Steering)
    warnings: Warnings = field(default_factory=Warnings)
    faults: Faults = field(default_factory=Faults)

    @property
    def pulls_left(self) -> int | None:
        """How many more an answer may take, as of the latest fold."""
        if self.standing.answered:
            return None if self.faults.withheld else 0
        return None if (pulls := self.standing.outlook.pulls) is None else max(0, round(pulls) - self.epochs.drawn)

    @property
    def design_changes(self) -> object:
        """All that makes the settings in force differ from those that were given."""
        return self.steering.added, self.steering.rollout, self.standing.weekly

    def settle(self, pulls: PullRecords) -> None:
        """Count these pulls as no longer pending."""
        self.pulls.settle(counts_of(pulls["arm"]))
        self.epochs.settle(counts_of(pulls["epoch"]))

    def replan(self) -> None:
        """Make the next pull, or the next lease, follow a new plan."""
        self.epochs.stop_filling(whole=False)
        self.leases.renew(0)

    def keep_measuring(self) -> None:
        """The result has come, and the open epochs go on."""
        self.steering.set_measuring(True)
        self.epochs.end_evidence()
        self.replan()

    def close(self) -> None:
        """Abandon the open epochs, and open no more."""
        self.steering.set_measuring(False)
        self.epochs.abandon()
        self.rewards.drop_early()
        self.clock.set_due(None)

    def roll_out(self, arm: int, holdout: float, now: int) -> None:
        self.close()
        seen = dict(self.rewards.metric_observations)
        self.steering.roll_out(Rollout(arm, holdout, now, self.pulls.last_id, self.leases.version + 1, seen))
        self.epochs.end_evidence()
        self.standing.note_plan(found=True)
        self.warnings.forget_holdouts()
        self.pulls.abandon()
        self.leases.renew(0)
        self.clock = Clock()
