"""What a record's claims say that no epoch shows, and the arms that it says were announced along the way."""

import math
from collections.abc import Sequence
from dataclasses import replace

from stoprule.policies.checks.withholding import doubts
from stoprule.policies.core.claims import Claim
from stoprule.policies.core.faults import Fault, Kind
from stoprule.policies.core.results import CertifiedArm
from stoprule.policies.core.verdicts import Announced, Verdict
from stoprule.policies.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.wire.types.settings import Settings


def as_served(verdict: Verdict, given: Claim, settings: Settings, policy: Policy) -> Verdict:
    """No epoch records when its pulls were served, or if its rewards had event times, so `given` is believed."""
    claim = verdict.claim
    if not settings.period and (given.steady or policy.traits.keeps_weeks_whole):
        claim = replace(claim, steady=True, start_time=given.start_time, end_time=given.end_time)
    if policy.traits.names_counting:
        untimed = bool(given.counting and given.counting.reported_within)
        claim = replace(claim, counting=settings.counting(untimed=untimed))
    return replace(verdict, claim=claim)


def check_faults(faults: Sequence[Fault], monitor: Monitor, verdict: Verdict) -> None:
    """Raises ValueError, with words that follow the name of the field, unless the verdict stands in spite of them."""
    for number, fault in enumerate(faults):
        is_named = fault.arm in (None, *monitor.design.arms) and fault.metric in (None, *monitor.design.metrics)
        is_named &= fault.segment is None or fault.segment in monitor.design.segmentation.places
        is_finite = math.isfinite(fault.change + fault.variance + fault.unknown)
        if not (fault.kind in list(Kind) and is_named and is_finite and min(fault.variance, fault.unknown) >= 0):
            raise ValueError(f".faults[{number}] is impossible")
    if kinds := doubts(monitor, verdict, faults).kinds:
        raise ValueError(f".faults could reverse the answer: {', '.join(kinds)}")


def announce(stated: CertifiedArm, monitor: Monitor, settings: Settings, *, ending: bool) -> None:
    """Announce the arm as the server did. Raises ValueError, as `check_faults` does, if it could not have."""
    policy = monitor.policy
    findings = (each for each in policy.findings(ending=ending) if settings.arms[each.arms[0]] == stated.arm)
    if not (finding := next(findings, None)):
        raise ValueError(f".arm is not certified after {stated.epochs:,} epochs")
    if settings.heeds_faults:
        if monitor.alarms():
            raise ValueError(" comes after the sample-ratio alarm")
        check_faults(stated.faults, monitor, finding)
    verdict = as_served(finding, stated.claim_parts, settings, policy)
    policy.announce(Announced(verdict, stated.epochs, stated.pulls, stated.faults))
