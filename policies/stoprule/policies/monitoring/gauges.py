"""Evidence that only measures: of a metric with no guardrail, or of a rollout. It gives intervals, and no answer."""

from dataclasses import replace

from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold, BeatsControl, Goal
from stoprule.policies.policy import Policy
from stoprule.policies.registry import create_policy


def metric_gauge(design: Design, metric: str) -> Policy:
    """With no control there is no lift, and the policy serves only to know the variance."""
    control, low = design.shared_control, design.metrics[metric].reward.low
    return _gauge(design.alone(metric, AboveThreshold(low) if control is None else BeatsControl(design.arms[control])))


def rollout_gauge(design: Design) -> Policy:
    """It compares each metric with the control's, in the units of the goal."""
    control = design.arms[design.shared_control or 0]
    goal: Goal = BeatsControl(control, relative=design.goal.relative, minimize=design.goal.minimize)
    metrics = {name: replace(metric, guardrail=None) for name, metric in design.metrics.items()}
    return _gauge(replace(design.alone(None, goal), metrics=metrics))


def _gauge(design: Design) -> Policy:
    return create_policy(replace(design, policy="fixed", period=None), version=2)
