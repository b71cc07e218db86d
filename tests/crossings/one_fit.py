"""Invariants within one fit: its numbers are sound, and every route to a number gives the same one."""

import csv
import io
import math
import re

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from .case import by_output
from .checks import CHANCE_COLUMNS, ROUNDING, invariant, only_if, require, require_close, require_same_answers
from .data import stream
from .registry import is_at_home

# summary.md and inference.md: the notes and warnings that give a reason for a NaN.
REASONS = (
    r"cannot tell|collinear|is constant|not identif|is nan|not reliable|not converged|separate|bound|No degrees"
    r"|overflow|is a function of|Constant, and so|is not a count"
)


def _pick(case, purpose, choices):
    return choices[stream(case.crossing.seed, purpose).integers(len(choices))]


def _require_sound(case, table, name, may_be_exact=False):
    """Estimates are finite, errors positive, intervals hold their estimates, and p-values are chances."""
    if table.isna().any(axis=None):
        gaps = table[table.isna().any(axis=1)].head(2).to_dict("index")
        require(re.search(REASONS, case.notes), f"{name}: NaN without a reason", gaps)
    estimates = table.iloc[:, 0]
    errors = table.iloc[:, 1]
    lower = table.filter(like="ci_lower").iloc[:, 0]
    upper = table.filter(like="ci_upper").iloc[:, 0]

    def require_none(is_wrong, claim):
        require(not is_wrong.any(), f"{name}: {claim}", table[is_wrong].head(1).to_dict("index"))

    require_none(errors < 0, "a negative error")
    if not case.is_unreliable:
        require_none(np.isinf(estimates) | np.isinf(errors), "an infinite estimate or error")
        if not may_be_exact and not case.crossing.flaws:
            require_none(errors == 0, "an error of zero")
    slack = 1e-9 * estimates.abs()
    require_none((lower > estimates + slack) | (upper < estimates - slack), "an interval misses its estimate")
    if "obs_ci_lower" in table:
        require_none(table.obs_ci_lower > table.obs_ci_upper, "an observation's limits are reversed")
    if "pvalue" in table:
        require_none((table.pvalue < 0) | (table.pvalue > 1), "a p-value is no chance")
        excludes_zero = (lower > 0) | (upper < 0)
        is_clear = (table.pvalue - 0.05).abs() > 1e-6
        require_none(is_clear & (excludes_zero != (table.pvalue < 0.05)), "a p-value contradicts its interval")


@invariant()
def the_fit_converges(case):
    """On ordinary data under the family's usual link, unless it warns that there is no finite optimum."""
    only_if(not case.crossing.flaws and case.crossing.link is None)
    stalled = [str(each.message) for each in case.warnings if issubclass(each.category, ConvergenceWarning)]
    require(not stalled, "the fit did not converge", stalled)


@invariant()
def statistics_are_sound(case):
    fit = case.fit
    statistics = case.answers["statistics"].iloc[0]
    require(np.isfinite(statistics) | bool(re.search(REASONS, case.notes)), "a statistic is NaN", statistics.to_dict())
    count = case.used.repeats.sum() if "freq_weights" in case.crossing.weights else len(case.used)
    require_close(fit.nobs, count, "nobs counts the complete rows that have weight")
    require(fit.edf > 0, "edf is positive", fit.edf)
    edf = fit.aic / 2 + fit.llf if fit.random_effects else fit.edf  # whose covariances count, and not the effects
    require_close(fit.aic, -2 * fit.llf + 2 * edf, "aic is -2 llf + 2 edf")
    require_close(fit.bic, -2 * fit.llf + np.log(fit.nobs) * edf, "bic is -2 llf + edf log(nobs)")


