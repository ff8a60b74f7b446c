"""What a claim about unbounded rewards leaves out, in plain words."""

from stoprule.policies.core.claims import Reach
from stoprule.policies.core.names import quoted
from stoprule.policies.design.design import Design


def left_out(design: Design, reach: Reach) -> str:
    what = "rewards" if reach.metric is None else f"values of {quoted(reach.metric)}"
    spans = "; ".join(f"{quoted(own.arm)} from {own.least:g} to {own.greatest:g}" for own in reach.shown)
    seen = f" ({spans})" if spans else ""
    return (
        f"This leaves out {what} beyond those that each arm has shown{seen}. With {100 * (1 - design.delta):.14g}%"
        f" confidence, an arm gives a larger one less than once in {reach.one_in:,} pulls, and so for a smaller one."
    )
