"""Recomputing a record's result from its settings and epochs alone.

It rebuilds the policy, folds every epoch, and compares the outcome, arms, claim, evidence, counts and the policy's
assumptions with the certificate's. It also refuses numbers that no rewards could give, periods that are not whole and
in a row, an answer that its own faults could reverse, and epochs after the stopping rule fired, unless a minimum
duration or a fault withheld the answer.

It cannot check what no epoch records: the name, the times, the number of pulls issued, the rollouts, or the server's
own notes on the certificate, such as most warnings and the sums of the faults.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from stoprule.policies.certificate import EVIDENCE_FADED, Grounds
from stoprule.policies.core.claims import Claim, Reason
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError, check_integer
from stoprule.policies.core.names import quoted
from stoprule.policies.core.results import Certificate, Outcome, Result
from stoprule.policies.design.weeks import by_weeks
from stoprule.policies.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.policies.registry import create_policy
from stoprule.v1.record_pb2 import Record
from stoprule.wire.audit.claim_checks import announce, as_served, check_faults
from stoprule.wire.audit.detail_checks import check_scores
from stoprule.wire.audit.epoch_checks import PRECISION, checked_epoch
from stoprule.wire.audit.period_checks import closed_after, covers_min_duration
from stoprule.wire.codecs.result_codec import result_from_proto
from stoprule.wire.codecs.settings_codec import settings_from_proto
from stoprule.wire.types.settings import Settings

_MOST_DIFFERENCES = 3


class VerificationError(StopruleError):
    """The record does not bear its result out."""

    def __str__(self) -> str:
        return f"not verified: {self.args[0]}"


def verify_record(record: Record) -> Result:
    """The record's result, if its epochs give the same. Otherwise raises VerificationError, which says what differs."""
    if not record.HasField("settings"):
        raise VerificationError("the file has no settings, so it is not an export")
    if not record.HasField("result"):
        raise VerificationError("the file has no result yet; export the experiment again once it has ended")
    try:
        settings = settings_from_proto(record.settings).with_places(record.added_arms[:])
        if record.weeks_by_default:
            if settings.period or settings.steady:
                raise VerificationError("weeks_by_default does not go with settings.period or settings.steady")
            settings = by_weeks(settings)
        stated = result_from_proto(record.result)
        policy = _policy(record, settings)
    except InvalidArgumentError as error:
        raise VerificationError(str(error)) from None
    given = stated.certificate
    monitor, closed = _fold(record, settings, policy, given)
    found = [
        list(islice(_compare(stated, end, settings), _MOST_DIFFERENCES))
        for end in _ends(stated, monitor, closed, settings)
    ]
    if differences := min(found, key=len):
        raise VerificationError("; ".join(differences))
    messages = [detail.message for detail in given.warning_details]
    if messages and (len(messages) != len(given.warnings) or not all(map(str.startswith, given.warnings, messages))):
        raise VerificationError("result.certificate.warning_details are not those of its warnings")
    if stated.pulls < (folded := int(monitor.totals.count.sum() + monitor.main.missing.sum())):
        raise VerificationError(f"result.pulls is {stated.pulls:,}, but the epochs alone hold {folded:,}")
    verdict = policy.verdict() if stated.outcome is not Outcome.CANCELLED else None
    says_faded = any(warning.startswith(EVIDENCE_FADED.message) for warning in given.warnings)
    if verdict and settings.min_duration and verdict.faded and not says_faded:
        raise VerificationError("result.certificate.warnings does not say that the evidence faded, and it did")
    if verdict and stated.complete and settings.heeds_faults:
        with _about("result.certificate"):
            check_faults(given.faults, monitor, verdict)
    return stated