@invariant()
def weights_are_sound(case):
    fit = case.fit
    require(fit.params.index.is_unique, "weights have distinct names", list(fit.params.index))
    require(np.isfinite(fit.params), "weights are finite", fit.params[~np.isfinite(fit.params)].to_dict())
    # A family's parameter at its bound has no error, nor has a monotone curve's weight at its own.
    known = case.answers["weights"].dropna()
    _require_sound(case, known, "weights", may_be_exact=True)
    is_certain = (known.se == 0) & (known.effect != 0)
    require(~is_certain | case.is_unreliable, "a weight has an error of zero", list(known.index[is_certain]))
    covariance = fit.cov_params().loc[known.index, known.index].to_numpy()
    products = np.outer(known.se, known.se)
    require_close(np.sqrt(np.diag(covariance)), known.se, "bse is the root of cov_params", unit=known.se)
    require_close(covariance, covariance.T, "cov_params is symmetric", unit=products)
    if case.is_plain and not case.crossing.flaws and not case.is_unreliable:
        coefficients = fit.bse[[name for name in fit.bse.index if ":" in name]]
        require((coefficients > 0).all() or re.search(REASONS, case.notes), "a coefficient has no error", coefficients)
    if len(known) and known.se.iloc[-1] > 0:
        test = fit.t_test((fit.params.index == known.index[-1]).astype(float))
        require_close(np.squeeze(test.pvalue), known.pvalue.iloc[-1], "t_test of a weight is its p-value", unit=1)


@invariant()
def tests_are_sound(case):
    for name in ("term tests", "shape tests", "linearity test"):
        for column in CHANCE_COLUMNS:
            if column in case.answers[name]:
                pvalues = case.answers[name][column].dropna()
                require(pvalues.between(0, 1), f"{name}: a p-value is no chance", pvalues.to_dict())
    effects = case.answers["effects"]
    variables = effects.index.get_level_values("variable").str.replace(r"\[.*", "", regex=True)
    for variable, pvalue in case.answers["term tests"].pvalue.items():
        own = effects.pvalue[variables == variable]
        if own.notna().all() and len(own) and not case.is_unreliable:
            require(np.isfinite(pvalue), "a variable has an effect but no term test", variable)
        # inference.md: with random terms the test is of the effect in a typical group, and not of the population's.
        if len(own) == 1 and not (case.is_unpenalised or case.is_unreliable or case.fit.random_effects):
            detail = f"{variable}: {pvalue:.3g} beside {own.iloc[0]:.3g}"
            require(not pvalue > 1.5 * own.iloc[0] + 1e-4, "matters is over 1.5 times the effect's p-value", detail)


@invariant(0.3)
def an_interaction_test_is_symmetric(case):
    variables = list(case.answers["shape tests"].interacts.dropna().index)
    only_if(len(variables) > 1 and not case.is_unreliable)
    first = float(case.fit.interaction_test(variables[0], variables[-1]).pvalue)
    second = float(case.fit.interaction_test(variables[-1], variables[0]).pvalue)
    require(not (first < 0 or first > 1), "interaction_test: a p-value is no chance", first)
    require_close(first, second, "interaction_test is symmetric", 1e-4, unit=1)


@invariant()
def predictions_agree(case):
    fit = case.fit
    rows = case.new_rows
    fitted = fit.fittedvalues
    require(np.isfinite(fitted.loc[case.used.index]), "fitted values are finite")
    require_close(fit.predict(case.used), fitted.loc[case.used.index], "fittedvalues are predict")
    for which in case.quantities:
        values = fit.predict(rows, which)
        prediction = fit.get_prediction(rows, which)
        require(values.index.equals(rows.index), "predict keeps the labels of rows")
        require(values.notna(), "predict is NaN", which)
        require_close(prediction.predicted_mean, values, "get_prediction is predict")
        require_close(fit.predict(rows.iloc[[-1]], which), values.iloc[[-1]], "a row is predicted alike alone")
        label = which if isinstance(which, str) else which[0]
        table = by_output(prediction.summary_frame())
        _require_sound(case, table, f"get_prediction({label})", may_be_exact=not isinstance(which, str))
    if case.crossing.missing == "drop" and not case.crossing.flaws:
        is_missing = pd.DataFrame(fit.predict(case.data)).isna().any(axis=1)
        lacks_input = case.data[case.crossing.variables].isna().any(axis=1)
        require(is_missing == lacks_input, "predict is NaN for the incomplete rows alone")


@invariant()
def kriged_predictions_agree(case):
    kriging = case.fit.kriging()
    rows = case.new_rows
    which = _pick(case, "kriging", [each for each in case.quantities if each != "response"])
    values = kriging.predict(rows, which)
    prediction = kriging.get_prediction(rows, which)
    require(values.notna(), "a kriged prediction is NaN", which)
    require_close(prediction.predicted_mean, values, "kriging's get_prediction is its predict")
    require_close(kriging.predict(rows.iloc[[-1]], which), values.iloc[[-1]], "a row is kriged alike alone")
    _require_sound(case, by_output(prediction.summary_frame()), "kriging", may_be_exact=not isinstance(which, str))


