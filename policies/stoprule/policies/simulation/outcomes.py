"""What the runs of a simulation came to."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from stoprule.policies.core.arrays import Ints
from stoprule.policies.core.results import Result
from stoprule.policies.display.displayed import Columns, Displayed
from stoprule.policies.display.sheet import Sheet, Span, Table
from stoprule.policies.wording.claims import names


@dataclass(frozen=True, repr=False)
class Simulation(Displayed):
    """Its frame has a row for each run."""

    pulls: Ints
    """The pulls that each run issued."""
    answers: list[Result]

    def _columns(self) -> Columns:
        return {
            "pulls": (int, self.pulls.tolist()),
            "outcome": (str, [answer.outcome.value for answer in self.answers]),
            "arm": (str, [answer.arm for answer in self.answers]),
            "certified": (int, [len(answer.arms) for answer in self.answers]),
            "complete": (bool, [answer.complete for answer in self.answers]),
        }

    def _sheet(self) -> Sheet:
        pulls = defaultdict[str, list[int]](list)
        for answer in self.answers:
            pulls[_in_words(answer)].append(answer.pulls)
        commonest = sorted(pulls, key=lambda answer: -len(pulls[answer]))
        spans, whole = [_spread(pulls[answer]) for answer in commonest], _spread(self.pulls.tolist())
        cells = {
            "Answer": commonest,
            "Runs": [f"{len(pulls[answer]):,}" for answer in commonest],
            "Median pulls": [f"{span.value:,.0f}" for span in spans],
            "Middle 80%": [f"{span.low:,.0f} to {span.high:,.0f}" for span in spans],
        }
        runs = "1 simulated run" if len(self.answers) == 1 else f"{len(self.answers):,} simulated runs"
        headline = f"In {runs}, the median was {whole.value:,.0f} pulls, and 90% took at most {whole.high:,.0f}."
        return Sheet([headline], [Table("The runs by their answer", cells, spans, "Pulls, from 0")])


def _in_words(result: Result) -> str:
    """The same arms are the same answer, in whatever order."""
    if not result.arms:
        return result.outcome.value
    named = names(sorted(result.arms), "and")
    return named if result.complete else f"at least {named}"


def _spread(pulls: list[int]) -> Span:
    return Span(*np.quantile(np.array(pulls, dtype=float), [0.5, 0.1, 0.9]).tolist())
