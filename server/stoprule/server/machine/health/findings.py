"""What the policy and the folded epochs show. These run after each fold and each change of steering, and are stored."""

from collections.abc import Iterator

import numpy as np

from stoprule.policies.checks.covariate_checks import covariate_warnings
from stoprule.policies.core.names import quoted
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.core.warning_details import WarningDetail
from stoprule.policies.design.rewards import Tails
from stoprule.policies.monitor import Monitor
from stoprule.policies.segments.warnings import HARMED, RARE, segment_warnings
from stoprule.policies.wording.claims import listed, where
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.health.checks import INFO, WARNING, Checks, Found
from stoprule.server.machine.steering.records import Steering

FINDINGS = Checks[[Evidence, Steering]]()
FINDINGS.urgent.add(HARMED)
FINDINGS.passing.add(RARE)
_ALIKE = 1_000
"""Fewer equal rewards than this are usual where purchases are rare."""


def of_monitor(monitor: Monitor) -> Iterator[WarningDetail]:
    """The warnings that `policies` declares beside their checks."""
    for track, part in ({MAIN: monitor.main} | monitor.guardrails).items():
        yield from part.ratio.warnings(track.metric) if part.ratio and not track.segment else ()
    yield from segment_warnings(monitor.segments) if monitor.segments else ()
    yield from monitor.drift.warnings(monitor.policy.design) if monitor.drift else ()
    yield from covariate_warnings(monitor.covariate_uses())


@FINDINGS.add("slow_policy", passing=True)
def _slow_policy(evidence: Evidence, _: Steering) -> Found:
    for caution in evidence.policy.cautions():
        yield WARNING, caution, 'Use "auto".'


@FINDINGS.add("worst_case_doubt", passing=True)
def _worst_case_doubt(evidence: Evidence, _: Steering) -> Found:
    """Each test sees the missing rewards at their worst. If that moves a mean by half the tolerance, ties never end."""
    goal, reward, totals = evidence.policy.design.goal, evidence.policy.design.reward, evidence.monitor.totals
    missing, counted = int(evidence.monitor.main.missing.sum()), int(totals.count.sum())
    if not missing or not reward.is_bounded:
        return
    share, tolerance = missing / (missing + counted), goal.tolerance
    if goal.relative:
        tolerance *= float(totals.count @ totals.mean) / max(counted, 1)
    if (doubt := share * (reward.high - reward.low)) >= 0.4 * tolerance:
        message = (
            f"{share:.1%} of rewards are missing and count as the worst value, which leaves each mean in doubt by"
            f" {doubt:.3g}. Against a tolerance of {tolerance:.3g}, a close result may never come."
        )
        remedy = "Report every pull within its window. If no reward means 0, start again with `missing=0`."
        yield WARNING, message, remedy


@FINDINGS.add("constant_arm")
def _constant_arm(evidence: Evidence, _: Steering) -> Found:
    for (metric, segment), part in ({MAIN: evidence.monitor.main} | evidence.monitor.guardrails).items():
        design, totals = part.design, part.totals
        if design.reward.tails is not Tails.UNKNOWN:
            continue
        what = "rewards of" if metric is None else f"values of {quoted(metric)} in"
        within = f" {where(segment)}" if segment else ""
        flat = totals.squares <= 1e-12 * totals.count * totals.mean**2  # A cohort's sums carry rounding.
        for arm in np.flatnonzero(flat & (totals.count >= _ALIKE))[:1].tolist():
            message = (
                f"All {totals.count[arm]:,} {what} {quoted(design.arms[arm])}{within} are {totals.mean[arm]:g}."
                " `Continuous` cannot judge an arm until its rewards vary, so an answer may never come."
            )
            remedy = "Check that its rewards arrive. If they do, start again with `Bounded(low, high, clip=True)`."
            yield WARNING, message, remedy


@FINDINGS.add("awaits_rare_rewards", passing=True)
def _awaits_rare_rewards(evidence: Evidence, _: Steering) -> Found:
    if (lacking := evidence.policy.gate()) is None:
        return
    message = "The answer waits for more rewards, since a few large ones could still reverse it."
    if named := [f"{quoted(arm)} {count:,}" for arm, count in lacking.items() if count]:
        message = f"An answer waits until a rare reward could have shown up. Rewards still needed: {listed(named)}."
    yield INFO, message, "Keep the traffic coming. If the rewards have a limit, `Bounded` needs no such wait."


@FINDINGS.add("guardrail_failed", passing=True, urgent=True)
def _guardrail_failed(evidence: Evidence, steering: Steering) -> Found:
    """A policy that chooses its own split stops serving such an arm by itself."""
    for (metric, segment), arms in evidence.failed_guardrails().items() if evidence.policy.follows_weights else ():
        if served := [quoted(evidence.policy.design.arms[arm]) for arm in arms if arm not in steering.retired]:
            what = "the main reward" if metric is None else quoted(metric)
            what += f" {where(segment)}" if segment else ""
            message = f"Certified to fail the guardrail on {what}, and still served: {listed(served)}."
            yield WARNING, message, "Retire each such arm, at once if it does harm."
