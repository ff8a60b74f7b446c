"""Faults in what callers send or fail to send. They read only the settings and the progress, and go on a certificate.

They run after every call, so each starts with one comparison.
"""

from stoprule.policies.core.faults import Kind
from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import Segment
from stoprule.policies.design.metrics import Combine
from stoprule.policies.wording.claims import listed, where
from stoprule.server.machine.enrolment.records import MOST_ALIASES
from stoprule.server.machine.health.checks import CRITICAL, WARNING, Checks, Found, critical_if
from stoprule.server.machine.identity import Identity
from stoprule.server.machine.progress import Progress
from stoprule.wire.types.settings import Settings

FAULTS = Checks[[Identity, Progress]]()
SILENT_PULLS = 3_000
"""At a rate of one in 500, this many pulls bring no reward once in 400 experiments."""
_FEWEST_EXPIRED, _MANY_EXPIRED = 20, 0.2
_MANY_CONFLICTS = 0.01


@FAULTS.add("sample_ratio_mismatch")
def _mismatch(_: Identity, progress: Progress) -> Found:
    """It comes first, where `verify` looks for it. Its words are the policy's, since `verify` works them out again."""
    for alarm in progress.warnings.alarms:
        yield alarm.severity, alarm.message, alarm.remedy


@FAULTS.add("late_rewards")
def _late_rewards(identity: Identity, progress: Progress) -> Found:
    missed, settings = progress.rewards.missed, identity.settings
    if missed and not all(settings.rules[name].counts_worst for name in settings.deciding):
        message = (
            f"Rewards that came after their pulls had expired: {missed:,}. If they happened within their windows,"
            " leaving them out biases the answer."
        )
        yield critical_if(progress.faults.has(Kind.LATE)), message, "Send event times, and allow a grace period."


@FAULTS.add("refused_rewards")
def _refused_rewards(identity: Identity, progress: Progress) -> Found:
    if refused := progress.rewards.refused:
        settings = identity.settings
        by_metric = [settings.rules[name] for name in settings.reported(settings.deciding)]
        message = f"Rewards of enrolled pulls that were refused for their value or their time: {refused:,}."
        # Otherwise its pull waits for a valid reward, or counts as the worst value, and the claim holds.
        if biased := any(not rules.counts_worst or rules.combine != Combine.FIRST for rules in by_metric):
            message += " A pull that counts without its reward biases the answer."
        remedy = "Send them again, corrected, within their windows. To cap large values, use `Bounded(..., clip=True)`."
        yield critical_if(biased), message, remedy


@FAULTS.add("many_expired")
def _many_expired(identity: Identity, progress: Progress) -> Found:
    expired, missing = progress.rewards.expired, identity.settings.missing
    if expired < _FEWEST_EXPIRED or missing not in (None, "worst", "discard"):
        return
    if (share := expired / (expired + progress.rewards.observations)) >= _MANY_EXPIRED:
        fate = "are left out, so the claim is about the rest" if missing == "discard" else "count as the worst value"
        yield (
            WARNING,
            f"{share:.0%} of pulls have expired with no reward, and {fate}.",
            "Look for lost rewards, or a window that is too short. If no reward means 0, start again with `missing=0`.",
        )


@FAULTS.add("no_rewards")
def _no_rewards(identity: Identity, progress: Progress) -> Found:
    """Where silence counts as a number, a guardrail that is never reported passes by itself."""
    settings, pulls, rewards = identity.settings, progress.pulls, progress.rewards
    if not rewards.observations and counts_silence(settings, progress):
        yield CRITICAL, *no_main_reward(pulls.issued)
    for metric in settings.deciding[1:]:
        if metric and not rewards.metric_observations.get(metric) and not settings.rules[metric].reward.terms:
            due = pulls.issued - pulls.pending if settings.window else rewards.observations
            if due >= SILENT_PULLS or progress.standing.answered:
                yield (
                    critical_if(not isinstance(settings.rules[metric].missing, str | None)),
                    f"No value of {quoted(metric)} has arrived for any of the {pulls.issued:,} pulls.",
                    "Check that its values are sent, with the metric's name.",
                )
    if (withheld := progress.faults.withheld) and Kind.SILENT in withheld.kinds:
        for metric in filter(rewards.values_of, settings.guarded_places):
            if segments := silent_segments(settings, progress, metric):
                what = "reward" if metric is None else f"value of {quoted(metric)}"
                remedy = "Check that it is sent for those users too. One 0 shows that it is."
                yield CRITICAL, f"No {what} has arrived {listed([where(own) for own in segments])}.", remedy


