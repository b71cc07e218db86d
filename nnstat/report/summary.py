"""The summary of a fit, and its one-line description. Neither needs the training data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nnstat.core.analysis import Analysis
from nnstat.core.findings import findings
from nnstat.core.mixed import fitted_groupings
from nnstat.core.parameters import matrices, penalty
from nnstat.inference.covariance.delta import check_alpha, critical_value, two_sided
from nnstat.inference.statistics import information_criteria
from nnstat.report import markup
from nnstat.report.effect_tables import effects_section, effects_title, reported_effects, tests_section, with_ratios
from nnstat.report.notes import alone_has_dispersion_model, notes
from nnstat.report.sections import Section, page_sized
from nnstat.report.structure import Structure
from nnstat.report.tables import FrameSummary, NeuralNetSummary, Table, estimate_headings

_TITLE = "Neural Network Regression Results"
_MOST_ANCILLARY = 10  # more are a baseline hazard, which few want to read


def summarise(
    analysis: Analysis, alpha: float = 0.05, weights: bool | None = None, title: str | None = None, fold: bool = True
) -> NeuralNetSummary:
    """The model, its fit beside the linear model's, and each variable's effect and tests.

    The arguments are those of `NeuralNetResults.summary`.
    """
    check_alpha(alpha)
    if weights not in (None, True, False):
        raise ValueError(f"weights must be True, False or None, not {weights!r}.")
    structure = Structure.of(analysis)
    has_weights = _lists_weights(analysis, structure) if weights is None else weights
    is_whole = bool(weights) or not fold
    sections = _sections(analysis, structure, alpha, has_weights, is_whole)
    tables = [Table.of_frame(each.frame, each.title) if is_whole else page_sized(each) for each in sections]
    top = Table.of_pairs(_facts(analysis, structure), _TITLE if title is None else title)
    return NeuralNetSummary([top, *tables], notes(analysis, structure, has_weights))


def summarise_in_frames(analysis: Analysis, alpha: float = 0.05, title: str | None = None) -> FrameSummary:
    """The same with frames for tables, of which the second holds the estimates, as in statsmodels' ``summary2``."""
    structure = Structure.of(analysis)
    has_coefficients = structure.is_linear and _lists_weights(analysis, structure)
    if has_coefficients:
        estimates = _weight_estimates(analysis, analysis.params.index, alpha)
        estimates = estimates.drop(list(analysis.family.ancillary_names))
    else:
        effects = reported_effects(analysis)
        estimates = _estimates(effects["effect"], effects["se"], effects.get("df", analysis.df), alpha)
    facts = pd.Series(_facts(analysis, structure), dtype=object).to_frame("value")
    tests = tests_section(analysis)
    titles = [_TITLE if title is None else title, "" if has_coefficients else effects_title(analysis), tests.title]
    frames = [facts, estimates.rename(columns={"coef": "Coef.", "std err": "Std.Err."}), tests.frame]
    return FrameSummary(frames, titles, notes(analysis, structure, False))


def describe(analysis: Analysis) -> str:
    """One line that says what was fitted, without computing anything."""
    inputs = list(analysis.design.variables)
    inputs = inputs if len(inputs) <= 5 else [*inputs[:3], f"... ({len(inputs)} variables)"]
    structure = Structure.of(analysis)
    shape = "linear" if structure.is_linear else "with products" if structure.products else "additive"
    facts = [
        f"{_response_names(analysis)} ~ {' + '.join(inputs) or 1}",
        analysis.family.label,
        f"hidden={analysis.hidden}" if analysis.hidden else shape,
        f"{len(analysis.fit.predictors.names):,} weights",
        f"nobs={markup.count(analysis.nobs)}",
    ]
    if not analysis.fit.converged:
        facts.append("not converged")
    return f"<NeuralNetResults: {markup.one_line(', '.join(facts))}>"


def _lists_weights(analysis: Analysis, structure: Structure) -> bool:
    """Whether the user gave the function's form. Where the data chose it, the effects are the one answer."""
    is_chosen = analysis.specification.options.hidden is None and analysis.rules.debias
    return structure.is_given or structure.is_linear and not is_chosen


