"""Why a period does not count. These run when a status is read."""

import numpy as np

from stoprule.policies.core.names import quoted
from stoprule.policies.wording.claims import listed
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.calendar import Flaw
from stoprule.server.machine.health.checks import INFO, WARNING, Checks, Found
from stoprule.server.machine.identity import moment_of
from stoprule.views.figures import moment

INTERRUPTIONS = Checks[[Context, int]]()
_FLAWS = {
    Flaw.PAUSE: ("it was paused for too long", "Keep the experiment running through a whole one."),
    Flaw.GAP: ("cohorts are missing from it", "Send every cohort, with counts of 0 where there was no traffic."),
    Flaw.UNFINISHED: ("a cohort was sent before its stretch had ended", "Send each cohort once it is complete."),
    Flaw.STRAY: ("a cohort was dated before it or in the future", "Send the cohorts in order, each with its start."),
    Flaw.SILENCE: ("its traffic stopped for more than a day", "Keep the traffic coming through a whole one."),
}


def _noun(context: Context) -> str:
    return "week" if context.settings.period_is_default else "period"


@INTERRUPTIONS.add("period_not_whole")
def _period_not_whole(context: Context, now: int) -> Found:
    if not (calendar := context.progress.clock.calendar):
        return
    paused = calendar.idle_since and calendar.idle + now - calendar.idle_since > context.timetable.longest_gap
    running = Flaw.PAUSE if paused else calendar.flaw
    if flaw := running or calendar.last_flaw:
        why, remedy = _FLAWS[flaw]
        yield WARNING, f"The {'running' if running else 'last'} {_noun(context)} does not count, as {why}.", remedy


@INTERRUPTIONS.add("share_too_small")
def _share_too_small(context: Context, _: int) -> Found:
    """A period that the user set refuses such a split."""
    settings, cohorts = context.settings, context.progress.clock.cohorts
    if not settings.period_is_default:
        return
    shares = settings.shares(context.weights, context.progress.steering.retired) if context.weights else 1
    shares = np.minimum(shares, [context.caps.get(arm, 1) for arm in settings.arms])
    shares[context.idle_arms] = 1
    small = [quoted(settings.arms[arm]) for arm in np.flatnonzero(shares < settings.least_share * (1 - 1e-9))]
    if small or (cohorts and cohorts.least_share < settings.least_share * (1 - 1e-6)):
        floor = f"{100 * settings.least_share:.3g}%"
        message = f"A week does not count for an arm with less than {floor} of the traffic"
        yield WARNING, f"{message}: {listed(small)}." if small else f"{message}, as in some cohorts.", "Give it more."


@INTERRUPTIONS.add("periods_restarted")
def _periods_restarted(context: Context, _: int) -> Found:
    if (calendar := context.progress.clock.calendar) and calendar.restarts and not calendar.counted:
        since = moment(moment_of(calendar.start))
        message = f"The {_noun(context)}s started again at {since}, when the traffic or the split changed."
        yield INFO, message, f"Leave both as they are for a whole {_noun(context)}."
