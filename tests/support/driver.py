"""One experiment, driven with no server and no SQL, on a clock that moves only when told to.

    driver = Driver(arms=["a", "b"], goal=BestArm(0.01), reward=Binary(), seed=1)
    while not driver.result:
        batch = driver.next_batch(100)
        driver.report_batch(batch.ids, [arm == "b" for arm in batch.arms])

Times are in microseconds since 1970, as in the API's batches. The same settings and calls give the same replies.
"""

from datetime import timedelta

from stoprule.policies.core import codec
from stoprule.server.machine.engine import Cohort, Experiment, Exposed, Rewards, Update
from stoprule.server.machine.identity import Identity
from stoprule.server.machine.progress import Progress
from stoprule.v1.record_pb2 import Record
from stoprule.wire.codecs.result_codec import result_to_proto
from stoprule.wire.codecs.settings_codec import settings_to_proto
from stoprule.wire.codecs.time_codec import nanoseconds
from stoprule.wire.types.lease import assign
from stoprule.wire.types.settings import Settings
from tests.support.memory_ledger import MemoryLedger

START = 1_800_000_000 * 10**9


class Driver:
    def __init__(self, name="x", *, new_ledger=MemoryLedger, **settings):
        """`new_ledger` makes a ledger from the experiment's identity. The other arguments are its `Settings`."""
        self.now = START
        self.events = []
        identity = Identity.new(name, Settings(**settings), uid="1" * 32, spare_seed=0, now=self.now)
        identity.check()
        self.experiment = Experiment.start(identity, new_ledger(identity), self.events.append)

    @property
    def micros(self):
        return self.now // 1_000

    @property
    def progress(self):
        return self.experiment.progress

    @property
    def result(self):
        return self.experiment.result

    def wait(self, span=timedelta(0)):
        """Let time pass, and do each thing that falls due at its own moment, as a prompt sweeper would."""
        until = self.now + nanoseconds(span)
        while (due := self.progress.clock.due) is not None and due <= until:
            self.now = max(self.now, due)
            self.experiment.attend(self.now)
        self.now = until

    def jump(self, span):
        """Let time pass, and then do all that fell due. It is quicker than `wait` where many pulls expire."""
        self.now += nanoseconds(span)
        self.wait()

    def restart(self):
        """Forget all that is not stored."""
        old = self.experiment
        self.experiment = Experiment(old.identity, old.ledger, self.events.append)
        self.experiment.adopt(codec.decode(codec.encode(old.progress), Progress), old.result)

    def status(self, *, brief=False):
        return self.experiment.status(self.now, brief=brief)

    def record(self):
        """As an export would have it."""
        identity, epochs = self.experiment.identity, self.experiment.ledger.epochs
        return Record(
            settings=settings_to_proto(identity.settings),
            seed=identity.seed,
            policy_version=identity.policy_version,
            weeks_by_default=self.progress.standing.weekly,
            added_arms=self.progress.steering.added,
            epochs=epochs.folded(0, self.progress.epochs.in_evidence),
            result=result_to_proto(self.result),
        )

    def next(self, unit=None, covariate=None, segments=None):
        return self.experiment.next(unit, self.now, covariate, segments)

    def next_batch(self, count, covariates=None, segments=None):
        return self.experiment.next_batch(count, self.now, covariates, segments)

    def next_for_units(self, units, covariates=None, segments=None):
        return self.experiment.next_for_units(units, self.now, covariates, segments)

    def report(self, pull_id=0, reward=None, *, unit=None, time=0, metric=None):
        return self.experiment.report(pull_id, unit, reward, time, self.now, metric)

    def report_batch(self, ids, rewards, times=(), metric=None):
        """Each column is a list, and not an array."""
        return self.experiment.report_batch(Rewards(ids, [], {metric: rewards}, times), self.now)

    def report_units(self, units, rewards, times=(), metric=None):
        return self.experiment.report_batch(Rewards([], units, {metric: rewards}, times), self.now)

    def report_columns(self, ids, columns, units=()):
        return self.experiment.report_batch(Rewards(ids, units, columns), self.now)

    def report_cohort(self, cohort, weights, sums, time=None, metrics=None, covariates=None, segments=None):
        given = Cohort(cohort, weights, sums, time and time * 1_000, metrics or {}, covariates or {}, segments or {})
        return self.experiment.report_cohort(given, self.now)

    def alias(self, units, others):
        return self.experiment.alias(units, others, self.now)

    def release(self, ids):
        return self.experiment.release(ids, self.now)

    def expire(self, ids):
        return self.experiment.expire(ids, self.now)

    def lease(self):
        return self.experiment.lease(self.now)

    def expose(self, lease, units, times=(), covariates=None, segments=None):
        """Assign the units as a caller with this lease would, and report that. Gives their arms and their fates."""
        arms = [assign(lease.salt, unit, lease.bounds) for unit in units]
        fates = self.experiment.expose(
            Exposed(units, [lease.version] * len(units), arms, times, covariates, segments), self.now
        )
        return [lease.arms[arm] for arm in arms], fates

    def update(self, **changes):
        self.experiment.update(Update(**changes), self.now)

    def pause(self):
        self.experiment.set_paused(True, self.now)

    def resume(self):
        self.experiment.set_paused(False, self.now)

    def retire(self, arm, *, now=False):
        self.experiment.retire(arm, self.now, at_once=now)

    def add_arm(self, arm):
        self.experiment.add_arm(arm, self.now)

    def rollout(self, arm, holdout=0, *, force=False):
        self.experiment.roll_out(arm, holdout, self.now, force=force)

    def cancel(self):
        self.experiment.cancel()

    def prune(self):
        self.experiment.prune()