def _require_residuals(case, name):
    values = getattr(case.fit, name)
    require(values.index.equals(case.fit.fittedvalues.index), f"{name} has the rows of fittedvalues")
    require(np.isfinite(values.loc[case.used.index]) | case.is_unreliable, f"{name} is not finite")


@invariant()
def residuals_are_sound(case):
    fit = case.fit
    used = case.used.index
    _require_residuals(case, "resid")
    _require_residuals(case, "resid_pearson")
    if case.crossing.formula.startswith("y ~") and fit.resid.ndim == 1 and case.used.y.dtype.kind in "fi":
        total = (fit.resid + fit.fittedvalues).loc[used]
        require_close(total, case.used.y, "resid is the response less the fitted value")


@invariant(0.5)
def quantile_residuals_are_sound(case):
    # A value that the family cannot give has no place in its distribution, and nor has a share of unknown trials.
    only_if(is_at_home(case.crossing.family, case.crossing.response))
    _require_residuals(case, "resid_quantile")


@invariant(0.5)
def deviance_residuals_are_sound(case):
    _require_residuals(case, "resid_deviance")


@invariant(0.3)
def influence_is_sound(case):
    only_if(not case.is_unreliable)
    table = case.fit.get_influence().summary_frame().loc[case.used.index]
    require(np.isfinite(table.hat_diag), "a leverage is not finite")
    require(~(table.cooks_d < -ROUNDING), "Cook's distance is negative", table.cooks_d.min())


def _classes(case):
    """The classes whose chances the fit predicts in columns; none if it predicts something else."""
    predicted = case.fit.predict(case.new_rows)
    is_classes = predicted.ndim == 2 and set(predicted.columns) <= set(case.data.y.dropna())
    return list(predicted.columns) if is_classes else []


@invariant()
def chances_are_chances(case):
    fit = case.fit
    rows = case.new_rows
    variable = _pick(case, "curve", [name for name in case.crossing.variables if name != "school"] or ["school"])
    classes = _classes(case)
    chances = [which for which in case.quantities if str(which).startswith(("prob", "('survival'", "('incidence'"))]
    if classes or case.crossing.response == "yes/no":
        chances.append("mean")
    only_if(chances)
    which = _pick(case, "chance", chances)
    tables = {"get_prediction": fit.get_prediction(rows, which).summary_frame()}
    tables["partial_dependence"] = fit.partial_dependence(variable, which=which)
    for name, table in tables.items():
        values = by_output(table)[["mean", "mean_ci_lower", "mean_ci_upper"]]
        is_outside = (values < -ROUNDING) | (values > 1 + ROUNDING)
        require(~is_outside, f"{name}: a chance is outside [0, 1]", values[is_outside.any(axis=1)].head(1).to_dict())
        if classes:
            sums = table.xs("mean", axis=1, level=1).sum(axis=1, skipna=False).dropna()
            require_close(sums, 1, f"{name}: chances sum to one")
    if classes:
        effects = case.answers["effects"].effect.unstack("output").dropna()
        tolerance = 0.01 if case.is_unreliable else ROUNDING  # a nearly singular curvature magnifies rounding
        unit = effects.abs().max(axis=1) + 1e-9
        require_close(effects.sum(axis=1), 0, "effects on chances sum to zero", tolerance, unit)
        require(fit.predict(rows, "class") == fit.predict(rows).idxmax(axis=1), "the predicted class is the likeliest")
        require_close(fit.pred_table().to_numpy().sum(), fit.nobs, "pred_table counts every observation")