def _sections(
    analysis: Analysis, structure: Structure, alpha: float, has_weights: bool, is_whole: bool
) -> list[Section]:
    sections = []
    has_coefficients = has_weights and structure.is_linear
    dispersion_model = analysis.fit.dispersion_model
    names = _weight_names(analysis)
    if has_coefficients:  # a linear model's main result, and the second table as in OLS's summary
        sections.append(_coefficients(analysis, alpha))
    if len(findings(analysis)["variables"]):
        effects = effects_section(analysis, alpha)
        if len(effects.frame) and not (has_coefficients and _repeats_weights(analysis)):
            sections.append(effects)
        sections.append(tests_section(analysis))
    if not structure.is_linear:
        sections.append(_comparison(analysis))
    if len(analysis.family.responses) > 1:
        columns = {"R-squared": analysis.statistics.rsquareds, "Scale": analysis.statistics.scales}
        sections.append(Section("Responses", pd.DataFrame(columns, analysis.family.responses), "scale"))
    sections += _linearity(analysis) + _random_terms(analysis, alpha)
    weights = pd.DataFrame({"weight": analysis.params, "std err": analysis.bse})  # an interval would be read as a test
    if has_weights and not has_coefficients:
        sections.append(Section("Weights", weights.loc[names], "params and bse"))
    # Most must be positive, so none is tested against zero. Thresholds hold the bias, and so go with the weights.
    ancillary = weights.loc[list(analysis.family.ancillary_names)].rename(columns={"weight": "estimate"})
    is_short = len(ancillary) <= _MOST_ANCILLARY or is_whole
    if len(ancillary) and is_short and (has_weights or not analysis.family.absorbs_bias):
        sections.append(Section("Parameters of the family", ancillary))
    if dispersion_model and dispersion_model.network.predictor.is_linear and analysis.specification.dispersion_design:
        frame = _weight_estimates(analysis, dispersion_model.names, alpha)
        sections.append(Section("Coefficients of the log dispersion", frame, "params and bse"))
    elif dispersion_model and has_weights and is_whole:
        sections.append(Section("Weights of the log dispersion", weights.loc[dispersion_model.names]))
    return sections


def _weight_names(analysis: Analysis) -> pd.Index:
    """The names in `params` that are neither the family's own nor a modelled dispersion's."""
    dispersion_model = analysis.fit.dispersion_model
    others = [*analysis.family.ancillary_names, *(dispersion_model.names if dispersion_model else ())]
    return analysis.params.index.drop(others)


def _coefficients(analysis: Analysis, alpha: float) -> Section:
    names = _weight_names(analysis)
    frame = _weight_estimates(analysis, names, alpha)
    title = "Coefficients under a ridge penalty" if analysis.network.penalty.any() else ""
    if analysis.family.is_censored:  # as statsmodels' PHReg has it: the limits are the ratio's
        frame = with_ratios(frame)
        title = title or analysis.family.ratio_name
    return Section(title, frame, "params and bse", _weight_owners(analysis, names))


def _weight_owners(analysis: Analysis, names: pd.Index) -> pd.Series:
    """For each coefficient, the label of its factor."""
    design = analysis.design
    family = analysis.family
    owners: dict[str, str] = {}
    for term in design.terms:
        if any(design.variables[name].categorical for name in term.variables) or term.categorical:
            for output in family.output_names:
                label = f"{output}:{term.name} ({len(term.columns):,} coefs)"
                owners |= {f"{output}:{design.columns[column]}": label for column in term.columns}
    return pd.Series([owners.get(name) for name in names], dtype=object)


def _response_names(analysis: Analysis) -> str:
    names = analysis.family.responses
    return " + ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"


def _facts(analysis: Analysis, structure: Structure) -> dict[str, Any]:
    specification = analysis.specification
    family = analysis.family
    dependence = analysis.settings.dependence
    size = ", ".join(map(str, analysis.hidden)) or "none"
    facts: dict[str, Any] = {
        "Dep. Variable": _response_names(analysis),
        "Family": family.label,
        "Link": family.link_name,
        "Hidden units": f"{size} (chosen)" if specification.options.hidden is None else size,
    }
    if structure.networks > 1:
        facts["Networks averaged"] = str(structure.networks)
    if structure.curved:
        facts["Curves"] = str(len(structure.curved))
    if structure.products:
        facts["Products"] = str(len(structure.products))
    if analysis.fit.dispersion_model:
        facts["Dispersion"] = "modelled"
    decay = penalty(analysis)
    facts["Penalty"] = "estimated" if isinstance(decay, pd.Series) else f"{decay:g}" if decay else "none"
    is_grouped = analysis.rules.debias and analysis.grouping_columns
    facts["Covariance Type"] = "cluster (groups)" if is_grouped else dependence.label
    facts |= {"Converged": "yes" if analysis.fit.converged else "NO", "No. Observations": analysis.nobs}
    if (events := findings(analysis).get("events")) is not None:  # files of earlier formats have none
        facts |= {f"No. {name}": markup.count(count) for name, count in events["count"].items()}
    if specification.n_dropped:
        facts["Rows dropped"] = specification.n_dropped
    facts |= dependence.facts
    if structure.is_given:
        facts["Weights"] = len(analysis.params)
    facts |= {"Df Model": analysis.df_model, "Df Residuals": analysis.df_resid}
    if (family.has_scale or analysis.has_own_scale) and len(family.responses) == 1:
        facts["Scale"] = analysis.statistics.scales[0]
    facts |= {name.capitalize(): value for name, value in family.facts.items() if name not in family.ancillary_names}
    if family.has_deviance and not family.is_normal:
        facts["Deviance"] = analysis.statistics.deviance
    if structure.is_linear:
        facts |= {label: analysis.measures[name] for name, label in _measures(analysis).items() if name != "edf"}
    return facts


