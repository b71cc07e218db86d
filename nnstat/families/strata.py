"""Groups of rows that each have a baseline hazard of their own."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.design import Design, Sample
from nnstat.predictor.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Strata:
    """The S levels of a factor that is coded in the design, and that no weight reads.

    Attributes
    ----------
    name, labels
    columns, column_names
        The factor's w columns in the design.
    patterns : (S, w)
        Each level's values in those columns.
    rows, decoder
        ``decoder @ x[rows]`` are the levels' indicators.
    """

    name: str
    labels: tuple[Any, ...]
    columns: tuple[int, ...]
    column_names: tuple[str, ...]
    patterns: Floats
    rows: Integers = field(default_factory=lambda: np.zeros(0, np.intp))
    decoder: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @classmethod
    def of(cls, design: Design, sample: Sample) -> "Strata | None":
        """The strata that a design asks for, if any."""
        terms = [term for term in design.terms if term.kind.stratifies]
        if not terms:
            return None
        if len(terms) > 1 or len(terms[0].variables) > 1:
            raise ValueError(
                "strata takes one column. For the combinations of several, make them a column of the data."
            )
        term = terms[0]
        (name,) = term.variables
        if any(other.variables == term.variables for other in design.terms if other is not term):
            raise ValueError(f"{name!r} names the strata, whose baselines hold its whole effect. Leave its term out.")
        examples = np.flatnonzero(~sample.variables[name].duplicated().to_numpy())
        patterns, firsts = np.unique(sample.exog[examples][:, term.columns], axis=0, return_index=True)
        examples = examples[firsts]
        values = sample.variables[name].iloc[examples].reset_index(drop=True).sort_values()
        labels = tuple(values.astype(object).where(values.notna(), "missing"))
        names = tuple(design.columns[column] for column in term.columns)
        return cls(name, labels, term.columns, names, patterns[values.index])

    def codes(self, exog: Floats) -> Integers:
        """The stratum of each design row: the one with the nearest pattern."""
        return np.argmax(exog[:, self.columns] @ self.patterns.T - np.sum(self.patterns**2, axis=1) / 2, axis=1)

    def with_scaling(self, scaling: Scaling, exog: Floats) -> "Strata":
        """The strata, able to find the levels of these design rows from their standardised inputs."""
        present, examples = np.unique(self.codes(exog), return_index=True)
        rows = np.append(0, scaling.rows_of(self.columns))
        decoder = np.zeros((len(self.labels), len(rows)))
        decoder[present] = np.linalg.pinv(scaling.standardise(exog[examples])[rows])
        return replace(self, rows=rows, decoder=decoder)

    def indicators(self, x: Floats) -> Floats:
        """Each stratum's indicator (S, n). At an average of rows they are the strata's proportions."""
        return self.decoder @ x[self.rows]