@invariant(0.6)
def the_distribution_agrees_with_itself(case):
    rows = case.new_rows.head(8)
    law = case.fit.get_distribution(rows)
    table = case.fit.get_prediction(rows).summary_frame()
    only_if(table.notna().all(axis=None) and not case.is_unreliable)
    predicted = case.fit.predict(rows)
    if classes := _classes(case):
        masses = np.column_stack([law.pmf(label) for label in classes])
        require_close(masses, predicted, "the distribution has the predicted chances")
        return
    if case.crossing.response == "yes/no":
        require_close(law.pmf("yes"), predicted, "the distribution has the predicted chances")
        return
    only_if(case.data.y.dtype.kind in "fi")
    if set(np.unique(law.rvs(20, random_state=0))) <= {0, 1} and "obs_ci_upper" not in by_output(table):
        require_close(law.pmf(1), predicted, "the distribution has the predicted chances")
        return
    previous = -np.inf
    for chance in (0.025, 0.5, 0.975):
        quantile = np.asarray(law.ppf(chance), float)
        require(~np.isnan(quantile), "a quantile is NaN")
        require(quantile >= previous, "quantiles rise")
        previous = quantile
        below = np.asarray(law.cdf(quantile))
        require(below >= chance - 1e-5, "cdf(ppf(q)) reaches q", f"{below.min()} for {chance}")
        just_below = np.asarray(law.cdf(np.where(quantile == 0, -1e-4, quantile - 1e-4 * np.abs(quantile))))
        require(just_below <= chance + 1e-5, "ppf is the least such value", f"{just_below.max()} for {chance}")
        require_close(below + np.asarray(law.sf(quantile)), 1, "cdf and sf sum to one")
    if any(not isinstance(which, str) for which in case.quantities):  # whose mean and limits stop at the last time
        time = case.quantities[-1][1]
        require(np.isfinite(law.sf(time)), "a chance of surviving is NaN")
        return
    if "obs_ci_upper" in by_output(table):
        require_close(np.ravel(previous), by_output(table).obs_ci_upper, "obs_ci_upper is the quantile")
    means = np.asarray(law.mean(), float)
    # Tails can be too heavy for a mean.
    require_close(np.where(np.isfinite(means), means, predicted), predicted, "the distribution has the predicted mean")


def _two_levels(case):
    """A variable whose effect is a change between two levels: its name, the levels, and the effect's label."""
    options = []
    if "treated" in case.crossing.variables and case.used.treated.nunique() == 2:
        options.append(("treated", 0, 1))
    levels = sorted(case.used.region.dropna().unique())
    if "region" in case.crossing.variables and len(levels) > 1:
        options.append(("region", levels[0], levels[-1]))
    # With gaps, an effect is over the rows that have the variable, and a contrast over all.
    options = [option for option in options if case.used[option[0]].notna().all()]
    only_if(options)
    return _pick(case, "two levels", options)


def _rows_of(effects, variable, level=""):
    labels = effects.index.get_level_values("variable")
    return effects[(labels == variable) | labels.str.contains(rf"{variable}.*\[T\.{level}(?:\.0)?\]")]


@invariant(0.7)
def an_effect_is_its_contrast_and_its_curve(case):
    fit = case.fit
    variable, first, second = _two_levels(case)
    only_if(not case.is_unreliable)
    settings = {"which": _pick(case, "which", case.quantities), "debias": _pick(case, "debias", [True, True, False])}
    effect = _rows_of(fit.get_margeff(variables=variable, **settings).summary_frame(), variable, second)
    contrast = fit.contrast({variable: second}, {variable: first}, **settings).summary_frame()
    _require_sound(case, contrast, "contrast", may_be_exact=True)
    unit = np.fmax(effect.se, ROUNDING * effect.effect.abs())
    for column in ("effect", "se"):
        require_close(contrast[column], effect[column], f"the contrast is the effect: {column}", 1e-3, unit)
    curve = by_output(fit.partial_dependence(variable, values=[second], reference=first, **settings))
    require_close(curve["mean"], effect.effect, "the curve's change is the effect", 1e-3, unit)
    require_close(curve.mean_se, effect.se, "the curve's change has the effect's error", 1e-3, unit)
    reverse = fit.contrast({variable: first}, {variable: second}, **settings).summary_frame()
    require_close(-reverse.effect, contrast.effect, "a reversed contrast changes its sign", 1e-3, unit)


def _has_trials(case):
    """Whether the response is successes and failures."""
    has_times = any(not isinstance(each, str) for each in case.quantities)
    return "y2" in case.data and case.fit.fittedvalues.ndim == 1 and not has_times


def _average_prediction(case, which, **values):
    """Averages count weights and trials, are per unit of exposure, and are those of a new group."""
    rows = case.used.assign(years=1.0, **values)
    if any(term.startswith("random(") for term in case.crossing.terms):
        rows["school"] = -1
    counts = rows.repeats if "freq_weights" in case.crossing.weights else np.ones(len(rows))
    counts = rows.precision if "sampling_weights" in case.crossing.weights else counts
    if _has_trials(case):
        counts = counts * (rows.y + rows.y2)
    return np.atleast_1d(np.average(case.fit.predict(rows, which), axis=0, weights=counts))


