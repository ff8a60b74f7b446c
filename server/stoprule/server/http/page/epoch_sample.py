"""A sample of an experiment's folded epochs, small enough to draw."""

from functools import partial

from stoprule.server.runtime.repository import Repository
from stoprule.server.runtime.writer import Writer
from stoprule.v1.record_pb2 import Epoch
from stoprule.wire.types.status import Status

MOST_EPOCHS = 128
"""Of many arms. An experiment with few gets as many more as make the same size."""
_ARMS_IN_ALL, _ARMS_AT_ONCE, _EPOCHS_AT_ONCE = 8_000, 500, 16


async def epoch_sample(writer: Writer, status: Status) -> list[Epoch]:
    """Evenly spaced epochs, and the latest."""
    folded = await writer.read(
        status.name, lambda repository, _: repository.open(status.name, status.uid).progress.epochs.in_evidence
    )
    # The step is a power of two, so that the same epochs are drawn from one refresh to the next.
    arms = len(status.arms) + 4
    step = 2 ** (folded // max(MOST_EPOCHS, _ARMS_IN_ALL // arms)).bit_length()
    size = max(_EPOCHS_AT_ONCE, _ARMS_AT_ONCE // arms)
    earlier = range(folded - 1)[::step]
    parts = [earlier[start : start + size] for start in range(0, len(earlier), size)]
    epochs = []
    for numbers in (*parts, range(folded)[-1:]):
        epochs += await writer.read(status.name, partial(_read, status, numbers))
    return epochs


def _read(status: Status, numbers: range, repository: Repository, _: int) -> list[Epoch]:
    ledger = repository.ledger(repository.open(status.name, status.uid))
    return ledger.epochs.folded(numbers.start, numbers.stop, numbers.step)