@contextmanager
def _about(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise VerificationError(f"{field}{error}") from None


def _policy(record: Record, settings: Settings) -> Policy:
    check_integer("seed", record.seed, at_least=0)
    if settings.seed not in (None, record.seed):
        raise VerificationError(f"seed is {record.seed}, but settings.seed is {settings.seed}")
    return create_policy(settings, record.seed, version=record.policy_version)


def _fold(record: Record, settings: Settings, policy: Policy, given: Certificate) -> tuple[Monitor, Periods]:
    """Epochs may follow an answer only if faults withheld it."""
    monitor, closed, withheld = Monitor(policy), Periods(0), given.was_withheld and settings.heeds_faults
    for number, message in enumerate(record.epochs):
        may_answer = covers_min_duration(closed, settings) if closed.count else not settings.min_duration
        if may_answer and not withheld and policy.verdict():
            raise VerificationError(f"epochs[{number}] comes after the stopping rule has fired")
        try:
            epoch = checked_epoch(message, policy)
            check_scores(epoch, monitor)
            closed = closed_after(epoch, closed, settings)
        except ValueError as error:
            raise VerificationError(f"epochs[{number}] is impossible: {error}") from None
        monitor.fold(epoch)
        for place, stated in enumerate(given.announcements[len(policy.announced) :], len(policy.announced)):
            if stated.epochs != number + 1:
                break
            with _about(f"result.certificate.announcements[{place}]"):
                if not covers_min_duration(closed, settings) or (settings.period and not epoch.closes):
                    raise ValueError(" comes at a look at which no answer could be given")
                announce(stated, monitor, settings, ending=stated.epochs == len(record.epochs))
    return monitor, closed


def _ends(stated: Result, monitor: Monitor, closed: Periods, settings: Settings) -> list[Result]:
    """Every result that a server could have given after these epochs."""
    # The order of several arms is no part of the claim. It goes by retirements too, which no epoch shows.
    policy, order = monitor.policy, {arm: -place for place, arm in enumerate(stated.arms)}
    scores = np.array([order.get(arm, -np.inf) for arm in settings.arms])
    grounds, given = Grounds.of(policy, monitor.totals, stated.pulls, scores), stated.certificate.claim_parts or Claim()
    verdict = policy.verdict() if covers_min_duration(closed, settings) else None
    was_withheld = stated.certificate.was_withheld and settings.heeds_faults
    # No epoch shows a fault, and withholding an answer is safe.
    if given.reason == Reason.LATER_FAULTS and given.subject in {settings.arms[each.arm] for each in policy.announced}:
        ends = [grounds.abandon(Reason.LATER_FAULTS, given.subject)]
    # An answer that is withheld, or waits for the minimum duration, can still be cancelled.
    elif verdict and not (stated.outcome is Outcome.CANCELLED and (settings.min_duration or was_withheld)):
        mismatch = bool(monitor.alarms()) and settings.heeds_faults
        ends = [grounds.abandon(Reason.MISMATCH)] if mismatch else []
        if not mismatch or not (policy.traits.withholds_on_mismatch or settings.on_mismatch):
            ends.append(grounds.certify(as_served(verdict, given, settings, policy)))
        if was_withheld and any(_reasons(stated, settings, policy)):
            ends.append(grounds.abandon(Reason.FAULTS))
        # No epoch shows that an arm was withdrawn, and withholding an answer is safe.
        if named := [settings.arms[arm] for arm in verdict.arms]:
            ends.append(grounds.abandon(Reason.ANSWER_WITHDRAWN, given.subject if given.subject in named else named[0]))
    elif stated.outcome in (Outcome.ARM, Outcome.NONE) and (stated.complete or not policy.announced):
        raise VerificationError(f"result.outcome is '{stated.outcome}', but the epochs and settings certify nothing")
    elif not (ends := [grounds.abandon(reason) for reason in _reasons(stated, settings, policy)]):
        raise VerificationError("result.outcome is 'inconclusive', but no budget ran out and there is no deadline")
    warnings = tuple(alarm.text for alarm in monitor.alarms())
    return [replace(end, certificate=replace(end.certificate, warnings=warnings)) for end in ends]


def _reasons(stated: Result, settings: Settings, policy: Policy) -> Iterator[Reason]:
    """What a server could have given as its reason to end with no answer."""
    if stated.outcome is Outcome.CANCELLED:
        yield Reason.CANCELLED
        return
    if settings.max_pulls and stated.pulls >= settings.max_pulls:
        yield Reason.BUDGET
    if settings.deadline:
        yield Reason.DEADLINE
    if not policy.reads_tapes:
        yield Reason.RETIRED_IN_THE_WAY


def _compare(stated: Result, recomputed: Result, settings: Settings) -> Iterator[str]:
    """The parts of the claim must agree, and so must its words, since those are what people read."""
    given, own = stated.certificate, recomputed.certificate
    # The server adds assumptions and warnings on how it was used, which no epoch records.
    trimmed = replace(
        given,
        assumptions=given.assumptions[: len(own.assumptions)],
        warnings=given.warnings[: len(own.warnings)],
        warning_details=own.warning_details,
        claim_parts=given.claim_parts or own.claim_parts,
        faults=own.faults,
        was_withheld=own.was_withheld,
    )
    # A stored certificate may spell an unusual name with Python's escapes.
    escaped = {repr(name): quoted(name) for name in settings.arms if repr(name) != quoted(name)}
    return _differences("result", replace(stated, certificate=trimmed), recomputed, escaped)


def _differences(path: str, stated: Any, recomputed: Any, spellings: Mapping[str, str]) -> Iterator[str]:
    if is_dataclass(stated) and recomputed is not None:
        for name, value in vars(stated).items():
            yield from _differences(f"{path}.{name}", value, getattr(recomputed, name), spellings)
    elif isinstance(stated, tuple):
        if len(stated) != len(recomputed):
            yield f"{path} has {len(stated):,} items, but recomputing gives {len(recomputed):,}"
        for place, (one, other) in enumerate(zip(stated, recomputed, strict=False)):
            yield from _differences(f"{path}[{place}]", one, other, spellings)
    elif not _agree(path, stated, recomputed) and _respelled(stated, spellings) != recomputed:
        yield f"{path} is {_text(stated)}, but recomputing gives {_text(recomputed)}"


def _respelled(value: Any, spellings: Mapping[str, str]) -> Any:
    for old, new in spellings.items() if isinstance(value, str) else ():
        value = value.replace(old, new)
    return value


def _agree(path: str, stated: Any, recomputed: Any) -> bool:
    if not isinstance(stated, float) or recomputed is None:
        return bool(stated == recomputed)
    # A statistic near 0 is a difference of larger numbers. A tiny delta or mean has no such excuse.
    return math.isclose(stated, recomputed, rel_tol=PRECISION, abs_tol=PRECISION * (".evidence" in path))


def _text(value: object) -> str:
    return "absent" if value is None else repr(str(value)) if isinstance(value, str) else str(value)
