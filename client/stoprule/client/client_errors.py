"""What only a client raises. The failures that a server reports are in `stoprule.wire.types.failures`."""

from stoprule.policies.core.errors import StopruleError


class UnusableClientError(StopruleError):
    """The client is closed, or is connected in another process or event loop."""


class ExperimentWarning(UserWarning):
    """The server created the experiment, but something about it deserves a look."""
