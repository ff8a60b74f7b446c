"""What a result claims, and how far it can be trusted."""

from stoprule.policies.core.results import Guarantee, Outcome, Result
from stoprule.policies.core.warning_details import any_critical


def grounds(result: Result) -> list[str]:
    """The claim and, if it certifies anything, the chance that it is wrong."""
    certificate = result.certificate
    if not result.arms and result.outcome is not Outcome.NONE:
        return [certificate.claim]
    if any_critical(certificate.warning_details):
        risk = f"The data is in doubt, so the risk that this is wrong may exceed {certificate.delta:g}."
        return [certificate.claim, risk]
    proviso = ", as far as a normal approximation holds" if certificate.guarantee is Guarantee.ASYMPTOTIC else ""
    risk = f"Wrong with probability at most {certificate.delta:g} ({certificate.guarantee}){proviso}."
    return [certificate.claim, risk]
