"""Recomputing a record's result from its settings and epochs alone."""

import math
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from itertools import islice
from typing import Any

from stoprule.policies.certificate import (
    CANCELLED,
    DEADLINE_PASSED,
    FADED,
    RETIRED_IN_THE_WAY,
    abandon,
    answer_withdrawn,
    budget_spent,
    certify,
)
from stoprule.policies.core.epochs import Periods
from stoprule.policies.core.errors import InvalidArgumentError, StopruleError, check_integer
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.monitoring.monitor import Monitor
from stoprule.policies.policy import Policy
from stoprule.policies.registry import create_policy
from stoprule.v1.record_pb2 import Record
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
        stated = result_from_proto(record.result)
        policy = _policy(record, settings)
    except InvalidArgumentError as error:
        raise VerificationError(str(error)) from None
    monitor, closed = _fold(record, settings, policy)
    recomputed = _conclude(stated, settings, policy, monitor, closed)
    # The server adds assumptions and warnings on how it was used, which no epoch records.
    given, own = stated.certificate, recomputed.certificate
    assumptions, warnings = given.assumptions[: len(own.assumptions)], given.warnings[: len(own.warnings)]
    trimmed = replace(given, assumptions=assumptions, warnings=warnings, warning_details=own.warning_details)
    comparable = replace(stated, certificate=trimmed)
    if differences := list(islice(_differences("result", comparable, recomputed), _MOST_DIFFERENCES)):
        raise VerificationError("; ".join(differences))
    messages = [detail.message for detail in given.warning_details]
    if messages and (len(messages) != len(given.warnings) or not all(map(str.startswith, given.warnings, messages))):
        raise VerificationError("result.certificate.warning_details are not those of its warnings")
    if stated.pulls < (folded := int(monitor.totals.count.sum() + monitor.missing.sum())):
        raise VerificationError(f"result.pulls is {stated.pulls:,}, but the epochs alone hold {folded:,}")
    verdict = policy.verdict() if stated.outcome is not Outcome.CANCELLED else None
    says_faded = any(warning.startswith(FADED) for warning in given.warnings)
    if verdict and settings.min_duration and policy.has_faded(verdict) and not says_faded:
        raise VerificationError("result.certificate.warnings does not say that the evidence faded, and it did")
    return stated


def _policy(record: Record, settings: Settings) -> Policy:
    check_integer("seed", record.seed, at_least=0)
    if settings.seed not in (None, record.seed):
        raise VerificationError(f"seed is {record.seed}, but settings.seed is {settings.seed}")
    return create_policy(settings, record.seed, version=record.policy_version)


def _fold(record: Record, settings: Settings, policy: Policy) -> tuple[Monitor, Periods]:
    monitor, closed = Monitor(policy), Periods(0)
    for number, message in enumerate(record.epochs):
        may_answer = covers_min_duration(closed, settings) if settings.period else not settings.min_duration
        if may_answer and policy.verdict():
            raise VerificationError(f"epochs[{number}] comes after the stopping rule has fired")
        try:
            epoch = checked_epoch(message, policy)
            check_scores(epoch, monitor)
            closed = closed_after(epoch, closed, settings)
        except ValueError as error:
            raise VerificationError(f"epochs[{number}] is impossible: {error}") from None
        monitor.fold(epoch)
    return monitor, closed


def _conclude(stated: Result, settings: Settings, policy: Policy, monitor: Monitor, closed: Periods) -> Result:
    verdict = policy.verdict() if covers_min_duration(closed, settings) else None
    warnings = tuple(alarm.text for alarm in monitor.alarms())
    # An answer that waits for the minimum duration can still be cancelled.
    if verdict and not (stated.outcome is Outcome.CANCELLED and settings.min_duration):
        result = certify(policy, verdict, monitor.totals, stated.pulls, mismatch=bool(warnings))
        if verdict.arm is not None:  # No epoch shows that its arm was withdrawn, and withholding an answer is safe.
            reason = answer_withdrawn(settings.arms[verdict.arm])
            withheld = abandon(policy, Outcome.INCONCLUSIVE, reason, monitor.totals, stated.pulls)
            result = withheld if withheld.certificate.claim == stated.certificate.claim else result
    elif stated.outcome in (Outcome.ARM, Outcome.NONE):
        raise VerificationError(f"result.outcome is '{stated.outcome}', but the epochs and settings certify nothing")
    else:
        reasons = _reasons(stated, settings, policy)
        ends = [abandon(policy, stated.outcome, reason, monitor.totals, stated.pulls) for reason in reasons]
        if not ends:
            raise VerificationError("result.outcome is 'inconclusive', but no budget ran out and there is no deadline")
        result = next((end for end in ends if end.certificate.claim == stated.certificate.claim), ends[0])
    return replace(result, certificate=replace(result.certificate, warnings=warnings))


def _reasons(stated: Result, settings: Settings, policy: Policy) -> Iterator[str]:
    """What a server could have given as its reason to end with no answer."""
    if stated.outcome is Outcome.CANCELLED:
        yield CANCELLED
        return
    if settings.max_pulls and stated.pulls >= settings.max_pulls:
        yield budget_spent(settings.max_pulls)
    if settings.deadline:
        yield DEADLINE_PASSED
    if not policy.reads_tapes:
        yield RETIRED_IN_THE_WAY


def _differences(path: str, stated: Any, recomputed: Any) -> Iterator[str]:
    if is_dataclass(stated):
        for name, value in vars(stated).items():
            yield from _differences(f"{path}.{name}", value, getattr(recomputed, name))
    elif isinstance(stated, tuple):
        if len(stated) != len(recomputed):
            yield f"{path} has {len(stated):,} items, but recomputing gives {len(recomputed):,}"
        for place, pair in enumerate(zip(stated, recomputed, strict=False)):
            yield from _differences(f"{path}[{place}]", *pair)
    elif not _agree(path, stated, recomputed):
        yield f"{path} is {_text(stated)}, but recomputing gives {_text(recomputed)}"


def _agree(path: str, stated: Any, recomputed: Any) -> bool:
    if not isinstance(stated, float) or recomputed is None:
        return bool(stated == recomputed)
    # A statistic near 0 is a difference of larger numbers. A tiny delta or mean has no such excuse.
    return math.isclose(stated, recomputed, rel_tol=PRECISION, abs_tol=PRECISION * (".evidence" in path))


def _text(value: object) -> str:
    return "absent" if value is None else repr(str(value)) if isinstance(value, str) else str(value)
