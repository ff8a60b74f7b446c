"""Folding complete epochs into the policy.

Epochs fold in the order they opened, and only when complete. Successes tend to arrive before failures, so counting
rewards as they arrive would certify false answers.
"""

import numpy as np

from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.server.machine.cautions import fold_warnings
from stoprule.server.machine.ledger import PullState
from stoprule.server.machine.periods import closed_by, may_answer
from stoprule.server.machine.progress import OpenEpoch
from stoprule.server.machine.state import Experiment

PULLS_AT_ONCE = 50_000
"""After folding this many pulls, the experiment lets other calls through before it goes on."""
_PULLS_A_FOLD_IS_WORTH = 500


def fold_complete(experiment: Experiment, now: int) -> None:
    progress, policy, monitor = experiment.progress, experiment.policy, experiment.monitor
    work = 0
    while progress.can_fold and work < PULLS_AT_ONCE:
        oldest = progress.open[0]
        work += _PULLS_A_FOLD_IS_WORTH + oldest.drawn + len(experiment.settings.arms)
        epoch = _summarise(experiment, oldest)
        monitor.fold(epoch)
        outlook = policy.outlook(epoch.shares)
        experiment.ledger.epochs.save_folded(oldest.number, epoch, outlook, now)
        experiment.plans.pop(oldest.number, None)
        progress.fold_oldest(outlook, answered=policy.verdict() is not None)
        if progress.answered and may_answer(experiment, now):
            break
    experiment.remember()
    totals, sign = monitor.totals, experiment.settings.goal.sign
    leader = int(np.argmax(np.where(totals.count > 0, sign * totals.mean, -np.inf)))
    progress.note_standing(leader, monitor.sample_ratio.warnings(experiment.settings.arms))
    progress.note_findings(fold_warnings(experiment))


def _summarise(experiment: Experiment, epoch: OpenEpoch) -> Epoch:
    """Sum the rewards in the order of issue, so that the order of their arrival cannot change even the last bit."""
    settings = experiment.settings
    arms, missing = len(settings.arms), settings.missing
    if not epoch.drawn:
        shares, closes = experiment.plan_of(epoch).shares, closed_by(experiment, epoch)
        return Epoch(shares, Tally.empty(arms), np.zeros(arms, dtype=np.int64), closes=closes)
    if not epoch.first_id:
        return experiment.ledger.epochs.summary(epoch.number)
    pulled, states, rewards = experiment.ledger.pulls.outcomes(epoch)
    counted, expired = states == PullState.REPORTED, states == PullState.EXPIRED
    if missing is not None and not isinstance(missing, str):
        rewards[expired], counted = missing, counted | expired
    worst = np.bincount(pulled[expired & (missing in (None, "worst"))], minlength=arms)
    # Only a sum of events, or a reward that the model clips, can leave the range.
    pulled, rewards = pulled[counted], np.clip(rewards[counted], settings.reward.low, settings.reward.high)
    tapes = (pulled, rewards) if experiment.policy.reads_tapes else ()
    return Epoch(experiment.plan_of(epoch).shares, Tally.of(arms, pulled, rewards), worst, epoch.whole, *tapes)
