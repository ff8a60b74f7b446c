"""Results to messages and back."""

from stoprule.policies.core.results import ArmCount, Certificate, Evidence, Guarantee, Outcome, Result
from stoprule.policies.core.warning_details import Severity, WarningDetail
from stoprule.v1 import result_pb2
from stoprule.wire.codecs.enum_codec import EnumCodec

_OUTCOMES = EnumCodec(Outcome, result_pb2.Outcome, "outcome")
_GUARANTEES = EnumCodec(Guarantee, result_pb2.Guarantee, "guarantee")
_SEVERITIES = EnumCodec(Severity, result_pb2.Severity, "severity")


def result_to_proto(result: Result) -> result_pb2.Result:
    certificate = result.certificate
    return result_pb2.Result(
        outcome=_OUTCOMES.to_proto(result.outcome),
        arm=result.arm,
        pulls=result.pulls,
        certificate=result_pb2.Certificate(
            claim=certificate.claim,
            delta=certificate.delta,
            guarantee=_GUARANTEES.to_proto(certificate.guarantee),
            evidence=[result_pb2.Evidence(**vars(test)) for test in certificate.evidence],
            counts=[result_pb2.ArmCount(**vars(count)) for count in certificate.counts],
            assumptions=certificate.assumptions,
            policy=certificate.policy,
            policy_version=certificate.policy_version,
            warnings=certificate.warnings,
            warning_details=map(warning_to_proto, certificate.warning_details),
        ),
    )


def result_from_proto(message: result_pb2.Result) -> Result:
    certificate = message.certificate
    return Result(
        outcome=_OUTCOMES.from_proto(message.outcome),
        arm=message.arm if message.HasField("arm") else None,
        pulls=message.pulls,
        certificate=Certificate(
            claim=certificate.claim,
            delta=certificate.delta,
            guarantee=_GUARANTEES.from_proto(certificate.guarantee),
            evidence=tuple(Evidence(test.null, test.statistic, test.threshold) for test in certificate.evidence),
            counts=tuple(
                ArmCount(count.arm, count.count, count.mean if count.HasField("mean") else None)
                for count in certificate.counts
            ),
            assumptions=tuple(certificate.assumptions),
            policy=certificate.policy,
            policy_version=certificate.policy_version,
            warnings=tuple(certificate.warnings),
            warning_details=tuple(map(warning_from_proto, certificate.warning_details)),
        ),
    )


def warning_to_proto(warning: WarningDetail) -> result_pb2.WarningDetail:
    return result_pb2.WarningDetail(**vars(warning) | {"severity": _SEVERITIES.to_proto(warning.severity)})


def warning_from_proto(message: result_pb2.WarningDetail) -> WarningDetail:
    return WarningDetail(message.code, _SEVERITIES.from_proto(message.severity), message.message, message.remedy)
