"""The policies, by name and version."""

from stoprule.policies.betting.policy import Auto, Fixed
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.policies.design.design import Design
from stoprule.policies.policy import Policy
from stoprule.policies.published.apgai import Apgai
from stoprule.policies.published.bracket_ucb import BracketUcb
from stoprule.policies.published.entropy_elimination import EntropyElimination
from stoprule.policies.published.gap_entropy import GapEntropy
from stoprule.policies.published.hdoc import Hdoc
from stoprule.policies.published.known_complexity import KnownComplexity
from stoprule.policies.published.lil_hdoc import LilHdoc
from stoprule.policies.published.lil_ucb import LilUcb
from stoprule.policies.published.lucb import Lucb
from stoprule.policies.published.median_elimination import MedianElimination
from stoprule.policies.published.pseeb import Pseeb
from stoprule.policies.published.see import See
from stoprule.policies.published.sticky_tas import StickyTas
from stoprule.policies.published.track_and_stop import TrackAndStop

_KINDS: tuple[type[Policy], ...] = (
    Auto,
    Fixed,
    Pseeb,
    See,
    Hdoc,
    LilHdoc,
    Apgai,
    StickyTas,
    BracketUcb,
    EntropyElimination,
    KnownComplexity,
    GapEntropy,
    MedianElimination,
    TrackAndStop,
    LilUcb,
    Lucb,
)
POLICIES = {kind.name: kind for kind in _KINDS}


def available() -> list[str]:
    """The names of the policies."""
    return list(POLICIES)


def create_policy(design: Design, seed: int = 0, *, version: int | None = None, simulated: bool = False) -> Policy:
    """The design's policy, with no data. Raises InvalidArgumentError if there is none or it does not fit.

    It is the latest unless a `version` is given. Its own randomness comes from `seed`.
    Options that give up the guarantee are refused unless it is `simulated`.
    """
    if design.policy not in POLICIES:
        raise InvalidArgumentError("policy", f"{design.policy!r} is not one of {', '.join(POLICIES)}")
    kind = POLICIES[design.policy]
    version = kind.version if version is None else version
    if not (traits := kind.traits_of(version)):
        problem = f"this release has no version {version} of the policy {design.policy!r}; use the release that ran it"
        raise InvalidArgumentError("policy_version", problem)
    if design.weights is not None and not kind.follows_weights:
        raise InvalidArgumentError("weights", f'go with policy "fixed"; {design.policy!r} chooses its own')
    for field, asked in traits.scope.lacks(design).items():
        raise InvalidArgumentError(field, f"{kind.name!r} does not support {asked}; {_instead(design, field)}")
    for name in traits.scope.unproven:
        if name in design.options and not simulated:
            raise InvalidArgumentError(f"options.{name}", "gives up the guarantee, so only a simulation may use it")
    return kind.create(design, seed, version)


def _instead(design: Design, field: str) -> str:
    """The policies that support this field of the design, and its goal too if any does."""
    lacking = {name: kind.scope.lacks(design) for name, kind in POLICIES.items()}
    able = [name for name in POLICIES if field not in lacking[name]]
    if able:
        return f"policies that do: {', '.join([name for name in able if 'goal' not in lacking[name]] or able)}"
    options = POLICIES[design.policy].scope.options
    return f"its options are {', '.join(options)}" if options else "it has none"
