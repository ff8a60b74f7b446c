"""The policy `fixed`, fed from a log."""

from dataclasses import replace

import numpy as np

from stoprule.policies.certificate import abandon, certify
from stoprule.policies.core.epochs import Epoch, Situation, Tally
from stoprule.policies.core.results import Outcome, Result
from stoprule.policies.design.design import Design
from stoprule.policies.registry import create_policy
from stoprule.policies.replay.split_checks import design_shares

LOG_ENDED = "the log ends before the evidence is enough"


class Replay:
    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self._policy = create_policy(replace(design, policy="fixed"))
        self._shares = design_shares(design)
        self._nothing = np.zeros(len(design.arms), dtype=np.int64)
        self._situation = Situation(rng, np.zeros(len(design.arms)), 2**62, self._nothing > 0, self._shares)

    @property
    def answered(self) -> bool:
        return self._policy.verdict() is not None

    def epoch_length(self) -> int:
        """As the server would have planned the next one."""
        plan = self._policy.plan(self._situation)
        assert plan is not None  # No arm is retired.
        return plan.length

    def fold(self, tally: Tally, *, whole: bool = True) -> None:
        self._policy.fold(Epoch(self._shares, tally, self._nothing, whole))

    def result(self, totals: Tally, assumption: str, warnings: tuple[str, ...], reason: str = LOG_ENDED) -> Result:
        """The answer, or else `reason` why there is none. The log's own assumption joins the policy's."""
        pulls = int(totals.count.sum())
        if verdict := self._policy.verdict():
            result = certify(self._policy, verdict, totals, pulls)
        else:
            result = abandon(self._policy, Outcome.INCONCLUSIVE, reason, totals, pulls)
        assumptions = (
            *result.certificate.assumptions,
            "Arms were drawn at random with the weights given.",
            assumption,
        )
        return replace(result, certificate=replace(result.certificate, assumptions=assumptions, warnings=warnings))
