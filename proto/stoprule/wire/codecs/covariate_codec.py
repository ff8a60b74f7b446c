"""Covariates to messages and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from stoprule.policies.core.arrays import Floats
from stoprule.policies.core.errors import LARGEST, InvalidArgumentError, check_number
from stoprule.policies.design.sums import CovariateSums
from stoprule.v1 import aggregates_pb2, local_pb2, pulls_pb2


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


def covariate_sums_from_proto(messages: Mapping[str, aggregates_pb2.CovariateSums]) -> dict[str, CovariateSums]:
    sums = {}
    for arm, given in messages.items():
        for name in ("sum", "sum_of_squares", "least", "greatest"):
            if not given.HasField(name):
                raise InvalidArgumentError(f"covariates[{arm[:100]!r}].{name}", "is required")
        products = given.sum_of_products if given.HasField("sum_of_products") else None
        further = dict(given.metric_products)
        sums[arm] = CovariateSums(given.sum, given.sum_of_squares, products, given.least, given.greatest, further)
    return sums
