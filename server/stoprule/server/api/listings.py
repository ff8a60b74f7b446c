"""Pages of experiments, and of an experiment's history."""

import structlog

from stoprule.policies.core.errors import check_integer
from stoprule.server.auth.access import caller
from stoprule.server.runtime.repository import Repository
from stoprule.server.store import catalog
from stoprule.v1.history_pb2 import ListChangesRequest, ListChangesResponse
from stoprule.v1.service_pb2 import ListExperimentsRequest, ListExperimentsResponse
from stoprule.wire.codecs.history_codec import change_to_proto
from stoprule.wire.codecs.status_codec import STATES, status_to_proto
from stoprule.wire.types.failures import DataLossError
from stoprule.wire.types.settings import check_labels

USUAL_PAGE, LARGEST_PAGE = 100, 1_000
PAGE_BYTES = 2**20
"""A page ends early at this size, to stay within the 4 MiB that gRPC clients accept by default."""

log = structlog.get_logger()


def page(repository: Repository, request: ListExperimentsRequest, after: int, now: int) -> ListExperimentsResponse:
    check_labels(dict(request.labels))
    size = _size(request.page_size)
    state = STATES.from_proto(request.state) if request.state else None
    reply, filled = ListExperimentsResponse(), 0
    keys = catalog.search(repository.database, after, size + 1, state, request.labels, caller.get().prefix)
    for place, key in enumerate(keys):
        if place == size or filled > PAGE_BYTES:
            reply.next_page_token = str(after)
            break
        after = key
        try:
            if experiment := repository.peek(key):
                reply.experiments.append(status_to_proto(experiment.status(now, brief=True)))
                filled += reply.experiments[-1].ByteSize()
        except DataLossError as error:  # It must not hide the others.
            log.error("unreadable state", error=str(error))
    return reply


def changes(repository: Repository, request: ListChangesRequest, after: int) -> ListChangesResponse:
    size, history = _size(request.page_size), repository.history(request.name, request.uid)
    found = history.after(after, size)
    token = str(after + len(found)) if after + len(found) < history.count() else ""
    return ListChangesResponse(changes=map(change_to_proto, found), next_page_token=token)


def _size(asked: int) -> int:
    check_integer("page_size", asked, at_least=0, at_most=2**31 - 1)
    return min(asked or USUAL_PAGE, LARGEST_PAGE)
