"""statsmodels' habits: its keywords, and what keeps its functions right on a network or makes them say why not."""

import inspect
from collections.abc import Callable, Mapping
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


def _is_plain(analysis: Analysis) -> bool:
    """Whether the fit is a linear model by maximum likelihood, with no penalty, random term or modelled dispersion."""
    network = analysis.network
    return network.predictor.is_linear and not (network.all_penalty.any() or analysis.fit.dispersion_model)


def slope_constraints(analysis: Analysis) -> Floats:
    """R, with ``R @ params = 0`` where a linear model's fit is constant, or without a constant, zero."""
    design = analysis.design
    if not _is_plain(analysis) or len(design.columns) <= design.spans_constant:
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
        if not (_is_plain(analysis) and is_in_order and analysis.family.n_outputs == 1):
            raise NotImplementedError(
                "This statsmodels function needs one unpenalised coefficient for each column of exog, the constant "
                "first. For robust errors, use fit(cov_type=...)."
            )
        return np.asarray(self._wrapped.params)


def _is_least_squares(analysis: Analysis) -> bool:
    return _is_plain(analysis) and analysis.family.is_quadratic and analysis.family.n_outputs == 1


def _is_ols(analysis: Analysis) -> bool:
    rows = analysis.specification.pilot
    return _is_least_squares(analysis) and rows.offset is None and bool((rows.weights == 1).all())


def _is_normal(analysis: Analysis) -> bool:
    return analysis.family.reports_rsquared and analysis.family.n_outputs == 1


_Need = tuple[Callable[[Analysis], bool], str]
_OLS: _Need = _is_ols, "is right only for a linear gaussian fit without penalty, weights or offset"
_WLS: _Need = _is_least_squares, "is right only for a linear gaussian fit without penalty"
_NORMAL: _Need = _is_normal, "is right only for one gaussian response"
_OWN: _Need = lambda analysis: False, "works only on statsmodels' own models"
_PLOT = "plot_effects(residuals=True)"
_ROBUST = "fit(cov_type=...)"
_BORROWERS: dict[str, tuple[_Need, str]] = {
    "reset_ramsey": (_OLS, "linearity_test()"),
    "acorr_breusch_godfrey": (_OLS, "acorr_ljungbox(results.resid_quantile), and cov_type='HAC'"),
    "breaks_hansen": (_OLS, "time as an input, and wald_test_terms()"),
    "plot_partregress_grid": (_OLS, _PLOT),
    "plot_ccpr": (_WLS, _PLOT),
    "abline_plot": (_WLS, _PLOT),
    "anova_lm": (_WLS, "wald_test_terms(), or nnstat.compare"),
    "outlier_test": (_NORMAL, "resid_quantile, which is standard normal under any family"),
    "anova_single": (_OWN, "wald_test_terms()"),
    "t_test_pairwise": (_OWN, "get_margeff(), or contrast()"),
    "lm_test_glm": (_OWN, "linearity_test()"),
    "wls_prediction_std": (_OWN, "get_prediction()"),
    **dict.fromkeys(["plot_fit", "plot_regress_exog"], (_OWN, _PLOT)),
    **dict.fromkeys(["added_variable_resids", "partial_resids", "ceres_resids"], (_OWN, _PLOT)),
    **dict.fromkeys(["cov_hc0", "cov_hc1", "cov_hc2", "cov_hc3"], (_OWN, _ROBUST)),
    **dict.fromkeys(["OLSInfluence", "MLEInfluence"], (_OWN, "get_influence()")),
}


def check_borrower(analysis: Analysis) -> None:
    """Stop a function of statsmodels that is reading these results, if it would be wrong for them.

    Some read only what any fit has, such as `ssr` and ``model.exog``, and go on as if it were OLS's. Users may read the
    same, so it is only the caller that tells them apart.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        name = frame.f_code.co_qualname.partition(".")[0]
        if name in _BORROWERS and frame.f_globals.get("__name__", "").startswith("statsmodels."):
            (suits, limit), advice = _BORROWERS[name]
            if not suits(analysis):
                raise NotImplementedError(f"statsmodels' {name} {limit}. Use {advice}.")
