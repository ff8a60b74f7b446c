from stoprule.policies.registry import create_policy


def restored(policy, seed=0):
    """A copy that has been through the stored form."""
    copy = create_policy(policy.design, seed, version=policy.version)
    copy.restore(policy.save())
    return copy
