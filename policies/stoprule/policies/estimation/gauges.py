"""Evidence that only measures: of a metric with no guardrail, or of a rollout. It gives intervals, and no answer."""

from dataclasses import replace

from stoprule.policies.betting.tests.levels import levels_of
from stoprule.policies.betting.track_evidence import TrackEvidence
from stoprule.policies.betting.versions import GAUGE
from stoprule.policies.design.design import Design
from stoprule.policies.design.goals import AboveThreshold, BeatsControl
from stoprule.policies.estimation.estimator import Estimator


def gauge(design: Design) -> TrackEvidence:
    return TrackEvidence(design, GAUGE, levels_of(design, GAUGE))


def metric_estimator(design: Design, metric: str) -> Estimator:
    """With no control there is no lift, and the evidence serves only to know the variance."""
    control, low = design.shared_control, design.metrics[metric].reward.low
    goal = AboveThreshold(low) if control is None else BeatsControl(design.arms[control])
    own = replace(design.alone(metric, goal), period=None)
    return Estimator(own, gauge(own), inverts=control is not None, over_periods=bool(design.period))


def rollout_design(design: Design) -> Design:
    """It compares each metric with the control's, in the units of the goal."""
    control = design.arms[design.shared_control or 0]
    goal = BeatsControl(control, relative=design.goal.relative, minimize=design.goal.minimize)
    metrics = {name: replace(metric, guardrail=None) for name, metric in design.metrics.items()}
    return replace(design.alone(None, goal), metrics=metrics, period=None)
