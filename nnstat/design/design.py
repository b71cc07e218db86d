"""The recipe that turns data variables into a model's inputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.design.formulas.coding import ColumnBlock, assemble
from nnstat.design.formulas.factors import Factor
from nnstat.design.frames.columns import Column, all_finite, check_row_data, find_missing, numbers, take
from nnstat.design.frames.containers import DataTable, RowIndex, array_table, no_column, some
from nnstat.design.frames.newdata import NewRows, match_names, match_positions
from nnstat.design.frames.sample import explaining, total_offset
from nnstat.design.frames.times import Origin
from nnstat.design.frames.variables import Variable, variables_frame
from nnstat.design.response import Response
from nnstat.terms.term import Term


@dataclass(frozen=True, eq=False)
class Design:
    """How data become the columns of a design matrix. It holds no training rows.

    Attributes
    ----------
    formula : str or None
    columns : tuple of str
        The unique names of the columns; there is no intercept among them.
    terms : tuple of Term
    variables : dict of str to Variable
    response : Response
    intercept : bool
        Whether the model has a bias. ``- 1`` and ``+ 0`` remove it, unless the model would be the same with one.
    spans_constant : bool
        Whether the columns add up to a constant in place of a bias, as the dummies of ``g - 1`` do in a linear model.
    named_row_data : dict
        The column for each of the weights, offset, exposure and entry that was given by name.
    offsets : tuple of str
        Which of "offset" and "exposure" the model has, by name or as values.
    """

    formula: str | None
    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    variables: dict[str, Variable]
    response: Response
    intercept: bool
    named_row_data: dict[str, str]
    offsets: tuple[str, ...]
    factors: tuple[Factor, ...]
    blocks: tuple[ColumnBlock, ...]
    row_counts: tuple[int, ...]  # before and after dropping
    layout: tuple[str | None, ...] = ()  # without a formula: the variable in each column of exog, None for ones
    named: bool = True  # whether the variables' names are the user's own
    spans_constant: bool = False
    ones: str | None = None  # the name of the column of ones, if the caller's array or contrast had one

    @property
    def k_constant(self) -> int:
        """1 if the model can fit a constant, with its bias or with its columns, and else 0."""
        return int(self.intercept or self.spans_constant)

    @property
    def exog_names(self) -> list[str]:
        """The names of the columns of `with_constant`."""
        names = list(self.columns)
        if self.intercept:
            names.insert(self._constant_position, self.ones or ("const" if self.formula is None else "Intercept"))
        return names

    def weight_names(self, names: list[str], outputs: Sequence[Any]) -> list[str]:
        """The names of `params`. A bias that stands for the constant of ``C(g, Sum) - 1`` has its name."""
        if self.formula is None or self.ones is None:
            return names
        biases = {f"{output}:Intercept": f"{output}:{self.ones}" for output in outputs}
        return [biases.get(name, name) for name in names]

    def with_constant(self, exog: Floats) -> Floats:
        """A design matrix as statsmodels holds it: with a column of ones for the bias, where the caller had theirs."""
        return np.insert(exog, self._constant_position, 1.0, axis=1) if self.intercept else exog

    def without_constant(self, matrix: Floats) -> Floats:
        """The design matrix in a matrix that may have the column of ones of `with_constant`."""
        position = self._constant_position
        if matrix.shape[1] == len(self.columns) + 1 and (matrix[:, position] == 1).all():
            return np.delete(matrix, position, axis=1)
        if matrix.shape[1] != len(self.columns):
            raise ValueError(
                f"exog must have the columns {some(self.exog_names, 12)}, with or without the constant, "
                f"but it has {matrix.shape[1]} columns."
            )
        return matrix

    @property
    def _constant_position(self) -> int:
        return self.layout.index(None) if None in self.layout and self._is_identity else 0

    @property
    def marked_groups(self) -> dict[str, int]:
        """The column of level codes of each random term that was written as one, and is not just a long factor."""
        return {term.name: term.columns[0] for term in self.terms if term.kind.groups_rows and not term.automatic}

    @cached_property
    def times(self) -> dict[str, Origin]:
        """The origin of each variable that is a date or a duration."""
        return {name: variable.origin for name, variable in self.variables.items() if variable.origin is not None}

    @cached_property
    def shared(self) -> dict[str, int]:
        """The column of the design matrix for each variable that stands in it unchanged."""
        found: dict[str, int] = {}
        for start, block in self.block_at.items():
            factor = self.factors[block[0].factor]
            is_bare = len(block) == 1 and factor.expression is None and factor.levels is None and factor.role is None
            if is_bare and not self.variables[factor.variables[0]].has_gaps:
                found.setdefault(factor.variables[0], start)
        return found

    @cached_property
    def block_at(self) -> dict[int, ColumnBlock]:
        """Each block, by the position of its first column."""
        widths = [math.prod(part.width for part in block) for block in self.blocks]
        return dict(zip(np.cumsum([0, *widths]).tolist(), self.blocks))

    @cached_property
    def _is_identity(self) -> bool:
        return [self.shared.get(name) for name in self.variables] == list(range(len(self.columns)))

    def read(self, data: Any, offset: Any = None, exposure: Any = None) -> NewRows:
        """Validate new data, and make the inputs of its complete rows.

        Parameters
        ----------
        data : frame, dict, Series or array
        offset, exposure : array_like, Series, number or column name, optional
            Needed if the model had them as values; they replace the column of one given by name.
        """
        table, array, labelled = self._match(data)
        row_data = self._read_row_data(table, {"offset": offset, "exposure": exposure})
        is_ready = array is not None and self._is_identity and array.dtype.kind in "fiub" and all_finite(array)
        is_ready = is_ready and not self.times
        for name, variable in self.variables.items():
            if variable.grouping and name not in table.names:
                raise ValueError(f"{no_column(name, table.names)} For a group that is not known, set it to None.")
        columns = {} if is_ready else {name: self._read_variable(name, table[name]) for name in self.variables}
        needed = {name: self.variables[name].filled(column) for name, column in columns.items()}
        needed = {name: column for name, column in needed.items() if not self.variables[name].grouping}
        incomplete, _ = find_missing([*needed.items(), *row_data.items()])
        complete = None if incomplete is None else ~incomplete
        if complete is not None:
            columns = {name: take(column, complete) for name, column in columns.items()}
            row_data = {option: values[complete] for option, values in row_data.items()}
        check_row_data(row_data)
        if is_ready:
            exog = np.asarray(array if complete is None else array[complete], dtype=float)
        else:
            exog = self.evaluate(columns, len(table.index) if complete is None else complete.sum(), strict=True)
        return NewRows(self.frame(columns, exog), exog, total_offset(**row_data), table.index, complete, labelled)

    def matrix(self, variables: pd.DataFrame) -> Floats:
        """The design matrix of a frame of variables, without validation. It may be a view: do not write to it."""
        if self._is_identity and variables.columns.tolist() == list(self.variables):
            return variables.to_numpy(dtype=float)
        return self.evaluate(self.unpack(variables), len(variables), strict=False)

    def unpack(self, variables: pd.DataFrame) -> dict[str, Column]:
        """The columns of a frame of variables."""
        return {name: variable.trust(variables[name]) for name, variable in self.variables.items()}

    def frame(self, columns: Mapping[str, Column], exog: Floats) -> pd.DataFrame:
        """The frame of variables. Those that stand in `exog` are views of it, and need not be in `columns`."""
        stored = {name: None if name in self.shared else v.stored(columns[name]) for name, v in self.variables.items()}
        return variables_frame(stored, exog, self.shared)

    def refuse_overflow(self, exog: Floats) -> None:
        """Finite factors can still have an infinite product."""
        for term in self.terms if any(len(block) > 1 for block in self.blocks) and not all_finite(exog) else ():
            if not all_finite(exog[:, term.columns]):
                raise ValueError(f"{term.name} overflows in some rows: rescale its variables.")

    def evaluate(self, columns: Mapping[str, Column], n_rows: int, strict: bool) -> Floats:
        """The design matrix of the variables' columns. If `strict`, what has no finite coding is refused."""
        if not n_rows:
            return np.empty((0, len(self.columns)))
        values = [factor.values(self.variables, columns, strict) for factor in self.factors]
        exog = assemble(self.blocks, values, (n_rows, len(self.columns)))
        if strict:
            self.refuse_overflow(exog)
        return exog

    def _read_variable(self, name: str, values: Any) -> Column:
        variable = self.variables[name]
        total, used = self.row_counts
        is_lost = variable.categorical and used < total  # an unseen level may have been in the rows that were left out
        with explaining(f"The fit used {used} of its data's {total} rows; the rest were dropped." if is_lost else ""):
            return variable.read(values)

    def _match(self, data: Any) -> tuple[DataTable, Any, bool]:
        """The table of new data, its array if it is read by position, and whether it is labelled."""
        table = match_names(data, self.variables, self.named)
        if table is not None:
            return table, None, True
        if self.formula is not None and self.variables:
            raise ValueError(
                f"A model made from a formula reads new data by name: pass a frame or dict with "
                f"{some(self.variables, 12)}, not a {type(data).__name__}."
            )
        array, index = match_positions(data, self.layout or tuple(self.variables))
        return array_table(array, list(self.variables), index), array, index is not None

    def _read_row_data(self, table: DataTable, given: dict[str, Any]) -> dict[str, Floats]:
        row_data = {}
        for option, values in given.items():
            if option not in self.offsets:
                if values is not None:
                    raise ValueError(f"The model was made without an {option}, so it cannot predict with one.")
                continue
            values = self.named_row_data.get(option) if values is None else values
            if values is None:
                raise ValueError(f"The model's {option} was given as values, so pass {option}= for the new rows too.")
            row_data[option] = read_row_values(values, option, RowIndex.of(table), table)
        return row_data

    def __deepcopy__(self, memo: dict[int, Any]) -> "Design":
        return self  # it never changes, and so even one that cannot be stored can be copied


def read_row_values(values: Any, option: str, rows: RowIndex, table: DataTable) -> Floats:
    """Weights, an offset or an exposure for the chosen rows."""
    if isinstance(values, int | float | np.number):
        return np.full(len(rows.index), float(values))
    return numbers(rows.align(values, option, table), option)
