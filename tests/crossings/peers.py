"""Invariants of what is built on a fit, and of the fit beside statsmodels'."""

import pickle
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot

from nnstat import compare, pool
from nnstat.sklearn import NeuralNetClassifier, NeuralNetRegressor

from .case import by_output
from .checks import SAME_FIT, invariant, only_if, require, require_close
from .data import stream
from .draw import UNMARKED

# The families that the manual equates with a GLM, at their usual links.
GLM_FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": lambda: sm.families.Gamma(sm.families.links.Log()),
}


UNMARKED_FORMS = {form for forms in UNMARKED.values() for form in forms}


def _statsmodels_fit(case):
    crossing = case.crossing
    rows = case.used
    formula = crossing.formula.replace("linear(", "(")
    columns = {name: rows[case.options[name]].to_numpy(float) for name in (*crossing.weights, *crossing.offsets)}
    if "sampling_weights" in columns:  # the estimates are those of frequencies
        columns["freq_weights"] = columns.pop("sampling_weights")
    if crossing.family in GLM_FAMILIES:
        only_if(crossing.response != "yes/no" and rows.y.dtype.kind in "fi" and case.fit.fittedvalues.ndim == 1)
        model = smf.glm(formula, rows, family=GLM_FAMILIES[crossing.family](), **columns)
        return model.fit(scale=float(case.fit.scale), tol=1e-12)
    only_if(not columns)
    if crossing.family == "multinomial":
        order = list(pd.DataFrame(case.fit.fittedvalues).columns)
        only_if(len(order) > 2)
        return smf.mnlogit(formula, rows.assign(y=[order.index(label) for label in rows.y])).fit(disp=0)
    only_if(crossing.family == "negative_binomial" and case.fit.fittedvalues.ndim == 1 and case.fit.alpha > 0.01)
    return smf.negativebinomial(formula, rows).fit(disp=0, method="bfgs", maxiter=2000, gtol=1e-8)


def _has_one_dispersion(case):
    """inference.md: by default, the dispersion of overdispersed counts may grow with their variance."""
    return case.crossing.scale is not None or case.crossing.family in ("gaussian", "gamma") or case.fit.scale == 1


@invariant()
def the_linear_fit_is_statsmodels(case):
    crossing = case.crossing
    only_if(crossing.family in (*GLM_FAMILIES, "multinomial", "negative_binomial"))
    only_if(not crossing.flaws)  # on which statsmodels' own optimisers and pseudo-inverse give way
    only_if(crossing.link is None or "exposure" not in crossing.offsets)  # which the usual link may not take
    terms = tuple(term for term in crossing.terms if term.startswith("linear(") or term in UNMARKED_FORMS)
    missing = crossing.missing and "drop"
    case = case.varied(terms=terms, hidden=0, penalty="auto", link=None, variance="auto", missing=missing)
    only_if(not case.is_unreliable)
    with warnings.catch_warnings(action="ignore"):
        peer = _statsmodels_fit(case)
    table = case.fit.get_prediction(case.used).summary_frame()
    unit = by_output(table).mean_se
    require_close(by_output(table)["mean"], np.ravel(peer.predict()), "statsmodels' fitted values", SAME_FIT, unit)
    if crossing.family in GLM_FAMILIES and crossing.covariance == "nonrobust" and _has_one_dispersion(case):
        errors = case.fit.bse.set_axis([name.partition(":")[2] for name in case.fit.bse.index])
        require_close(errors[peer.bse.index], peer.bse, "statsmodels' errors", SAME_FIT, peer.bse)


@invariant(0.03)
def the_bootstrap_keeps_the_fits_estimates(case):
    only_if(case.crossing.covariance not in ("HAC", "two-way") and not case.is_unreliable)
    refits = case.fit.bootstrap(9, random_state=0, disp=False)
    tables = {
        "predictions": by_output(refits.get_prediction(case.new_rows).summary_frame(alpha=0.2)),
        "effects": refits.get_margeff().summary_frame(alpha=0.2),
    }
    for name, table in tables.items():
        estimates = case.answers[name].iloc[:, 0]
        require_close(table.iloc[:, 0], estimates, f"the bootstrap keeps the {name}")
        known = table[estimates.notna()]
        require(known.notna() | bool(case.crossing.flaws), f"the bootstrap's {name} are NaN", known.head(2).to_dict())
        lower = known.filter(like="ci_lower").to_numpy()
        upper = known.filter(like="ci_upper").to_numpy()
        require(~(lower > upper), f"the bootstrap's limits of {name} are in order")


@invariant(0.03)
def compare_reports_the_fits(case):
    only_if(case.crossing.covariance != "HAC")
    fit = case.fit
    groups = "firm" if case.crossing.covariance == "two-way" else None
    table = compare({"linear": fit.linear, "fit": fit}, cv=2, groups=groups, disp=False)
    edf = fit.aic / 2 + fit.llf if fit.random_effects else fit.edf  # whose covariances count, and not the effects
    expected = [fit.nobs, edf, fit.llf, fit.aic]
    require_close(table.loc["fit", ["nobs", "df", "llf", "aic"]], expected, "compare reports the fit's statistics")
    losses = table.cv_loss.astype(float)
    require(losses.notna(), "a cross-validated loss is NaN", losses.to_dict())
    only_if(np.isfinite(losses).all())
    difference = losses["fit"] - losses["linear"]
    require_close(table.cv_diff["fit"], difference, "cv_diff is the losses' difference", unit=losses.abs().max())


