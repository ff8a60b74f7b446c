"""What the holdouts show of the arm that is rolled out. It runs with the findings, and is stored."""

from stoprule.policies.core.names import quoted
from stoprule.policies.wording.claims import listed, metric_name
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.health.checks import CRITICAL, Checks, Found
from stoprule.views.commands import command

HOLDOUTS = Checks[[Context, Evidence]]()


@HOLDOUTS.add("rollout_harms")
def _rollout_harms(context: Context, evidence: Evidence) -> Found:
    """Ending the holdout does not end the harm, so the warning stays for as long as the arm is served."""
    if not (rollout := context.progress.steering.rollout):
        return
    settings, problems = context.settings, []
    control = settings.arms[settings.shared_control or 0]
    harm = evidence.harm_of(rollout.arm)
    if harm.worse:
        problems.append(f"is worse than {quoted(control)} on {metric_name(settings, None)}")
    if harm.guardrails:
        names = [metric_name(settings, track.metric) for track in harm.guardrails]
        problems.append(f"is past the guardrail on {listed(names)}")
    if problems:
        message = f"A holdout has proved that {quoted(settings.arms[rollout.arm])} {', and '.join(problems)}."
        yield CRITICAL, message, f"Roll back with `{command('rollout', context.identity.name, control)}`."
