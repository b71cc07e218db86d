"""statsmodels' keywords, and the attributes that its functions read from results."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from nnstat._util.arrays import Floats, finite_matrix
from nnstat.core.analysis import Analysis
from nnstat.design import Design, NewRows
from nnstat.design.build import constant_weights
from nnstat.design.frames.sample import total_offset
from nnstat.inference.averages.population import CENTRES, Centred

OPTIMISERS = ["pinv", "qr", "irls", "newton", "nm", "bfgs", "lbfgs", "powell", "cg", "ncg", "basinhopping", "minimize"]


class NotForNetworks(NotImplementedError, AttributeError):
    """Something inherited from statsmodels that would be wrong here. `hasattr` takes it for absent."""


def refused(name: str, advice: str) -> Any:
    """A method that is not defined for a network, and says what to use."""

    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotForNetworks(f"{name} is not defined for a network: {advice}.")

    refuse.__doc__ = f"Not defined for a network: {advice}."
    return refuse


def chosen_rows(design: Design, data: Any, exog: Any, transform: bool, offset: Any, exposure: Any) -> Any:
    """New data under either name. Unless `transform`, they are a design matrix, with or without its constant."""
    if data is not None and exog is not None:
        raise ValueError("data and exog are two names for the new data: give one.")
    data = data if exog is None else exog
    if transform or data is None or design.formula is None:
        return data
    if isinstance(data, pd.DataFrame) and set(design.columns) <= set(data):
        data = data[list(design.columns)]
    elif isinstance(data, pd.DataFrame) and not set(data).isdisjoint(design.columns):
        raise ValueError(f"With transform=False the data need the columns {list(design.columns)}.")
    matrix = design.without_constant(finite_matrix(np.atleast_2d(data), "With transform=False, exog"))
    given = {name: values for name, values in {"offset": offset, "exposure": exposure}.items() if values is not None}
    if set(given) != set(design.offsets):
        raise ValueError(f"With transform=False, give {' and '.join(design.offsets) or 'no offset or exposure'}.")
    total = total_offset(**{name: np.asarray(values) + np.zeros(len(matrix)) for name, values in given.items()})
    total = None if total is None else finite_matrix(total, "The offset")[:, 0]
    index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(matrix))
    return NewRows(pd.DataFrame(index=range(len(matrix))), matrix, total, index, None, isinstance(data, pd.DataFrame))


def chosen_point(design: Design, at: Any, atexog: Any, dummy: bool | None) -> Any:
    """`at` with the values of `atexog`, whose keys are variables or their positions in ``model.exog``."""
    if dummy is not None and not dummy and any(v.levels and not v.grouping for v in design.variables.values()):
        raise ValueError("dummy=False asks for a slope between two levels. Their effect is always their difference.")
    if atexog is None:
        return at
    if not isinstance(atexog, Mapping):
        raise ValueError("atexog must be a dict of values, by the name or the position of a column of model.exog.")
    names: dict[Any, Any] = dict(enumerate(design.exog_names))
    given = {str(names.get(key, key)): value for key, value in atexog.items()}
    if isinstance(at, Mapping):
        return {**at, **given}
    return Centred(at, given) if at in CENTRES else given if at == "overall" else at


def _is_one_regression(analysis: Analysis) -> bool:
    """Whether the fit is a linear model by maximum likelihood, with no penalty, random term or modelled dispersion."""
    return analysis.rules.is_maximum_likelihood and analysis.fit.dispersion_model is None


def slope_constraints(analysis: Analysis) -> Floats:
    """R, with ``R @ params = 0`` where a linear model's fit is constant, or without a constant, zero."""
    design = analysis.design
    if not _is_one_regression(analysis) or len(design.columns) <= design.spans_constant:
        raise NotForNetworks("fvalue needs an unpenalised linear model with slopes: use llr_pvalue.")
    outputs = analysis.family.output_names
    places = analysis.params.index.get_indexer([f"{output}:{name}" for name in design.columns for output in outputs])
    slopes = np.eye(len(analysis.params))[places]
    if not design.spans_constant:
        return slopes
    beside_constant = null_space(constant_weights(analysis.specification.sample.exog)[None]).T
    return np.kron(beside_constant, np.eye(len(outputs))) @ slopes


class Unwrapped:
    """Results with bare arrays, which statsmodels' functions look for under ``_results``.

    They take `params` for maximum-likelihood coefficients of the columns of ``model.exog``, in that order.
    """

    def __init__(self, results: Any) -> None:
        self._wrapped = results

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._wrapped, name)
        return value.to_numpy() if isinstance(value, pd.Series | pd.DataFrame) else value

    @property
    def params(self) -> Floats:
        analysis = self._wrapped.analysis
        design = analysis.design
        unit_map = analysis.network.unit_map
        is_in_order = unit_map.layers[-1].sources.names == design.exog_names[int(design.intercept) :]
        if not (_is_one_regression(analysis) and is_in_order and analysis.family.n_outputs == 1):
            raise NotImplementedError(
                "This statsmodels function needs one unpenalised coefficient for each column of exog, the constant "
                "first. For robust errors, use fit(cov_type=...)."
            )
        return np.asarray(self._wrapped.params)
