from dataclasses import replace


def undated(result):
    """For comparing the results of experiments that ran at different times. The claim's parts stand for its words."""
    if not result:
        return result
    parts = replace(result.certificate.claim_parts, start_time=None, end_time=None)
    return replace(result, certificate=replace(result.certificate, claim="", claim_parts=parts))
