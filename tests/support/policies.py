from stoprule.policies.certificate import Grounds
from stoprule.policies.core.epochs import Tally
from stoprule.policies.registry import create_policy


def restored(policy, seed=0):
    """A copy that has been through the stored form."""
    copy = create_policy(policy.design, seed, version=policy.version)
    copy.restore(policy.save())
    return copy


def claim_of(policy):
    """The words of its answer."""
    return Grounds.of(policy, Tally.empty(len(policy.design.arms)), 0).certify(policy.verdict()).certificate.claim
