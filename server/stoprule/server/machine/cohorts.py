"""Taking the sums of a cohort that was randomised elsewhere. It becomes an epoch of its own."""

import hashlib
from collections import Counter
from collections.abc import Mapping

import numpy as np

from stoprule.policies.core.epochs import Epoch, Plan, Tally
from stoprule.policies.core.errors import InvalidArgumentError, check_text
from stoprule.policies.design.design import MAX_NAME
from stoprule.policies.design.sums import Sums, centred
from stoprule.server.machine.controls import check_steerable
from stoprule.server.machine.events import Issued, Reported
from stoprule.server.machine.lifecycle import advance
from stoprule.server.machine.state import Experiment
from stoprule.wire.types.failures import ConflictError
from stoprule.wire.types.replies import Fate


def report_cohort(
    experiment: Experiment, cohort: str, weights: Mapping[str, float], sums: Mapping[str, Sums], now: int
) -> Fate:
    check_text("cohort", cohort, longest=MAX_NAME)
    check_steerable(experiment, "cohort")
    epoch = _epoch(experiment, weights, sums)
    progress, units = experiment.progress, int(epoch.tally.count.sum())
    content = [(arm, *given) for arm, given in sorted(sums.items()) if given.count], sorted(weights.items())
    digest = hashlib.blake2b(repr(content).encode(), digest_size=8).digest()
    if known := experiment.ledger.epochs.cohort(cohort):
        if known != digest:
            raise ConflictError(f"cohort: {cohort!r} was already reported with other numbers, which stand")
        return Fate.DUPLICATE
    experiment.ledger.epochs.add_cohort(cohort, digest)
    if not experiment.is_enrolling(now):
        progress.count_rewards(late=units)
        experiment.announce(Reported(Counter({Fate.LATE: units})))
        return Fate.LATE
    queued = experiment.add_epoch(Plan(epoch.shares, units))
    progress.fill_with_cohort(queued)
    experiment.ledger.epochs.save_cohort(queued.number, epoch)
    experiment.announce(Issued(units))
    experiment.announce(Reported(Counter({Fate.ACCEPTED: units})))
    advance(experiment, now)
    return Fate.ACCEPTED


def _epoch(experiment: Experiment, weights: Mapping[str, float], sums: Mapping[str, Sums]) -> Epoch:
    settings = experiment.settings
    shares, tally = settings.shares(weights), Tally.empty(len(settings.arms))
    if unknown := sums.keys() - set(settings.arms):
        raise InvalidArgumentError("sums", f"{min(unknown)!r} is not an arm")
    for arm, name in enumerate(settings.arms):
        if given := sums.get(name):
            tally.mean[arm], tally.squares[arm] = centred(settings.reward, *given, field=f"sums[{name!r}]")
            tally.count[arm] = given.count
        elif shares[arm]:
            raise InvalidArgumentError(
                "sums", f"arm {name!r} has a weight and no sums; give a count of 0 if it had none"
            )
        if tally.count[arm] and not shares[arm]:
            raise InvalidArgumentError("weights", f"arm {name!r} has units, so its weight cannot have been 0")
    if not tally.count.any():
        raise InvalidArgumentError("sums", "hold no units")
    return Epoch(shares, tally, np.zeros(len(shares), dtype=np.int64))
