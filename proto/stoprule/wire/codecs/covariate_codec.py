"""Covariates to messages and back."""

from collections.abc import Sequence

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError, check_number
from stoprule.v1 import local_pb2, pulls_pb2


def covariates_to_proto(covariates: Sequence[float | None]) -> pulls_pb2.Covariates | None:
    if covariates.count(None) == len(covariates):
        return None
    absent = [place for place, value in enumerate(covariates) if value is None]
    return pulls_pb2.Covariates(values=[value or 0.0 for value in covariates], absent=absent)


def covariates_in(request: pulls_pb2.NextBatchRequest | local_pb2.ExposeUnitsRequest) -> Floats | None:
    """NaN stands for an item that has none."""
    if not request.HasField("covariates"):
        return None
    values, absent = np.array(request.covariates.values[:]), np.array(request.covariates.absent[:], dtype=np.int64)
    if ((absent < 0) | (absent >= len(values))).any():
        raise InvalidArgumentError("covariates.absent", f"must be positions among the {len(values):,} values")
    values[absent] = 0
    for place in (~(abs(values) <= LARGEST)).nonzero()[0]:
        check_number(f"covariates[{place}]", float(values[place]))
    values[absent] = np.nan
    return values