@invariant(0.6)
def uncorrected_effects_are_averages_of_predict(case):
    variable, first, second = _two_levels(case)
    which = _pick(case, "which", case.quantities)
    expected = np.array([_average_prediction(case, which, **{variable: level}) for level in (first, second)])
    curve = by_output(case.fit.partial_dependence(variable, values=[first, second], which=which, debias=False))
    only_if(curve["mean"].notna().all())
    require_close(curve["mean"], expected.ravel(), "the uncorrected curve is the average prediction")


@invariant(0.5)
def an_uncorrected_slope_is_that_of_predict(case):
    x = case.used.x
    only_if("x" in case.crossing.variables and x.notna().all())
    has_heaps = not x.is_unique or "freq_weights" in case.crossing.weights or _has_trials(case)
    only_if(not has_heaps or case.is_plain)  # at heaps, a bending fit has secants
    which = _pick(case, "which", case.quantities)
    step = 1e-6 * (x.quantile(0.75) - x.quantile(0.25))
    effect = case.fit.get_margeff(variables="x", which=which, debias=False).summary_frame()
    only_if(effect.notna().all(axis=None) and not case.is_unreliable)
    rise = _average_prediction(case, which, x=x + step) - _average_prediction(case, which, x=x - step)
    unit = effect.se + effect.effect.abs()
    require_close(effect.effect, rise / (2 * step), "the uncorrected effect is the average slope", 1e-3, unit)


@invariant()
def effects_are_sound(case):
    fit = case.fit
    _require_sound(case, case.answers["effects"], "get_margeff")
    variables = [name for name in case.crossing.variables if name != "school"]
    only_if(variables)
    variable = _pick(case, "variable", variables)
    alone = fit.get_margeff(variables=variable).summary_frame().drop(columns="statistic")
    if not case.is_unreliable:
        expected = {"effects": case.answers["effects"].loc[alone.index]}
        require_same_answers({"effects": alone}, expected, "an effect asked for alone")
    questions = [{"by": "treated"}, {"at": "mean"}, {"at": "median"}, {"which": _pick(case, "which", case.quantities)}]
    if variable != "x" and "x" in variables:
        questions.append({"at": {"x": list(case.used.x.quantile([0.1, 0.9]))}})
    if variable == "income" and (fit.fittedvalues > 0).all(axis=None) and not case.crossing.flaws:
        questions = [{"method": method} for method in ("eyex", "dyex", "eydx")]
    question = _pick(case, "question", questions)
    effects = fit.get_margeff(variables=variable, **question)
    _require_sound(case, effects.summary_frame(), f"get_margeff({next(iter(question))}=)", may_be_exact=True)
    if question == {"by": "treated"} and case.used.treated.nunique() == 2:
        groups = effects.margeff.to_numpy().reshape(-1, 2)
        claim = "pairwise is the groups' difference"
        require_close(effects.pairwise().margeff, groups[:, 1] - groups[:, 0], claim, unit=np.abs(groups).max())


@invariant(0.4)
def curves_are_sound(case):
    variables = [name for name in case.crossing.variables if name != "school"]
    only_if(variables)
    by = _pick(case, "by", [None, None, "treated"])
    which = _pick(case, "which", case.quantities)
    curve = case.fit.partial_dependence(_pick(case, "variable", variables), by, which=which)
    _require_sound(case, by_output(curve), "partial_dependence", may_be_exact=not isinstance(which, str))


@invariant()
def marks_hold(case):
    """On the link's scale, `linear` is straight, a monotone curve never turns, and a periodic one repeats."""
    terms = [
        term for term in case.crossing.terms if re.match(r"linear\((x|z|income)\)|curve\(.*(monotone|period)=", term)
    ]
    only_if(terms)
    for term in terms:
        variable = re.search(r"\((\w+)", term)[1]
        column = case.used[variable]
        grid = np.linspace(0, 48, 25) if "period" in term else np.linspace(column.min(), column.max(), 25)
        rows = case.new_rows.iloc[[0] * len(grid)].assign(**{variable: grid})
        path = np.asarray(case.fit.predict(rows, "linear")).reshape(len(grid), -1)
        steps = np.diff(path, axis=0)
        size = np.abs(path).max()
        if "period" in term:
            require_close(path[12:], path[:13], "a periodic curve repeats")
        elif "monotone" in term:
            direction = 1 if "increasing" in term else -1
            require(direction * steps >= -ROUNDING * size, "a monotone curve never turns", (direction * steps).min())
        else:
            require_close(np.diff(steps, axis=0), 0, "a linear term is straight", unit=size)


