"""`auto` and `fixed`: the same evidence, each with an allocation of its own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar, Self

from stoprule.policies.betting.allocation.adaptive import adaptive_plan
from stoprule.policies.betting.allocation.user_split import user_plan
from stoprule.policies.betting.evidence import JointEvidence
from stoprule.policies.betting.forecast.outlook import outlook_of
from stoprule.policies.betting.forecast.projection import prospects_of
from stoprule.policies.betting.gate import fewest_pulls, held_back, lacking
from stoprule.policies.betting.versions import LATEST, VERSIONS
from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.epochs import Epoch, Plan, Situation
from stoprule.policies.core.readings import Outlook, Prospects
from stoprule.policies.core.results import Guarantee
from stoprule.policies.core.verdicts import Announced, Verdict
from stoprule.policies.design.design import Design
from stoprule.policies.design.rewards import Tails
from stoprule.policies.policy import Policy, Traits
from stoprule.policies.wording.assumptions import betting_assumptions


class Betting(Policy):
    """The evidence is valid whatever the allocation plans."""

    allocation: ClassVar[Callable[[JointEvidence, Situation], Plan | None]]
    version = LATEST.number
    scope = LATEST.traits.scope

    def __init__(self, design: Design, version: int) -> None:
        self.version, self.evidence = version, JointEvidence(design, VERSIONS[version])
        super().__init__(design)
        designs = [question.design for question in design.questions]
        if any(own.reward.tails is Tails.UNKNOWN for own in designs):
            self.guarantee = Guarantee.ASYMPTOTIC
        self.needs_whole_epochs = any(own.conditions_on_counts for own in designs)

    @classmethod
    def create(cls, design: Design, seed: int, version: int) -> Self:
        return cls(design, version)

    @classmethod
    def traits_of(cls, version: int) -> Traits | None:
        return VERSIONS[version].traits if version in VERSIONS else None

    def plan(self, situation: Situation) -> Plan | None:
        return type(self).allocation(self.evidence, situation)

    def fold(self, epoch: Epoch) -> None:
        self.evidence.fold(epoch)

    def verdict(self) -> Verdict | None:
        return self.evidence.verdict()

    @property
    def announced(self) -> tuple[Announced, ...]:
        return self.evidence.announced

    def findings(self, *, ending: bool = False) -> Iterator[Verdict]:
        return self.evidence.findings(ending=ending)

    def announce(self, announced: Announced) -> None:
        self.evidence.announce(announced)

    def save(self) -> bytes:
        return self.evidence.save()

    def restore(self, state: bytes) -> None:
        self.evidence.restore(state)

    def assumptions(self) -> tuple[str, ...]:
        adjusted = [bool((use := part.covariate_use()) and use.rewards) for part in self.evidence.parts]
        return betting_assumptions(
            self.design, adjusted, has_periods=self.traits.scope.period, has_weeks=self.traits.keeps_weeks_whole
        )

    def gate(self) -> dict[str, int] | None:
        """With a period the gate is part of the wealth, so it has every arm in play that a closed period left short."""
        if not (evidence := self.evidence).is_gated:
            return None
        short = lacking(evidence.parts)
        if evidence.main.periods.count:
            waiting = evidence.table.live & (short > 0)
        elif evidence.answer and not self.design.period:
            waiting = held_back(evidence.parts, evidence.answer)
        else:
            return None
        return {self.design.arms[arm]: int(short[arm]) for arm in waiting.nonzero()[0]} or None

    def outlook(self, shares: Floats) -> Outlook:
        evidence, follows = self.evidence, self.design.period and self.evidence.version.steers_periods
        outlook = outlook_of(evidence.so_far if follows else evidence, shares if self.follows_weights else None)
        if evidence.is_gated and outlook.pulls is not None:
            outlook = replace(outlook, pulls=max(outlook.pulls, fewest_pulls(evidence.parts, evidence.held)))
        return outlook.short_of_an_answer() if outlook.progress == 1 and not self.verdict() else outlook

    def prospects(self, situation: Situation) -> Prospects | None:
        prospects = prospects_of(self.evidence, situation, even=self.follows_weights)
        if self.evidence.is_gated and prospects:
            return replace(prospects, pulls=prospects.pulls.clip(fewest_pulls(self.evidence.parts, self.evidence.held)))
        return prospects


class Auto(Betting):
    name = "auto"
    advice = "Unless you have a reason not to. It is the default."
    allocation = adaptive_plan


class Fixed(Betting):
    name = "fixed"
    advice = "You must set the split yourself, as in a gradual rollout."
    follows_weights = True
    allocation = user_plan
