"""New data that have the response too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.design.design import Design
from nnstat.design.frames.columns import Coded, Column, check_row_data, find_missing, take
from nnstat.design.frames.containers import RowIndex, named_table, no_column
from nnstat.design.frames.sample import Sample
from nnstat.design.frames.variables import Variable
from nnstat.design.intake import read_row_data
from nnstat.design.response import Response, response_matrix


def read_sample(design: Design, data: Any) -> Sample:
    """The rows of new data that have every input, the response, and the columns that the model's options named."""
    table = named_table(data)
    if table is None:
        raise ValueError(
            f"data must be a frame or a dict with the inputs and the response, not a {type(data).__name__}."
        )
    new = design.read(data)
    rows = RowIndex.of(table)
    variables = design.response.variables or _stored_variables(design.response)
    for name in variables.keys() - set(table.names):
        raise ValueError(f"The new data need the response. {no_column(name, table.names)}")
    responses = {name: variable.read(table[name]) for name, variable in variables.items()}
    row_data = read_row_data(design.named_row_data, rows, table)
    incomplete, _ = find_missing([*responses.items(), *row_data.items()])
    has_inputs = np.ones(rows.total, bool) if new.complete is None else new.complete
    is_kept = has_inputs if incomplete is None else has_inputs & ~incomplete
    if not is_kept.any():
        raise ValueError("No row of the new data has every input and the response.")
    kept: dict[str, Any] = {option: values[is_kept] for option, values in row_data.items()}
    check_row_data(kept)
    endog = _response_values(design.response, {name: take(column, is_kept) for name, column in responses.items()})
    places = np.flatnonzero(is_kept[has_inputs])
    exog = new.exog[places]
    frame = new.variables.iloc[places].reset_index(drop=True)
    dropped = int(np.sum(~is_kept))
    return Sample(exog, endog, frame, True, dropped, rows.take(np.flatnonzero(is_kept)), {}, table, **kept)


def _stored_variables(response: Response) -> dict[str, Variable]:
    """A stored response has lost its formula. It can be read again if it is columns, or a transform of one."""
    if response.transform is not None:
        return {response.transform.variable: Variable(response.transform.variable, None, False)}
    levels = [None] * (len(response.names) - 1) + [response.levels or response.last_levels]
    return {name: Variable(name, own, own is not None) for name, own in zip(response.names, levels)}


def _response_values(response: Response, columns: Mapping[str, Column]) -> Floats:
    if response.factors:
        values = [factor.values(response.variables, columns, strict=True) for factor in response.factors]
        return response_matrix(response.factors, values)
    matrix = np.column_stack([each.codes if isinstance(each, Coded) else each for each in columns.values()])
    modelled = matrix.astype(float) if response.transform is None else response.transform.apply(matrix)
    if not np.isfinite(modelled).all():
        raise ValueError(f"{response.names[0]} is not finite in some rows of the new data.")
    return modelled
