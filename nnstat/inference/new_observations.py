"""The variance weights and the binomial trials of new observations."""

from typing import Any

from nnstat._util.arrays import Floats
from nnstat.design import Design, NewRows, Sample
from nnstat.design.design import read_row_values
from nnstat.design.frames.containers import RowIndex, named_table
from nnstat.families import Family


def observation_sizes(
    design: Design, family: Family, data: Any, rows: NewRows, weights: Any, trials: Any, is_quasi: bool
) -> tuple[Floats | None, Floats | None]:
    """The variance weights and the binomial trials at the rows of new data or of a `Sample`, where they are known.

    If the fit `is_quasi`, its own weights are no trials, even in rows where they happen to be whole.
    """
    if trials is not None and not family.takes_trials:
        raise ValueError("trials is for a binomial response. Others take weights.")
    own = data if isinstance(data, Sample) else None
    names = design.response.names
    table: Any = own.table if own else named_table(data)
    chosen = own.rows if own else RowIndex(rows.index, None, len(rows.index), rows.labelled)

    def read(values: Any, option: str) -> Floats | None:
        if values is None:
            return None
        sizes = read_row_values(values, option, chosen, table)
        if (sizes < 0).any():
            raise ValueError(f"{option} cannot be negative.")
        return sizes if rows.complete is None else sizes[rows.complete]

    def column(name: str | None) -> Floats | None:
        return read(name, name) if name and table and name in table else None

    weights = read(weights, "weights")
    trials = read(trials, "trials")
    may_be_trials = trials is None and (weights is not None or not is_quasi)
    if weights is None and family.weight_unit is None:  # relative weights say nothing of a row's variance
        weights = own.var_weights if own else column(design.named_row_data.get("var_weights"))
    if not family.takes_trials:
        return weights, None
    if len(names) == 1:  # a proportion, whose variance weights are its trials
        are_trials = may_be_trials and weights is not None and (weights % 1 == 0).all()
        return None, weights if are_trials else trials
    if trials is None:
        successes, failures = own.endog.T if own else map(column, names)
        trials = None if successes is None or failures is None else successes + failures
    return weights, trials
