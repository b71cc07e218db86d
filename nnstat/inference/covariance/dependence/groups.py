"""The groups of random terms as clusters.

A random intercept says that rows of a group share a level. It is silent on slopes and curves that vary between the
groups too, which clustered errors allow for.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nnstat._util.arrays import Integers, is_nested
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.data.partitioned import Partitioned
from nnstat.inference.covariance.dependence.clustered import Clustered


def clustered_by_groups(
    columns: Sequence[int], pilot: Observations, data: Data[Observations]
) -> tuple[Clustered, Data[Observations]]:
    """Clusters, and the rows with their codes, from the design columns that hold the levels of random terms.

    They are the outermost terms' groups; of crossed terms, the two with the fewest levels, or on Dask the one.
    """
    ways: dict[int, Integers] = {}
    for column in sorted(columns, key=lambda column: pilot.exog[:, column].max()):
        codes = _codes(column, pilot)
        if not any(is_nested(codes[pilot.counts > 0], outer[pilot.counts > 0]) for outer in ways.values()):
            ways[column] = codes
    first = next(iter(ways))
    is_partitioned = isinstance(data, Partitioned)
    dependence = Clustered.of(list(ways.values())[: 1 if is_partitioned else 2], pilot.counts)
    data = data.transformed(partial(_with_clusters, first))
    return dependence, replace(data, n_clusters=dependence.count) if isinstance(data, Partitioned) else data


def _codes(column: int, rows: Observations) -> Integers:
    """Rows whose level is missing make one more cluster."""
    return rows.exog[:, column].astype(np.intp) + 1


def _with_clusters(column: int, rows: Observations) -> Observations:
    return replace(rows, clusters=_codes(column, rows))
