"""What a result claims, and how far it can be trusted."""

from stoprule.policies.core.results import Guarantee, Outcome, Result


def grounds(result: Result) -> list[str]:
    """The claim and, if it certifies anything, the chance that it is wrong."""
    certificate = result.certificate
    if not result.arms and result.outcome is not Outcome.NONE:
        return [certificate.claim]
    proviso = ", as far as a normal approximation holds" if certificate.guarantee is Guarantee.ASYMPTOTIC else ""
    risk = f"Wrong with probability at most {certificate.delta:g} ({certificate.guarantee}){proviso}."
    return [certificate.claim, risk]
