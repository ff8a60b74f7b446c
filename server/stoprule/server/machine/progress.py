"""What is stored about an experiment. To add a field, put it last and give it a default: old data then still opens."""

from msgspec import Struct, field

from stoprule.policies.core.readings import Outlook

SERVER_DRAWN = 0
"""The version of an epoch whose arms the server draws. Leased weights are numbered from 1."""


class OpenEpoch(Struct, array_like=True):
    """An epoch that is planned and not yet folded."""

    number: int
    length: int
    drawn: int = 0
    pending: int = 0
    first_id: int = 0
    """0 for a cohort, whose sums were given."""
    last_id: int = 0
    whole: bool = True


class Filling(Struct, array_like=True):
    """An open epoch that pulls still join."""

    number: int
    closes: int | None = None
    """When it ends even if it is not full."""


class Steering(Struct, omit_defaults=True):
    """What the user has changed since creation. The settings themselves never change."""

    weights: dict[str, float] | None = None
    floors: dict[str, float] | None = None
    caps: dict[str, float] | None = None
    retired: list[int] = []
    paused: bool = False
    hold_expiry: bool = False


class Progress(Struct, omit_defaults=True):
    """The small part that changes with nearly every call."""

    pulls: int = 0
    observations: int = 0
    pending: int = 0
    expired: int = 0
    expired_by_hand: int = 0
    released: int = 0
    late: int = 0
    duplicates: int = 0
    pending_by_arm: dict[int, int] = {}
    last_id: int = 0
    last_issued: int = 0
    oldest_id: int = 0
    """No pull before this one is pending."""
    oldest_number: int = 1
    oldest_issued: int | None = None
    """With a window: no pending pull was issued before this."""
    folded: int = 0
    open: list[OpenEpoch] = []
    filling: dict[int, Filling] = {}
    """By the version of the weights."""
    version: int = SERVER_DRAWN
    """The latest weights that were leased."""
    version_room: int = 0
    """How many more units may enrol before new weights are planned."""
    leader: int = 0
    """The arm with the best mean in the folded epochs."""
    answered: bool = False
    """The stopping rule has fired. The result may wait for the minimum duration."""
    blocked: bool = False
    """The policy has nothing left to plan."""
    outlook: Outlook = Outlook()
    alarms: tuple[str, ...] = ()
    """The checks of the data that have failed."""
    due: int | None = None
    """When the experiment next has something to do without being called."""
    steering: Steering = field(default_factory=Steering)
    pruned: bool = False
    """Its pulls have been removed."""
    missed: int = 0
    """The late rewards that may have happened within their window, and would have changed what their pulls count as."""
