"""One experiment, driven with no server and no SQL, on a clock that moves only when told to.

    driver = Driver(arms=["a", "b"], goal=BestArm(0.01), reward=Binary(), seed=1)
    while not driver.result:
        batch = driver.next_batch(100)
        driver.report_batch(batch.ids, [arm == "b" for arm in batch.arms])

Times are in microseconds since 1970, as in the API's batches. The same settings and calls give the same replies.
"""

from datetime import timedelta

from stoprule.policies.core import codec
from stoprule.server.machine import aliases, cohorts, controls, expiry, exposures, intake, leases, pulls
from stoprule.server.machine.creation import Draft
from stoprule.server.machine.description import describe
from stoprule.server.machine.lifecycle import advance, attend
from stoprule.server.machine.progress import Progress
from stoprule.server.machine.state import Experiment
from stoprule.v1.record_pb2 import Record
from stoprule.wire.codecs.record_codec import epoch_to_proto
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
        draft = Draft(name, Settings(**settings), uid="1" * 32, spare_seed=0, now=self.now)
        draft.check()
        self.experiment = draft.start(new_ledger(draft.identity), self.events.append)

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
        while (due := self.progress.due) is not None and due <= until:
            self.now = max(self.now, due)
            attend(self.experiment, self.now)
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
        return describe(self.experiment, self.now, brief=brief)

    def record(self):
        """As an export would have it."""
        identity, epochs = self.experiment.identity, self.experiment.ledger.epochs
        return Record(
            settings=settings_to_proto(identity.settings),
            seed=identity.seed,
            policy_version=identity.policy_version,
            added_arms=self.progress.steering.added,
            epochs=[epoch_to_proto(epochs.summary(number)) for number in range(self.progress.evidence_epochs)],
            result=result_to_proto(self.result),
        )

    def next(self, unit=None, covariate=None):
        return pulls.next_pull(self.experiment, unit, self.now, covariate)

    def next_batch(self, count, covariates=None):
        return pulls.next_batch(self.experiment, count, self.now, covariates)

    def next_for_units(self, units, covariates=None):
        return pulls.next_for_units(self.experiment, units, self.now, covariates)

    def report(self, pull_id=0, reward=None, *, unit=None, time=0, metric=None):
        return intake.report(self.experiment, pull_id, unit, reward, time, self.now, metric)

    def report_batch(self, ids, rewards, times=(), metric=None):
        """Each column is a list, and not an array."""
        return intake.report_batch(self.experiment, ids, [], {metric: rewards}, times, self.now)

    def report_units(self, units, rewards, times=(), metric=None):
        return intake.report_batch(self.experiment, [], units, {metric: rewards}, times, self.now)

    def report_columns(self, ids, columns, units=()):
        return intake.report_batch(self.experiment, ids, units, columns, (), self.now)

    def report_cohort(self, cohort, weights, sums, time=None, metrics=None, covariates=None):
        began = time and time * 1_000
        return cohorts.report_cohort(self.experiment, cohort, weights, sums, self.now, began, metrics, covariates)

    def alias(self, units, others):
        return aliases.alias(self.experiment, units, others, self.now)

    def release(self, ids):
        return self._resolve(expiry.release, ids)

    def expire(self, ids):
        return self._resolve(expiry.expire, ids)

    def lease(self):
        return leases.lease(self.experiment, self.now)

    def expose(self, lease, units, times=(), covariates=None):
        """Assign the units as a caller with this lease would, and report that. Gives their arms and their fates."""
        arms = [assign(lease.salt, unit, lease.bounds) for unit in units]
        fates = exposures.expose(
            self.experiment, units, [lease.version] * len(units), arms, times, self.now, covariates
        )
        return [lease.arms[arm] for arm in arms], fates

    def update(self, *, weights=None, floors=None, caps=None, hold_expiry=None, traffic=None, overrides=None):
        controls.update(self.experiment, weights or {}, floors, caps, hold_expiry, self.now, traffic, overrides)

    def pause(self):
        controls.set_paused(self.experiment, True, self.now)

    def resume(self):
        controls.set_paused(self.experiment, False, self.now)

    def retire(self, arm, *, now=False):
        controls.retire(self.experiment, arm, self.now, at_once=now)

    def add_arm(self, arm):
        controls.add_arm(self.experiment, arm, self.now)

    def rollout(self, arm, holdout=0):
        controls.roll_out(self.experiment, arm, holdout, self.now)

    def cancel(self):
        controls.cancel(self.experiment)

    def prune(self):
        controls.prune(self.experiment)

    def _resolve(self, way, ids):
        fates = way(self.experiment, ids)
        advance(self.experiment, self.now)
        return fates