@invariant(0.15)
def validation_on_the_fits_own_rows_is_sound(case):
    only_if(not case.is_unreliable)
    checked = case.fit.validate(case.used, groups=np.arange(len(case.used)))
    table = checked.summary_frame()
    require(np.isfinite(table.value) | bool(case.crossing.flaws), "a metric is not finite", table.value.to_dict())
    slack = 1e-9 * table.value.abs()
    require(~((table.ci_lower > table.value + slack) | (table.ci_upper < table.value - slack)), "an interval misses")
    if "mae" in checked.metrics and not case.crossing.weights:
        errors = pd.DataFrame(case.fit.resid).loc[case.used.index].abs().mean()
        require_close(np.atleast_1d(checked.metrics["mae"]), errors, "mae is that of the residuals")


@invariant(0.1)
def pooling_equal_imputations_gives_the_fit(case):
    fit = case.fit
    pooled = pool([fit, pickle.loads(pickle.dumps(fit))])
    expected = case.answers["effects"][["effect", "se"]]
    found = pooled.get_margeff().summary_frame()[["effect", "se"]]
    require_close(found, expected, "pooling equal fits keeps the effects")
    require_close(pooled.predict(case.new_rows), fit.predict(case.new_rows), "pooling equal fits keeps the predictions")
    require_close(pooled.shape_tests(), case.answers["shape tests"], "pooling equal fits keeps the tests", SAME_FIT, 1)
    require("imputations" in str(pooled.summary()), "the pooled summary names the imputations")


@invariant(0.1)
def plots_are_drawn(case):
    fit = case.fit
    variables = [name for name in case.crossing.variables if name != "school" and case.used[name].nunique() > 1]
    only_if(variables)
    plots = [
        lambda: fit.plot_effects(variables[0]),
        lambda: fit.plot_effects(variables[-1], by="treated", which="linear"),
        fit.plot_margeff,
        fit.plot_shares,
        fit.plot_network,
        fit.plot_diagnostics,
    ]
    numbers = [name for name in variables if name not in ("treated", "region")]
    if len(numbers) > 1:
        plots.append(lambda: fit.plot_surface(*numbers[:2]))
    if any(which[0] == "survival" for which in case.quantities):
        plots += [fit.plot_survival] * 3
    try:
        figure = plots[stream(case.crossing.seed, "plot").integers(len(plots))]()
        require(any(axes.has_data() or axes.texts for axes in figure.axes), "a plot is empty")
    finally:
        pyplot.close("all")


@invariant(0.15)
def variance_shares_add_up(case):
    shares = case.fit.variance_shares()
    require(shares >= -1e-9, "a share is negative or NaN", shares.to_dict())
    only_if(shares.to_numpy().any())  # a flat fit has no variance to share
    require_close(shares.to_numpy().sum(), 1, "the shares add up to one")


@invariant(0.06)
def scikit_learn_estimators_are_the_fit(case):
    """The estimators take columns and no formula, so the crossing is stripped to what they can say."""
    crossing = case.crossing
    only_if(crossing.response not in ("logged", "time and cause"))
    marks = {
        mark: [name for name in crossing.variables if f"{mark}({name})" in crossing.terms] for mark in crossing.marks
    }
    marked = {name: f"{mark}({name})" for mark, names in marks.items() for name in names}
    rows = case.used
    expected = case.varied(
        rows,
        terms=tuple(marked.get(name, name) for name in crossing.variables),
        weights=tuple(name for name in crossing.weights if name == "freq_weights"),
        offsets=(),
        has_entry=False,
        has_strata=False,
        variance="auto",
        covariance="nonrobust",
        scale=None,
    )
    options = {name: value for name, value in expected.options.items() if name not in ("freq_weights", "missing")}
    options |= marks | {"missing": "keep" if crossing.missing == "keep" else "raise"}
    inputs = rows[crossing.variables]
    sample_weight = rows.repeats if "freq_weights" in crossing.weights else None
    predicted = expected.fit.predict(rows)
    if rows.y.dtype.kind in "fi" and (predicted.ndim == 1 or "y2" in rows):
        response = rows[["y", "y2"]] if "y2" in rows else rows.y
        found = NeuralNetRegressor(**options).fit(inputs, response, sample_weight).predict(inputs)
    else:
        classifier = NeuralNetClassifier(**options).fit(inputs, rows.y, sample_weight)
        chances = pd.DataFrame(classifier.predict_proba(inputs), columns=classifier.classes_)
        require_close(chances.sum(axis=1), 1, "predict_proba sums to one")
        is_binary = predicted.ndim == 1
        found = chances[rows.y.sort_values().iloc[-1]] if is_binary else chances[list(predicted.columns)]
    require_close(found, predicted, "the estimator predicts as the fit does", SAME_FIT)


@invariant()
def the_users_frame_is_unchanged(case):
    require(case.data.equals(case.untouched), "the frame has changed")
    require(case.data.dtypes.equals(case.untouched.dtypes), "the frame's dtypes have changed")