def _evaluate(equation, row, columns):
    """Run an equation on one row, with only the names that the manual lists."""
    fills = {name: float(value) for name, value in re.findall(r"# a missing (\w+) counts as (\S+)", equation)}
    names = {name: fills.get(name, value) if pd.isna(value) else value for name, value in row.items()}
    del names["y"]
    names |= {"X": columns, "Y": {}, "P": {}, "eta": {}, "offset": row["shift"], "exposure": row["years"]}
    names |= {"logistic": special.expit, "normal_cdf": special.ndtr, "exp": np.exp, "log": np.log, "cos": math.cos}
    with np.errstate(all="ignore"):
        exec(equation, names)
    return list(names["P"].values()) or list(names["Y"].values()) or names


@invariant()
def the_equation_is_predict(case):
    fit = case.fit
    equation = fit.equation(17)
    design = pd.DataFrame(fit.model.exog, fit.fittedvalues.index, fit.model.exog_names)
    rows = case.new_rows.head(4)
    predicted = pd.DataFrame(fit.predict(rows))
    found = []
    for label, row in rows.iterrows():
        values = _evaluate(equation, row, design.loc[label])
        found.append(values if isinstance(values, list) else [values["y"], values.get("y2")][: predicted.shape[1]])
    require_close(found, predicted, "equation() is predict")


@invariant(0.5)
def the_model_has_the_fits_likelihood(case):
    fit = case.fit
    model = fit.model
    require_close(model.predict(fit.params), fit.fittedvalues, "model.predict(params) is fittedvalues")
    only_if(not case.is_unreliable)
    # The model profiles out a variance that the fit was told, and takes random effects as they were fitted.
    if case.crossing.scale is None and not fit.random_effects:
        require_close(model.loglike(fit.params), fit.llf, "model.loglike(params) is llf", unit=abs(fit.llf) + fit.nobs)
    require_close(model.loglikeobs(fit.params).sum(), model.loglike(fit.params), "loglikeobs sums to loglike")
    only_if(not any(name.startswith("dispersion:") for name in fit.params.index) and not case.crossing.flaws)
    # Away from the optimum, where the score is not zero, and along weights whose errors give a natural step.
    is_weight = fit.params.index.str.contains(":")
    sizes = np.fmin(fit.bse, 0.1 * fit.params.abs()).fillna(0) * is_weight
    direction = 0.1 * sizes * stream(case.crossing.seed, "direction").normal(size=len(sizes))
    moved = fit.params + direction
    rise = (model.loglike(moved + 1e-2 * direction) - model.loglike(moved - 1e-2 * direction)) / 2e-2
    score = model.score(moved)
    unit = np.abs(score * direction).sum() + 1e-4
    require_close(score @ direction, rise, "score is the slope of loglike", 1e-3, unit)


@invariant()
def the_summary_prints_the_fit(case):
    summary = case.fit.summary()
    text = str(summary)
    require("<table" in summary.as_html(), "the summary has HTML")
    latex = summary.as_latex()
    require(latex.count(r"\begin{tabular}") == latex.count(r"\end{tabular}") > 0, "the summary has LaTeX")
    require(len(case.fit.summary2().tables) > 1, "summary2 has tables")
    if re.search(r"\b(nan|inf)\b", text.partition("Notes:")[0]):
        line = next(line for line in text.splitlines() if re.search(r"\b(nan|inf)\b", line))
        require(re.search(REASONS, case.notes), "the summary prints nan without a reason", " ".join(line.split()))
    cells = pd.Series([cell for line in csv.reader(io.StringIO(summary.as_csv())) for cell in line])
    printed = pd.to_numeric(cells, errors="coerce").dropna().to_numpy()
    if "Average effects" in text:
        effects = case.answers["effects"]
        # The hour enters only by periodic curves, which have no average slope.
        effects = effects[effects.index.get_level_values("variable") != "hour"]
        for column in ("effect", "se"):
            for value in effects[column].dropna():
                is_printed = np.isclose(printed, value, rtol=ROUNDING, atol=0).any()
                require(is_printed, f"the summary prints get_margeff's {column}", value)