def _measures(analysis: Analysis) -> dict[str, str]:
    """The statistics of fit that suit the family, and their labels."""
    family = analysis.family
    measures = {"edf": "edf"}
    if family.is_normal:
        measures["rsquared"] = "R-squared"
        if len(family.responses) == 1:
            measures["rmse"] = "RMSE"
    else:
        measures["prsquared"] = "Pseudo R-squ."
    return measures | {"llf": "Log-Likelihood", "aic": "AIC", "bic": "BIC"}


def _comparison(analysis: Analysis) -> Section:
    linear = findings(analysis)["linear"].iloc[0]
    measures = _measures(analysis)
    rows = [[fit[name] for name in measures] for fit in (analysis.measures, linear)]
    names = ["network" if analysis.hidden else "additive", "linear (ridge)" if linear["penalised"] else "linear"]
    frame = pd.DataFrame(rows, names, list(measures))
    if alone_has_dispersion_model(analysis):
        frame = frame.set_axis([f"{names[0]} + dispersion", names[1]])
        if analysis.family.is_normal and not analysis.network.predictor.random:
            frame.loc[names[0]] = _at_constant_dispersion(analysis, linear)
            frame = frame.iloc[[0, 2, 1]]
    return Section("Fit beside the linear model", frame.rename(columns=measures))


def _at_constant_dispersion(analysis: Analysis, linear: pd.Series) -> pd.Series:
    """The measures of the fitted mean with normal noise of one variance: log L = constant - n/2 log(RSS)."""
    measures = analysis.measures
    edf = analysis.posterior.edf
    llf = linear["llf"] + analysis.nobs / 2 * np.log((1 - linear["rsquared"]) / (1 - measures["rsquared"]))
    criteria = information_criteria(llf, edf, analysis.nobs)
    return pd.Series(measures | criteria | {"edf": edf, "llf": llf})


def _linearity(analysis: Analysis) -> list[Section]:
    test = findings(analysis)["linearity"][["statistic", "df_constraint", "pvalue"]].dropna()
    if not len(test):
        return []
    frame = test.set_axis(["F", "df", "p-value"], axis=1).set_axis(["all inputs"])
    return [Section("Linearity test: does the linear model miss anything?", frame)]


def _random_terms(analysis: Analysis, alpha: float) -> list[Section]:
    rows = {}
    for name, each in fitted_groupings(analysis).items():
        for parameter, values in each.table(alpha).iterrows():
            rows[f"{name}: {parameter}"] = [len(each.grouping.term.levels or ()), *values]
    frame = pd.DataFrame(rows, ["levels", "estimate", *estimate_headings(alpha, np.inf)[-2:]]).T
    return [Section("Random effects, on the scale of the linear predictor", frame, "random_conf_int()")] if rows else []


def _repeats_weights(analysis: Analysis) -> bool:
    """Whether the effects are just the coefficients, as in OLS without transforms."""
    effects = findings(analysis)["variables"]["effect"]
    slopes = np.sort(matrices(analysis.network)[-1].drop(index="Intercept", errors="ignore"), axis=None)
    return len(slopes) == len(effects) and np.allclose(np.sort(effects), slopes, rtol=1e-6, atol=0)


def _weight_estimates(analysis: Analysis, names: Sequence[str] | pd.Index, alpha: float) -> pd.DataFrame:
    df = pd.Series(analysis.df_of(), analysis.params.index)
    return _estimates(analysis.params[names], analysis.bse[names], df[names], alpha)


def _estimates(values: pd.Series, errors: pd.Series, df: Any, alpha: float) -> pd.DataFrame:
    df = np.asarray(df)
    margin = errors * critical_value(alpha, df)
    ratios = values / errors
    columns = [values, errors, ratios, two_sided(ratios.to_numpy(), df), values - margin, values + margin]
    return pd.DataFrame(np.column_stack(columns), values.index, ["coef", *estimate_headings(alpha, np.min(df))])
