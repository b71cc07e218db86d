"""Invariants between fits: the same problem, presented in another way, has the same answers."""

import copy
import io
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

import nnstat

from .case import Case, answers, answers_without_data, by_output, computed
from .checks import (
    ROUNDING,
    SAME_FIT,
    invariant,
    only_if,
    require,
    require_close,
    require_same_answers,
    require_same_fit,
    require_similar_fit,
)
from .data import RESPONSES, stream
from .draw import COVARIANCES, SURVEYS, WEIGHTS
from .registry import accepts


def _require_same_case(other, case, claim, without=()):
    require_same_fit(answers(other.fit, case.new_rows), case.answers, claim, case, without)


def _learnt_without_weights(case):
    """data.md: a transform learns from the rows as they stand, so `center` moves the intercept."""
    return ["weights"] if "center(z)" in case.crossing.terms else []


@invariant(0.15)
def order_of_rows_changes_nothing(case):
    # HAC errors are about the order, which they can read in either direction.
    if case.crossing.covariance == "HAC":
        other = case.varied(case.data.iloc[::-1])
    else:
        other = case.varied(case.data.sample(frac=1, random_state=case.crossing.seed))
    _require_same_case(other, case, "rows reordered")


@invariant(0.08)
def order_of_terms_and_names_of_levels_change_nothing(case):
    crossing = case.crossing
    only_if(len(crossing.terms) > 1)
    # Clusters get other names, and the levels of a factor another reference.
    terms = tuple("C(region, Treatment(-1))" if term == "region" else term for term in reversed(crossing.terms))
    other = case.varied(case.data.assign(firm=-case.data.firm), terms=terms)
    relabelled = ("weights", "effects") if "region" in crossing.terms else ("weights",)
    _require_same_case(other, case, "terms reordered", relabelled)


@invariant(0.12)
def units_of_inputs_change_nothing(case):
    factors = {"x": 1e3, "z": 1 / 37, "income": 0.013}
    only_if(set(factors) & set(case.crossing.variables))
    data = case.data.assign(**{name: factor * case.data[name] for name, factor in factors.items()})
    # A product or a square of a shifted input is another column, and so another penalised model.
    if not any(":x" in term or "||" in term or "x, by=" in term for term in case.crossing.terms):
        data["x"] += 3 * data.x.std()
    found = answers(case.varied(data).fit, data.loc[case.new_rows.index])
    effects = found["effects"]
    per_old_unit = [factors.get(name, 1) for name in effects.index.get_level_values("variable")]
    slopes = ["effect", "se", "ci_lower", "ci_upper"]
    effects[slopes] = effects[slopes].mul(per_old_unit, axis=0)
    require_same_fit(found, case.answers, "inputs in other units", case, without=["weights"])


@invariant(0.1)
def times_are_their_days(case):
    name = "hour" if "hour" in case.crossing.variables else "visits"
    only_if(name in case.crossing.variables and case.data[name].nunique() > 2)
    # Sixty-fourths of a day are whole seconds, so both fits read the very same numbers.
    days = case.data.assign(**{name: (64 * case.data[name]).round() / 64})
    durations = pd.to_timedelta(days[name], unit="D")
    origins = [pd.Timedelta(0), pd.Timestamp(0), pd.Timestamp(0, tz="UTC").tz_convert("Asia/Tokyo")]
    origin = origins[case.crossing.seed % len(origins)]
    timed, counted = (case.varied(data) for data in (days.assign(**{name: origin + durations}), days))
    require_same_fit(timed.answers, counted.answers, "times in place of days", case)
    labels = timed.fit.partial_dependence(name, debias=False).index
    require(isinstance(labels[0], type(origin)), "a curve along a time is labelled by times", labels[0])


@invariant(0.3)
def units_of_the_response_change_nothing(case):
    crossing = case.crossing
    only_if(RESPONSES[crossing.response].has_units and crossing.link is None)
    only_if(not crossing.offsets and crossing.scale != 1.5)  # which are given in the response's units
    draws = np.asarray(case.fit.get_distribution(case.new_rows).rvs(random_state=0), float)
    only_if((draws % 1).any() and not 0 <= draws.min() <= draws.max() <= 1)  # counts and shares have no units
    factor = 250
    scaled = ["y", "entry"] + ["y2"] * (draws.ndim > 1)
    data = case.data.assign(**{name: factor * case.data[name] for name in scaled})
    found = answers(case.varied(data).fit, data.loc[case.new_rows.index])
    found["predictions"] /= factor
    found["effects"][["effect", "se", "ci_lower", "ci_upper"]] /= factor
    if case.is_plain or crossing.family in ("gaussian", "gamma"):  # limits.md promises no more
        require_same_fit(found, case.answers, "response in other units", case, without=["weights", "statistics"])
    else:
        require_similar_fit(found, case.answers, "response in other units")


