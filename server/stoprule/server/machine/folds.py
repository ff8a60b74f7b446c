"""Folding complete epochs into the policy.

Epochs fold in the order they opened, and only when complete. Successes tend to arrive before failures, so counting
rewards as they arrive would certify false answers.
"""

import numpy as np

from stoprule.server.machine.cautions import fold_warnings
from stoprule.server.machine.epoch_sums import lagging_metrics, summarise
from stoprule.server.machine.periods import may_answer
from stoprule.server.machine.schedule import failed_guardrails
from stoprule.server.machine.state import Experiment

PULLS_AT_ONCE = 50_000
"""After folding this many pulls, the experiment lets other calls through before it goes on."""
_PULLS_A_FOLD_IS_WORTH = 500
_MOST_UNMEASURED = 200
"""The epochs that may wait for lagging metrics. They are part of the progress, which every call writes."""


def fold_complete(experiment: Experiment, now: int) -> None:
    progress, policy, monitor = experiment.progress, experiment.policy, experiment.learner
    work, outlook, answered = 0, progress.outlook, progress.answered
    while progress.can_fold and work < PULLS_AT_ONCE:
        oldest = progress.open[0]
        work += _PULLS_A_FOLD_IS_WORTH + oldest.drawn + len(experiment.settings.arms)
        epoch, lacking = summarise(experiment, oldest)
        monitor.fold(epoch)
        if lacking:
            progress.await_values(oldest, lacking)
        if not experiment.result:
            outlook, answered = policy.outlook(epoch.shares), policy.verdict() is not None
        experiment.ledger.epochs.save_folded(oldest.number, epoch, outlook, now)
        experiment.plans.pop(oldest.number, None)
        if progress.early and oldest.first_id and (baseline := experiment.baseline) is not None:
            progress.early.fold(epoch, baseline, others=len(progress.open) > 1)
        progress.fold_oldest(outlook, answered=answered)
        if (answered and not experiment.result and may_answer(experiment, now)) or experiment.must_yield():
            break
    experiment.remember()
    scores = np.where(monitor.totals.count > 0, experiment.settings.goal.sign * monitor.means(), -np.inf)
    scores[[arm for arms in failed_guardrails(experiment).values() for arm in arms]] = -np.inf
    progress.note_standing(int(np.argmax(scores)), monitor.alarms())
    progress.note_findings(fold_warnings(experiment))


def measure_lagging(experiment: Experiment, *, everything: bool = False) -> None:
    """Take in the metrics of folded epochs, once they are all there or the backlog has passed them."""
    progress, overdue = experiment.progress, experiment.progress.pulls - experiment.settings.max_backlog
    waiting, before = progress.unmeasured, len(progress.unmeasured)
    while waiting and (
        everything or waiting[0].lacking <= 0 or waiting[0].pulls < overdue or len(waiting) > _MOST_UNMEASURED
    ):
        experiment.learner.measure(lagging_metrics(experiment, progress.stop_awaiting_values()))
    if len(waiting) < before:
        experiment.remember()
