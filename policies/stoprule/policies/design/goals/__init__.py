"""The questions that an experiment can answer, a file for each."""

from typing import TypeAlias

from stoprule.policies.design.goals.base import Bar, Contest
from stoprule.policies.design.goals.best_arm import BestArm
from stoprule.policies.design.goals.control import BeatsControl, NoWorseThan
from stoprule.policies.design.goals.threshold import AboveThreshold

Goal: TypeAlias = AboveThreshold | BeatsControl | NoWorseThan | BestArm

__all__ = ["AboveThreshold", "Bar", "BeatsControl", "BestArm", "Contest", "Goal", "NoWorseThan"]