@invariant(0.4)
def frequency_weights_are_repeated_rows(case):
    weights = case.crossing.weights
    only_if("freq_weights" in weights)
    repeated = case.data.loc[case.data.index.repeat(case.data.repeats)].reset_index(drop=True)
    other = case.varied(repeated, weights=tuple(name for name in weights if name != "freq_weights"))
    _require_same_case(other, case, "rows repeated", _learnt_without_weights(case))


@invariant(0.15)
def rows_of_no_weight_are_absent(case):
    only_if(case.crossing.weights and case.crossing.covariance != "HAC")  # there a row also keeps its place in time
    only_if(case.crossing.covariance not in SURVEYS)  # and there it is still among the sampled units
    extra = case.data.sample(7, random_state=0).set_axis(range(7))
    extra = extra.assign(x=3 * extra.x, **{WEIGHTS[case.crossing.weights[0]]: 0})
    other = case.varied(pd.concat([extra, case.data]))
    _require_same_case(other, case, "rows of weight 0 added", _learnt_without_weights(case))


@invariant(0.15)
def incomplete_rows_are_absent(case):
    only_if(case.crossing.missing == "drop" and case.crossing.covariance not in SURVEYS)  # surveys.md: a domain
    _require_same_case(case.varied(case.data[case.is_complete & case.data.y.notna()]), case, "gaps dropped by hand")


@invariant(0.5)
def sampling_weights_have_no_units(case):
    only_if("sampling_weights" in case.crossing.weights)
    other = Case(case.crossing, case.data, sampling_weights=1000 * case.data.precision)
    _require_same_case(other, case, "sampling weights in other units")


@invariant(0.3)
def exposure_is_a_log_offset(case):
    offsets = case.crossing.offsets
    only_if("exposure" in offsets)
    data = case.data.assign(shift=np.log(case.data.years) + case.data["shift"] * ("offset" in offsets))
    found = answers(case.varied(data, offsets=("offset",)).fit, data.loc[case.new_rows.index])
    # Effects are per unit of exposure, but keep an offset.
    require_same_fit(found, case.answers, "exposure as an offset", case, without=["effects", "term tests"])


def _in_polars(data):
    return pl.from_pandas(data).with_columns(
        pl.col(name).cast(pl.String).cast(pl.Enum(list(column.cat.categories)))
        for name, column in data.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
    )


IN_MEMORY = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "dict": lambda data: {name: column.array for name, column in data.items()},
    "polars": _in_polars,
}


@invariant(0.3)
def containers_agree(case):
    only_if(case.crossing.container in IN_MEMORY)
    convert = IN_MEMORY[case.crossing.container]
    other = Case(case.crossing, case.data, convert(case.data))
    _require_same_case(other, case, "another container")
    rows = case.new_rows
    require_close(case.fit.predict(convert(rows)), case.fit.predict(rows), "predict reads another container alike")


@invariant(0.6)
def dask_agrees_with_memory(case):
    only_if(case.crossing.container == "dask")
    rows = case.new_rows
    with dask.config.set(scheduler="synchronous"):
        partitions = dd.from_pandas(case.data, npartitions=2 + case.crossing.seed % 2, sort=False)
        fit = Case(case.crossing, case.data, partitions).fit
        if case.is_plain:
            require_same_fit(answers(fit, rows), case.answers, "on Dask", case)
        else:  # limits.md: a network depends on the partitions
            found = answers_without_data(fit, rows)
            require_close(fit.nobs, case.fit.nobs, "on Dask: nobs")
            require_similar_fit(found, case.answers, "on Dask")
            linear = answers_without_data(case.fit.linear, rows)
            diverging = () if case.fit.linear.converged else ("weights",)
            require_same_fit(
                answers_without_data(fit.linear, rows), linear, "the linear model on Dask", case, diverging
            )
            effects = fit.get_margeff().margeff
            require(effects.isna() == case.answers["effects"].effect.isna(), "on Dask: other effects are NaN", effects)
        require_close(computed(fit.fittedvalues).loc[rows.index], fit.predict(rows), "lazy fitted values are predict")
        lazy = fit.get_prediction(dd.from_pandas(rows, npartitions=2, sort=False)).summary_frame()
        eager = by_output(fit.get_prediction(rows).summary_frame())
        require_same_answers({"table": by_output(computed(lazy))}, {"table": eager}, "lazy predictions", ROUNDING)


