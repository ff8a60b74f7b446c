"""Confidence radii that hold at every count at once, for rewards in standard form.

Each takes its confidence as the logarithm of 1 / delta, because schedules drive delta below the smallest float.
"""

from math import log, sqrt


def doubling_radius(count: int, level: float) -> float:
    """U of Li and Cheung 2026, equation 21. A mean ever errs by it on a given side with chance below 0.83 delta."""
    doublings = (count - 1).bit_length() or 1
    return sqrt((2 << doublings) * (log(2 * doublings * doublings) + level)) / count


def lil_radius(count: float, level: float, epsilon: float) -> float:
    """U of Jamieson et al. 2014, Lemma 3, for which that chance is below delta times `lil_factor`.

    The 2 inside the inner logarithm only widens it, and makes it fall with the count from the start.
    """
    return (1 + sqrt(epsilon)) * sqrt(2 * (1 + epsilon) * (log(log((1 + epsilon) * count + 2)) + level) / count)


def lil_factor(epsilon: float) -> float:
    """Their c_epsilon."""
    return float((2 + epsilon) / epsilon / log(1 + epsilon) ** (1 + epsilon))
