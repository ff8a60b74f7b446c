"""Pages of an experiment's units and pulls.

The store has no index from a pull to its unit, which every new unit would pay for. So each table is given in its own
order, and the caller joins them.
"""

import re

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import InvalidArgumentError
from stoprule.server.machine.engine import Experiment
from stoprule.server.machine.pull_records import PullRecords, PullState
from stoprule.server.runtime.repository import Repository
from stoprule.v1.units_pb2 import CodedColumn, ExportPullsResponse, PullColumns, ValueColumn
from stoprule.wire.types.failures import FailedPreconditionError

ROWS = 2_000
"""With the longest names, a page is still within the 4 MiB that gRPC clients accept by default."""
_STATES = ("pending", "reported", "expired", "released")
_TOKEN = re.compile(r"([0-9]{1,19}):(?:units:([^\0]*)|pulls:([0-9]{1,19}))")
"""The last pull to give, and the place that has been reached."""


def page(repository: Repository, experiment: Experiment, token: str) -> ExportPullsResponse:
    if experiment.progress.pulls.pruned:
        raise FailedPreconditionError(f"name: experiment {experiment.identity.name!r} is pruned, so it has no pulls")
    parts = _TOKEN.fullmatch(token or f"{experiment.progress.pulls.last_id}:units:")
    if not parts or max(int(parts[1]), int(parts[3] or 0)) > experiment.progress.pulls.last_id:
        raise InvalidArgumentError("page_token", "is not one that this service gave")
    last = int(parts[1])
    if parts[2] is not None:
        rows = repository.ledger(experiment).units.page(parts[2], ROWS)
        place = f"units:{rows[-1][0]}" if len(rows) == ROWS else "pulls:0"
        return ExportPullsResponse(units=dict(row for row in rows if row[1] <= last), next_page_token=f"{last}:{place}")
    pulls = experiment.ledger.pulls.starting_at(int(parts[3]), ROWS)
    pulls = pulls.compress(pulls["id"] <= last)
    token = f"{last}:pulls:{pulls['id'][-1] + 1}" if len(pulls) and pulls["id"][-1] < last else ""
    return ExportPullsResponse(pulls=_columns(experiment, pulls), next_page_token=token)


def _columns(experiment: Experiment, pulls: PullRecords) -> PullColumns:
    # An expired or released pull keeps a late reward, only to know a repeat of it.
    rewards = np.where(pulls["state"] <= PullState.REPORTED, pulls["reward"], np.nan)
    segmentation = experiment.settings.segmentation
    indexes = segmentation.indexes(pulls["segments"]) if segmentation else {}
    return PullColumns(
        pull_ids=pulls["id"].tolist(),
        arms=map(experiment.settings.arms.__getitem__, pulls["arm"].tolist()),
        probabilities=_probabilities(experiment, pulls).tolist(),
        epochs=pulls["epoch"].tolist(),
        issue_time_micros=(pulls["issued"] // 1_000).tolist(),
        exposure_time_micros=(pulls["shown"] // 1_000).tolist(),
        states=map(_STATES.__getitem__, pulls["state"].tolist()),
        covariates=pulls["covariate"].tolist(),
        rewards=rewards.tolist(),
        metrics={
            name: ValueColumn(values=pulls[own].tolist()) for name, own in experiment.identity.columns.items() if name
        },
        segments={
            name: CodedColumn(values=segmentation.values[name], indexes=own.tolist()) for name, own in indexes.items()
        },
    )


def _probabilities(experiment: Experiment, pulls: PullRecords) -> Floats:
    """A policy that picks its pulls itself draws none, so they have no probability."""
    return np.full(len(pulls), np.nan) if experiment.identity.policy_class.reads_tapes else pulls["share"]
