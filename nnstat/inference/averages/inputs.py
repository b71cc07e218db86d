"""The few standardised inputs that change with some variables, made without the rest of the design."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.design import Design
from nnstat.design.frames.columns import Column
from nnstat.inference.averages.population import length, repeated
from nnstat.inference.averages.slopes import Span, design_slopes
from nnstat.predictor.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Inputs:
    """Some rows of x as a function of the variables.

    Attributes
    ----------
    rows
    design
        Cut down to the terms that make those rows.
    is_held : (columns,)
        Which of its columns have no part in a slope: a cycle beside a trend, since over a period it comes to nothing.
    centre, matrix
        The scaling of its columns.
    """

    rows: Integers
    design: Design
    centre: Floats
    matrix: Floats
    is_held: Flags

    @classmethod
    def holding(cls, names: Collection[str], design: Design, scaling: Scaling) -> "Inputs":
        """The inputs that hold any of the variables. A row keeps its random effects, unless a name is a group's."""
        moved = set(names)
        groups = {name for name in names if design.variables[name].grouping}
        terms = [t for t in design.terms if not (groups if t.kind.groups_rows else moved).isdisjoint(t.variables)]
        columns = [column for term in terms for column in term.columns]
        blocks = [design.block_at[column] for column in columns if column in design.block_at]
        places = sorted({part.factor for block in blocks for part in block})
        factors = tuple(design.factors[place] for place in places)
        cut = replace(
            design,
            columns=tuple(design.columns[column] for column in columns),
            terms=(),
            variables={name: design.variables[name] for factor in factors for name in factor.variables},
            factors=factors,
            blocks=tuple(tuple(part._replace(factor=places.index(part.factor)) for part in block) for block in blocks),
        )
        rows = scaling.rows_of(columns)
        has_trend = any(not (term.kind.cycle or term.indicator) and len(term.variables) == 1 for term in terms)
        is_held = np.array([has_trend and bool(term.kind.cycle) for term in terms for _ in term.columns], bool)
        return cls(rows, cut, scaling.centre[columns], scaling.matrix[rows - 1].toarray()[:, columns], is_held)

    def at(self, columns: Mapping[str, Column], changed: Mapping[str, Column]) -> Floats:
        """The inputs (rows, n) with some variables changed, each to one value or to one a row.

        If they are then the same in every row, there is one column.
        """
        given = {name: changed.get(name, columns[name]) for name in self.design.variables}
        count = max(map(length, given.values()), default=1)
        given = {name: column if length(column) == count else repeated(column, count) for name, column in given.items()}
        return self.matrix @ (self.design.evaluate(given, count, strict=False) - self.centre).T

    def slopes(self, columns: Mapping[str, Column], name: str, span: Span) -> Floats:
        """The derivative (rows, n) of the inputs by a number whose data lie in `span`."""
        slopes = design_slopes(self.design, columns, name, span) * ~self.is_held
        return np.where(np.isfinite(slopes).all(axis=1), self.matrix @ slopes.T, np.nan)
