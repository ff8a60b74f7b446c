"""A rejection lapses when the wealth behind it fades. That only ever withholds an answer, so it adds no wrong one."""

import numpy as np

from stoprule.policies.core.arrays import Floats


def remember(peak: Floats, now: Floats, threshold: float, leeway: float | None, rejections: int) -> None:
    """Bring `peak` up to date, for an answer that needs so many rejections at once. See `Version.leeway`."""
    np.maximum(peak, now, out=peak)
    if leeway is not None:
        np.copyto(peak, now, where=now < threshold - (leeway * threshold if rejections > 1 else 0))
