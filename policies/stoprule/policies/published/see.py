"""SEE (Li and Cheung 2026, Algorithm 2) on the full bracket: PSEEB with one copy, which gets all of delta.

The version of 2025 has one budget on the total pulls. This one has a budget for each arm, which a good arm reaches
before it stands out, so the early phases fill every arm's budget. With C = 1.01 the budget for exploitation has a
factor of 160,801, so an arm right at the threshold that looks good by chance can hold it for millions of pulls.
"""

from stoprule.policies.published.pseeb import Pseeb


class See(Pseeb):
    name = "see"
    advice = "Few arms or few good ones, and none right at the threshold."

    def draw_brackets(self) -> list[list[int]]:
        return [list(range(self.arms))]
