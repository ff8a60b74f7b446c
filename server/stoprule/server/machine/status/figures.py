"""The figures of a status: each arm's on each metric, and those of the rollouts."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from stoprule.policies.certificate import announcement
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.results import CertifiedArm
from stoprule.policies.core.tracks import MAIN, Track
from stoprule.policies.estimation.estimator import Estimator
from stoprule.policies.monitor import Measurement
from stoprule.server.machine.context import Context
from stoprule.server.machine.epochs.evidence import Evidence
from stoprule.server.machine.epochs.planning import Planner
from stoprule.server.machine.identity import moment_of
from stoprule.server.machine.steering import records
from stoprule.views.segment_figures import estimate_in, joint_standings, segment_figures
from stoprule.wire.types.status import ArmStatus, MetricStatus, Rollout


@dataclass(frozen=True)
class Figures:
    context: Context
    evidence: Evidence
    planner: Planner

    def fields(self, *, brief: bool) -> dict[str, Any]:
        """Those of a status. A brief one has none that need the policy's state."""
        rollout = self.context.progress.steering.rollout
        if brief:
            return {"arms": (), "rollout": rollout and self._described(rollout)}
        rollouts = self.rollouts()
        shown = {"rollout": rollouts[-1], "earlier_rollouts": rollouts[:-1]} if rollouts else {}
        main = self._main_arms()
        within = {"segments": segment_figures(self.evidence.monitor, main["arms"])}
        return main | self._further() | shown | within | {"announcements": self._announcements()}

    def rollouts(self) -> tuple[Rollout, ...]:
        """Each earlier one that measured anything, and then the one in force."""
        progress, steering = self.context.progress, self.context.progress.steering
        if not steering.rollout:
            return ()
        monitor, shown = self.evidence.monitor, []
        for record, measurement in zip(steering.earlier_rollouts, monitor.earlier, strict=True):
            shown.append(self._measured(record.rollout, measurement, record.observations, serves=False))
        if not monitor.afresh:
            return *shown, self._described(steering.rollout)
        return *shown, self._measured(steering.rollout, monitor.afresh, progress.rewards.metric_observations)

    def arms(self) -> tuple[ArmStatus, ...]:
        """On the main reward, in the folded epochs."""
        monitor = self.evidence.monitor
        return self._certified(self._arms(monitor, monitor.main), monitor.main)

    def _announcements(self) -> tuple[CertifiedArm, ...]:
        policy = self.evidence.policy
        return () if self.context.result else tuple(announcement(policy.design, each) for each in policy.announced)

    def _main_arms(self) -> dict[str, Any]:
        """The arms on the main reward, with what the open windows add so far."""
        progress, monitor = self.context.progress, self.evidence.monitor
        arms, pace = self.arms(), progress.activity.pace
        if not progress.pulls.pending or not pace or not (early := self.planner.early_tally(wary=False)):
            return {"arms": arms}
        whole = monitor.main.provisional(self.evidence.estimates(monitor, monitor.main)[0][1], early)
        lifts, control = monitor.main.lifts(whole.mean), monitor.design.control

        def with_early(place: int, arm: ArmStatus) -> ArmStatus:
            if not (count := int(whole.count[place])):
                return arm
            lift = None if lifts is None or place == control or not whole.count[control] else _finite(lifts[place])
            return replace(
                arm, provisional_count=count, provisional_mean=float(whole.mean[place]), provisional_lift=lift
            )

        age = min(progress.activity.latest - pace.first, self.context.timetable.window)
        shown = tuple(with_early(place, arm) for place, arm in enumerate(arms))
        return {"arms": shown, "provisional_age": timedelta(microseconds=age // 1_000)}

    def _further(self) -> dict[str, Any]:
        """Those of the further metrics, and of a guardrail on the main reward."""
        monitor, rewards, steering = (
            self.evidence.monitor,
            self.context.progress.rewards,
            self.context.progress.steering,
        )
        seen, parts = steering.observations_before_rollouts(rewards.metric_observations), monitor.guardrails

        def figures(track: Track, observed: int) -> MetricStatus:
            part = parts.get(track) or monitor.measured[track]
            arms = joint_standings(monitor, track.metric, self._arms(monitor, part, tested=track in parts))
            return MetricStatus(observed, self._certified(arms, part) if track == MAIN else arms, _removed(part))

        return {
            "variance_removed": _removed(monitor.on(MAIN)),
            "metrics": {
                name: figures(Track(name), self._observed(seen, name)) for name in self.context.settings.metrics
            },
            "guardrail": figures(MAIN, rewards.observations) if MAIN in parts else None,
        }

    def _certified(self, arms: tuple[ArmStatus, ...], estimator: Estimator) -> tuple[ArmStatus, ...]:
        """With the expected lift of each arm that the result certifies."""
        if not (result := self.context.result) or not result.arms:
            return arms
        means = self.evidence.estimates(self.evidence.monitor, estimator)[0][1]
        return tuple(
            replace(arm, expected_lift=estimator.expected_lift(means, place))
            if arm.arm in result.arms and arm.lift
            else arm
            for place, arm in enumerate(arms)
        )

    def _observed(self, counts: dict[str, int], metric: str) -> int:
        return counts.get(self.context.settings.witness(metric) or metric, 0)

    def _described(self, rollout: records.Rollout) -> Rollout:
        arm = self.context.settings.arms[rollout.arm]
        return Rollout(arm=arm, holdout=rollout.holdout, start_time=moment_of(rollout.started))

    def _measured(
        self, rollout: records.Rollout, measurement: Measurement, seen: dict[str, int], *, serves: bool = True
    ) -> Rollout:
        """`seen` has each metric's observations by its end. One that no longer `serves` has no traffic."""
        settings, before = self.context.settings, rollout.observations

        def compared(estimator: Estimator) -> tuple[ArmStatus, ...]:
            arms = self._arms(measurement, estimator, tested=False)
            pair = (arms[place] for place in sorted({settings.shared_control or 0, rollout.arm}))
            return tuple(arm if serves else replace(arm, share=0.0, pending=0) for arm in pair)

        metrics = {
            name: MetricStatus(self._observed(seen, name) - self._observed(before, name), compared(own), _removed(own))
            for name, own in zip(settings.metrics, measurement.measured.values(), strict=True)
        }
        return replace(self._described(rollout), arms=compared(measurement.main), metrics=metrics)

    def _arms(self, measurement: Measurement, estimator: Estimator, *, tested: bool = True) -> tuple[ArmStatus, ...]:
        """As one estimator has them. Only if they are `tested` against its bar does the status say how they stand."""
        context, control = self.context, estimator.design.control
        count, raw = estimator.covered.count.tolist(), estimator.covered.mean.tolist()
        (means, lifts), shares = self.evidence.estimates(measurement, estimator), self._shares().tolist()
        retired = set(context.progress.steering.retired)
        pending = {} if context.is_closed else context.progress.pulls.pending_by_arm
        standings = self.evidence.standings(estimator) if tested else None
        has_mean = estimator.has_mean.tolist()
        compared = lifts is not None and has_mean[control or 0]
        return tuple(
            ArmStatus(
                arm=name,
                count=count[arm],
                pending=pending.get(arm, 0),
                share=shares[arm],
                retired=arm in retired,
                mean=estimate_in(means, arm) if has_mean[arm] else None,
                lift=estimate_in(lifts, arm) if compared and has_mean[arm] and arm != control else None,
                standing=standings[arm] if standings and arm != control else None,
                raw_mean=raw[arm] if has_mean[arm] else None,
            )
            for arm, name in enumerate(context.settings.named_arms)
        )

    def _shares(self) -> Floats:
        """Once the experiment measures no more, everyone gets the fallback arm."""
        if not self.context.is_closed:
            return self.planner.latest_shares
        arms = self.context.settings.arms
        shares = np.zeros(len(arms))
        shares[arms.index(self.context.fallback_arm)] = 1
        return shares


def _removed(estimator: Estimator) -> float | None:
    return use.variance_removed if (use := estimator.covariate_use()) else None


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
