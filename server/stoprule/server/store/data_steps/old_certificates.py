"""Giving details to the warnings on format 1's certificates, which had only texts. The texts stay as they are."""

from stoprule.v1.result_pb2 import SEVERITY_CRITICAL, Result

_FADED = "The evidence for this answer faded"
_LATE = "Rewards that came after their pulls had expired"


def with_warning_details(stored: bytes) -> bytes:
    result = Result.FromString(stored)
    certificate = result.certificate
    if certificate.warning_details or not certificate.warnings:
        return stored
    for text in certificate.warnings:
        code, message, remedy = _parts(text)
        certificate.warning_details.add(code=code, severity=SEVERITY_CRITICAL, message=message, remedy=remedy)
    return result.SerializeToString()


def _parts(text: str) -> tuple[str, str, str]:
    """The code, the message and the remedy. There were three kinds, and two of them ended with their remedy."""
    if text.startswith(_FADED):
        return "evidence_faded", text, "Test it again with a `period` before you act on it."
    message, _, remedy = text.rpartition(". ")
    return "late_rewards" if text.startswith(_LATE) else "sample_ratio_mismatch", f"{message}.", remedy
