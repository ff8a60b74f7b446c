"""An experiment on people answers about whole weeks, unless it says otherwise or cannot."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import WEEK_BY_DEFAULT, Design

D = TypeVar("D", bound=Design)

MOST_ARMS = 50


def can_have_weeks(design: Design, **changes: Any) -> bool:
    """Whether it has chosen neither a period nor steady means, and every arm can have the share that a week needs.

    The `changes` are to its split.
    """
    if design.period or design.steady or (design.max_arms or len(design.arms)) > MOST_ARMS:
        return False
    try:
        replace(design, period=timedelta(days=WEEK_BY_DEFAULT.days), **changes)
    except InvalidArgumentError:
        return False
    return True


def by_weeks(design: D) -> D:
    return replace(design, period=WEEK_BY_DEFAULT)
