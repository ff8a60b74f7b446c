"""Pages of an experiment's record."""

from stoprule.server.api.listings import LARGEST_PAGE, PAGE_BYTES
from stoprule.server.machine.engine import Experiment
from stoprule.server.runtime.repository import Repository
from stoprule.v1.record_pb2 import ExportExperimentResponse, Record
from stoprule.wire.codecs.history_codec import change_to_proto
from stoprule.wire.codecs.result_codec import result_to_proto
from stoprule.wire.codecs.settings_codec import settings_to_proto
from stoprule.wire.codecs.status_codec import rollout_to_proto


def page(repository: Repository, experiment: Experiment, start: int, changes: int) -> ExportExperimentResponse:
    """The earlier pages had `start` epochs and so many changes. More of either may have come since."""
    identity, record = experiment.identity, Record()
    if not start and not changes:
        settings = settings_to_proto(identity.settings)
        record = Record(
            name=identity.name,
            uid=identity.uid,
            settings=settings,
            seed=identity.seed,
            policy_version=identity.policy_version,
            weeks_by_default=experiment.progress.standing.weekly,
            added_arms=experiment.progress.steering.added,
        )
    filled = 0
    for number in range(start, experiment.progress.epochs.in_evidence):
        if filled > PAGE_BYTES:
            return ExportExperimentResponse(record=record, next_page_token=f"{number}.{changes}")
        record.epochs.extend(repository.ledger(experiment).epochs.folded(number, number + 1))
        filled += 500 + record.epochs[-1].ByteSize()  # Tiny epochs must not make a page slow.
    history = repository.history(identity.name)
    record.history.extend(map(change_to_proto, history.after(changes, LARGEST_PAGE)))
    if (changes := changes + len(record.history)) < history.count():
        token = f"{experiment.progress.epochs.in_evidence}.{changes}"
        return ExportExperimentResponse(record=record, next_page_token=token)
    if experiment.result:
        record.result.CopyFrom(result_to_proto(experiment.result))
    record.rollouts.extend(map(rollout_to_proto, experiment.rollouts()))
    return ExportExperimentResponse(record=record)