def _reloaded(fit, remove_data):
    file = io.BytesIO()
    fit.save(file, remove_data=remove_data)
    return nnstat.load(io.BytesIO(file.getvalue()))


@invariant(0.12)
def a_reloaded_fit_is_the_original(case):
    copiers = [lambda fit: _reloaded(fit, False), lambda fit: pickle.loads(pickle.dumps(fit)), copy.deepcopy]
    loaded = copiers[stream(case.crossing.seed, "copier").integers(len(copiers))](case.fit)
    require_same_answers(answers(loaded, case.new_rows), case.answers, "reloaded", ROUNDING)
    require_close(loaded.resid, case.fit.resid, "reloaded: residuals")
    require(str(loaded.summary()) == str(case.fit.summary()), "reloaded: summary")


@invariant(0.25)
def a_fit_without_its_data_is_the_original(case):
    loaded = _reloaded(case.fit, remove_data=True)
    rows = case.new_rows
    expected = answers_without_data(case.fit, rows)
    require_same_answers(answers_without_data(loaded, rows), expected, "without data", ROUNDING)
    require(str(loaded.summary()) == str(case.fit.summary()), "without data: summary")
    require(loaded.equation() == case.fit.equation(), "without data: equation")
    for which in case.quantities:
        require_close(loaded.predict(rows, which), case.fit.predict(rows, which), "without data: predict")


@invariant(0.04)
def earlier_calls_change_nothing(case):
    """The case's own fit has answered other questions by now. A fresh one is asked in another order."""
    fresh = case.varied().fit
    fresh.linearity_test()
    fresh.get_margeff(which="linear", debias=False)
    fresh.shape_tests()
    require_same_answers(answers(fresh, case.new_rows), answers(case.fit, case.new_rows), "a fresh fit", ROUNDING)
    require(str(fresh.summary()) == str(case.fit.summary()), "a fresh fit: summary")


@invariant(0.04)
def use_t_is_followed_whenever_it_is_set(case):
    fit = copy.deepcopy(case.fit)
    fit.summary()
    fit.use_t = not case.fit.use_t
    model = nnstat.NeuralNetRegression.from_formula(case.crossing.formula, case.data, **case.options)
    expected = model.fit(use_t=fit.use_t, **case.crossing.fit_options)
    require_same_answers(answers(fit, case.new_rows), answers(expected, case.new_rows), "use_t set late", ROUNDING)
    require(str(fit.summary()) == str(expected.summary()), "use_t set late: summary")


@invariant(0.08)
def a_robust_covariance_leaves_the_fit_alone(case):
    only_if(case.crossing.covariance == "nonrobust" or case.is_plain)  # clusters may change what is chosen
    only_if("sampling_weights" not in case.crossing.weights)
    names = ["HC0", "HC3"] + ["cluster"] * case.is_plain
    name = str(stream(case.crossing.seed, "other covariance").choice(names))
    keywords = {key: case.data[column] for key, column in COVARIANCES[name].get("cov_kwds", {}).items()}
    robust = case.fit.get_robustcov_results(COVARIANCES[name]["cov_type"], **keywords)
    require_close(robust.fittedvalues, case.fit.fittedvalues, "get_robustcov_results keeps the fit", SAME_FIT)
    direct = case.varied(covariance=name)
    robust.use_t = direct.fit.use_t
    require_same_fit(answers(robust, case.new_rows), direct.answers, "get_robustcov_results is fit(cov_type=)", case)


@invariant(0.12)
def the_linear_model_is_the_fit_without_hidden_units(case):
    crossing = case.crossing
    only_if(crossing.hidden != 0 and set(crossing.marks) <= {"linear"} and not crossing.variance.startswith("~"))
    # inference.md: without a variance to divide, var_weights keep their size under hidden=0 alone.
    only_if("var_weights" not in crossing.weights or accepts(crossing.family, crossing.response, variance="~ z"))
    plain = case.varied(hidden=0, penalty="auto", skip=False, average=True)
    only_if(not plain.is_unreliable and not np.any(case.fit.linear.penalty))  # few or separated rows get a ridge
    found = answers(case.fit.linear, case.new_rows)
    require_same_answers(found, plain.answers, "results.linear is hidden=0")
    expected = {"linearity test": plain.answers["linearity test"]}
    require_same_answers(case.answers, expected, "the linearity test does not depend on the network")