def silent_segments(settings: Settings, progress: Progress, metric: str | None) -> list[Segment]:
    return [settings.segmentation.segments[own] for own in sorted(progress.faults.silent_places(settings, metric))]


def silent_metrics(settings: Settings, progress: Progress) -> list[str | None]:
    """Those behind the answer that have never had a value, and count a number in its place."""
    return [
        name
        for name in settings.reported(settings.deciding)
        if not progress.rewards.values_of(name) and not isinstance(settings.rules[name].missing, str | None)
    ]


def counts_silence(settings: Settings, progress: Progress) -> bool:
    """With no reward so far: whether the evidence is well on its way, on the number that stands for a missing one."""
    if not (expired := progress.rewards.expired) or settings.missing in (None, "worst", "discard"):
        return False
    return progress.standing.answered or expired >= SILENT_PULLS or (progress.standing.outlook.progress or 0) >= 0.5


def no_main_reward(pulls: int) -> tuple[str, str]:
    remedy = "Check that rewards are sent, to this experiment, and with the same ids or units as the pulls."
    return f"No reward has arrived for any of the {pulls:,} pulls.", remedy


@FAULTS.add("late_exposures")
def _late_exposures(_: Identity, progress: Progress) -> Found:
    if (calendar := progress.clock.calendar) and calendar.left_out:
        message = (
            f"Exposures that came after their period had stopped waiting: {calendar.left_out:,}. Their units are left"
            " out of its average."
        )
        yield WARNING, message, "Allow a grace period that covers the longest delay."


@FAULTS.add("arm_conflicts")
def _arm_conflicts(_: Identity, progress: Progress) -> Found:
    if conflicts := progress.units.arm_conflicts:
        yield (
            critical_if(conflicts >= _MANY_CONFLICTS * progress.pulls.issued),
            f"Exposures that showed an enrolled unit another arm: {conflicts:,}. Its rewards count for its first arm,"
            " which makes the arms look alike.",
            "Give all workers one sticky store that outlasts a restart.",
        )


@FAULTS.add("alias_conflicts")
def _alias_conflicts(_: Identity, progress: Progress) -> Found:
    if (conflicts := progress.units.alias_conflicts) and conflicts >= _MANY_CONFLICTS * progress.pulls.issued:
        message = (
            f"Units that had a pull under each of two ids: {conflicts:,}. The later pull gets no more rewards, which"
            " lowers the means and makes the arms look alike."
        )
        yield WARNING, message, "Call `alias` before the new id is first served."


@FAULTS.add("many_aliases")
def _many_aliases(_: Identity, progress: Progress) -> Found:
    if progress.units.crowded:
        message = f"One unit has over {MOST_ALIASES} aliases, so many people may count as one."
        yield WARNING, message, "Do not alias visitors to an id that they share, such as that of a guest account."


@FAULTS.add("lost_exposures")
def _lost_exposures(_: Identity, progress: Progress) -> Found:
    if unexposed := progress.rewards.unexposed:
        message = (
            f"Rewards of enrolled units whose exposures have not arrived: {unexposed:,}. Those units are left out,"
            " which biases nothing unless an arm caused the loss."
        )
        yield WARNING, message, "Close each assigner before its worker ends, and find out why any worker was killed."


@FAULTS.add("refused_exposures")
def _refused_exposures(_: Identity, progress: Progress) -> Found:
    if refused := progress.units.refused_exposures:
        message = f"Exposures that were refused as invalid: {refused:,}. Their units are left out."
        yield WARNING, message, "Send times in microseconds since 1970, and check the callers' clocks and their hash."


@FAULTS.add("outside_layer")
def _outside_layer(identity: Identity, progress: Progress) -> Found:
    """The hash says nothing of a unit's arm, so leaving these out biases no answer."""
    if progress.units.exposed_outside_layer:
        message = (
            f"An assigner has served units outside the range {identity.settings.layer}. They are left out here, but"
            " may be in another of the layer's experiments."
        )
        yield CRITICAL, message, "Upgrade the SDKs, and make any assigner of your own follow the lease's `layer`."
