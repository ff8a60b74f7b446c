"""The failures of a call. The server raises most of them, and the client raises them again."""

from stoprule.policies.core.errors import StopruleError


class NotFoundError(StopruleError):
    """There is no such experiment or pull."""


class AlreadyExistsError(StopruleError):
    """The experiment's name is taken."""


class ConflictError(StopruleError):
    """An id was sent again with another value. The first value stands."""


class FailedPreconditionError(StopruleError):
    """The experiment is in no state to do that."""


class DataLossError(StopruleError):
    """The experiment's stored state cannot be read, so it is stopped."""


class UnauthenticatedError(StopruleError):
    """The server wants a token, and got none that it knows."""


class PermissionDeniedError(StopruleError):
    """The token does not allow that call, or that experiment."""


class ResourceExhaustedError(StopruleError):
    """The call would pass one of the server's limits, which the message names."""


class UnavailableError(StopruleError):
    """The server or its store cannot be reached. Trying again is safe."""


class DeadlineExceededError(StopruleError, TimeoutError):
    """The time allowed ran out."""


class UnusableClientError(StopruleError):
    """The client is closed, or is connected in another process or event loop."""


class ExperimentWarning(UserWarning):
    """The server created the experiment, but something about it deserves a look."""
