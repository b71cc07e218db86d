"""statsmodels' fits as networks with no hidden layer, which are the same models.

Their likelihoods then follow our one convention, and their folds go through the one fitter, which is not upset by a
level that a fold lacks.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from nnstat import design as door
from nnstat._util.arrays import Floats
from nnstat.comparison.twins import TWINS, Twin, Unmatched
from nnstat.core.analysis import Analysis
from nnstat.core.options import FitOptions, ModelOptions
from nnstat.core.specification import Specification
from nnstat.design import Design, Sample
from nnstat.design.frames.containers import RowIndex, named_table, unlabelled
from nnstat.inference.covariance.dependence import Clustered, Dependence, Independent, Serial
from nnstat.validation.entries import Entry

_LINEAR = ModelOptions(hidden=(), penalty=0.0, scale_responses=True, skip=False)


def peer_entry(name: Any, results: Any, has_folds: bool) -> Entry:
    """The entry for a statsmodels fit."""
    model = _checked_model(name, results)
    try:
        twin = TWINS[type(model).__name__](model)
    except Unmatched as form:
        raise ValueError(f"compare can repeat a {type(model).__name__} only {form}, which {name!r} is not.") from None
    design, sample = _read(model, twin)
    specification = Specification.read(design, sample, _LINEAR, twin.family, twin.link)
    fitted = Analysis.of(specification, FitOptions("search", None, Independent(), specification.scale_rule(None)))
    try:
        design, sample = _with_transforms(model, design, sample) if has_folds else (design, sample)
    except (ValueError, IndexError, patsy.PatsyError) as error:
        raise ValueError(
            f"The folds cannot learn the transforms of {name!r} again, and those learnt on all rows would flatter it. "
            f"Fit it again to the frame as it is now, or fit it in nnstat with hidden=0. ({error})"
        ) from None
    return Entry(name, fitted, design, sample, _dependence(results, fitted.pilot.counts))


def _dependence(results: Any, counts: Floats) -> Dependence:
    """The dependence that a statsmodels fit's covariance allows for, which its folds must follow."""
    kind = str(getattr(results, "cov_type", "")).lower()
    if kind == "cluster":
        groups = np.asarray(results.cov_kwds["groups"]).squeeze().reshape(len(counts), -1)
        return Clustered.of([pd.factorize(way)[0] for way in groups.T], counts)
    # Its lags matter to no fold, since a linear model has no form to choose.
    return Serial(0) if kind.startswith("hac") else Independent()


def _checked_model(name: Any, results: Any) -> Any:
    model: Any = getattr(results, "model", None)
    if type(model).__name__ not in TWINS or not type(model).__module__.startswith("statsmodels."):
        found = type(results if model is None else model).__name__
        raise ValueError(
            f"{name!r} must be the results of fit(), from nnstat or from statsmodels' {', '.join(TWINS)}, "
            f"not {'a' if model is None else 'those of'} {found}."
        )
    marks = ("regularized", "constraints", "results_constrained", "nnz_params")
    if type(results).__name__.startswith("Regularized") or any(hasattr(results, mark) for mark in marks):
        raise ValueError(f"{name!r} is a penalised or constrained statsmodels fit, which compare cannot repeat.")
    if model.exog is None or model.endog is None:
        raise ValueError(f"{name!r} has lost its data to remove_data, and compare needs them.")
    return model


def _read(model: Any, twin: Twin) -> tuple[Design, Sample]:
    """The model's design matrix, response, weights and offsets, with the place of its rows in its data."""
    exog = np.asarray(model.exog, float)
    endog = np.asarray(model.endog if twin.endog is None else twin.endog, float).reshape(len(exog), -1)
    row_data = {option: getattr(model, option, None) for option in ("offset", "exposure")} | (twin.row_data or {})
    if row_data["exposure"] is not None:
        row_data["exposure"] = np.exp(row_data["exposure"])
    constant = (np.ptp(exog, axis=0) == 0) & (exog[0] != 0)
    inputs = exog[:, ~constant]
    marks = {}
    if twin.groups is not None:
        inputs = np.c_[inputs, pd.factorize(twin.groups)[0]]
        marks = {"random": -1}
    design, sample = door.from_arrays(endog, inputs, "raise", row_data, _LINEAR.check_size, (), marks)
    names = (*map(str, np.atleast_1d(model.endog_names)), "event")
    response = replace(design.response, names=names[: endog.shape[1]])
    design = replace(design, response=response, intercept=twin.has_bias or bool(constant.any()))
    return design, replace(sample, rows=_rows(model), table=named_table(getattr(model.data, "frame", None)))


def _rows(model: Any) -> RowIndex:
    dropped = getattr(model.data, "missing_row_idx", None) or []
    labels = model.data.row_labels
    total = len(model.exog) + len(dropped)
    positions = np.delete(np.arange(total), dropped)
    return RowIndex(pd.Index(positions) if labels is None else labels, positions, total, labels is not None)


def _with_transforms(model: Any, design: Design, sample: Sample) -> tuple[Design, Sample]:
    """The same model with its formula's stateful transforms, for folds to learn again."""
    info: Any = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if getattr(info, "transform_state", None):
        raise ValueError("They are formulaic's, and nnstat reads patsy's.")
    states = [factor.state for factor in getattr(info, "factor_infos", {}).values()]
    if not any(state.get("transforms") for state in states):
        return design, sample
    formula = "_response ~ " + " + ".join(_written(term, info) for term in info.terms if term.factors)
    environment = patsy.EvalEnvironment([state["eval_env"].namespace for state in states])
    frame = pd.DataFrame(model.data.frame)
    for name in {name for factor in info.factor_infos for name in re.findall(r"\w+", factor.name())} - set(frame):
        values = environment.namespace.get(name)
        if isinstance(values, np.ndarray | pd.Series | list) and np.shape(values) == (len(frame),):
            frame = frame.assign(**{name: unlabelled(values)})  # a variable that the formula found outside its frame
    frame = frame.iloc[sample.rows.positions].assign(_response=0.0)
    new, rows = door.from_formula(formula, frame, None, environment, "raise", {}, _LINEAR.check_size, ())
    is_unchanged = np.allclose(patsy.build_design_matrices([info], frame)[0], model.exog, atol=0)
    if not is_unchanged or len(new.columns) != len(design.columns):
        raise ValueError("Its formula no longer gives the columns that were fitted.")
    design = replace(new, response=design.response, intercept=design.intercept)
    return design, replace(sample, exog=rows.exog, variables=rows.variables, shared=rows.shared)


def _written(term: patsy.Term, info: patsy.DesignInfo) -> str:
    """A term with its categorical columns in C(), which takes their text as it is spelt, as patsy did."""
    factors = [(factor.name(), info.factor_infos[factor].type) for factor in term.factors]
    return ":".join(f"C({name})" if kind == "categorical" and name.isidentifier() else name for name, kind in factors)
