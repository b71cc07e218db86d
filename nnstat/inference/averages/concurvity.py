"""Variables that are exact curves of one another, such as a column that holds another's square.

This is exact concurvity: if the fit may be nonlinear in either, the effect of one with the other held is not
identified.
"""

from collections.abc import Collection

import numpy as np

from nnstat._util.arrays import Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat.inference.averages.population import Population

_LEAST_VALUES = 5  # through fewer, a cubic passes whatever they are
_UNEXPLAINED = 1e-4  # of what a line leaves, as much as rounding to three digits may


def exact_curves(population: Population, nonlinear: Collection[str]) -> list[tuple[str, str]]:
    """Each (variable, other) in which the other is a cubic, the root, the logarithm or the inverse of the variable."""
    names = [name for name, steps in population.steps.items() if steps.has_slope]
    rows = population.fair[:SMALL_SAMPLE]
    table = np.reshape([rows.columns[name] for name in names], (len(names), len(rows)))
    centred = np.nan_to_num(table - np.fmin.reduce(table, axis=1, keepdims=True))
    squared = centred**2
    pairs = []
    for name, values in zip(names, table) if len(names) > 1 else ():
        present = ~np.isnan(values)
        own = values[present]
        if len(np.unique(own)) < _LEAST_VALUES:
            continue
        unit = (own - own.mean()) / np.ptp(own)
        shapes = [[unit**2, unit**3], [np.sqrt(own)], [np.log(own)], [np.log1p(own)], [1 / own]]
        curves = [np.array(each) for each in shapes if np.isfinite(each).all()]
        # Only what all the curves explain together is worth a closer look.
        basis = np.zeros((len(values), 2 + sum(map(len, curves))))
        basis[present, : len(own)] = np.linalg.qr(np.vstack([1 + 0 * unit, unit, *curves]).T)[0]
        is_close = np.sum((centred @ basis) ** 2, axis=1) >= (1 - _UNEXPLAINED) * (squared @ present)
        others = table[is_close][:, present]
        others = others - others[:, :1]
        line = np.linalg.qr(np.vander(unit, 2))[0]
        residuals = others - others @ line @ line.T
        squares = np.sum(residuals**2, axis=1)
        is_nonlinear = squares > _UNEXPLAINED**4 * np.sum(others**2, axis=1)
        explained = np.max([_explained(residuals, line, each) for each in curves], axis=0)
        is_curve = is_nonlinear & (explained > (1 - _UNEXPLAINED) * squares)
        found = np.compress(is_close, names)[is_curve].tolist()
        pairs += [(name, other) for other in found if (other, name) not in pairs]
    return [pair for pair in pairs if any(name in nonlinear for name in pair)]


def _explained(residuals: Floats, line: Floats, curves: Floats) -> Floats:
    """The sums of squares that some curves explain beside the line."""
    basis = np.linalg.qr(np.hstack([line, curves.T]))[0]
    return np.sum((residuals @ basis[:, 2:]) ** 2, axis=1)
