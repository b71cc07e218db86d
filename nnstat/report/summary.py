"""The summary of a fit, and its one-line description. Neither needs the training data."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nnstat.core.analysis import Analysis
from nnstat.core.mixed import fitted_groupings
from nnstat.core.parameters import matrices, penalty
from nnstat.inference.covariance.delta import critical_value, two_sided
from nnstat.report import markup
from nnstat.report.notes import notes
from nnstat.report.structure import Structure
from nnstat.report.tables import PAGE_WIDTH, TESTS, FrameSummary, NeuralNetSummary, Table, estimate_headings

MOST_ROWS = 60
_PAGE_ROWS = 20  # a longer table has its long factors folded
_MOST_ANCILLARY = 10  # more are a baseline hazard, which few want to read
_SHORT_FACTOR = 5  # rows, which are never folded
_TITLE = "Neural Network Regression Results"
_TESTS_TITLE = "P-values of each variable"


class Section(NamedTuple):
    """A table before it is drawn. `source` is where to find it whole, and `owners` the factor behind each row."""

    title: str
    frame: pd.DataFrame
    source: str = ""
    owners: Any = None


def summarise(
    analysis: Analysis, alpha: float = 0.05, weights: bool | None = None, title: str | None = None, fold: bool = True
) -> NeuralNetSummary:
    """The model, its fit beside the linear model's, and each variable's effect and tests.

    The arguments are those of `NeuralNetResults.summary`.
    """
    critical_value(alpha, np.inf)  # refuses a bad alpha before the slow part
    if weights not in (None, True, False):
        raise ValueError(f"weights must be True, False or None, not {weights!r}.")
    structure = Structure.of(analysis)
    has_weights = structure.is_linear or structure.is_given if weights is None else weights
    is_whole = bool(weights) or not fold
    sections = _sections(analysis, structure, alpha, has_weights, is_whole)
    tables = [Table.of_frame(each.frame, each.title) if is_whole else _page_sized(each) for each in sections]
    top = Table.of_pairs(_facts(analysis, structure), _TITLE if title is None else title)
    return NeuralNetSummary([top, *tables], notes(analysis, structure, has_weights))


def summarise_in_frames(analysis: Analysis, alpha: float = 0.05, title: str | None = None) -> FrameSummary:
    """The same with frames for tables, of which the second holds the estimates, as in statsmodels' ``summary2``."""
    structure = Structure.of(analysis)
    variables = analysis.findings["variables"]
    values, errors = (analysis.params, analysis.bse) if structure.is_linear else (variables.effect, variables.se)
    names = {"coef": "Coef.", "std err": "Std.Err."}
    df = None if structure.is_linear else variables.get("df")
    estimates = _estimates(analysis, "coef", values, errors, alpha, df).rename(columns=names)
    facts = pd.Series(_facts(analysis, structure), dtype=object).to_frame("value")
    titles = [_TITLE if title is None else title, "" if structure.is_linear else _effects_heading(analysis)]
    frames = [facts, estimates, _tests(variables)]
    return FrameSummary(frames, [*titles, _TESTS_TITLE], notes(analysis, structure, False))


def describe(analysis: Analysis) -> str:
    """One line that says what was fitted, without computing anything."""
    inputs = list(analysis.design.variables)
    inputs = inputs if len(inputs) <= 5 else [*inputs[:3], f"... ({len(inputs)} variables)"]
    shape = "linear" if Structure.of(analysis).is_linear else "additive"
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


def _sections(
    analysis: Analysis, structure: Structure, alpha: float, has_weights: bool, is_whole: bool
) -> list[Section]:
    variables = analysis.findings["variables"]
    sections = []
    has_coefficients = has_weights and structure.is_linear
    ancillary = list(analysis.family.ancillary_names)
    dispersion_model = analysis.fit.dispersion_model
    left_out = [
        *(dispersion_model.names if dispersion_model else ()),
        *(ancillary if len(ancillary) > _MOST_ANCILLARY and not is_whole else ()),
    ]
    params = analysis.params.drop(left_out)
    errors = analysis.bse.drop(left_out)
    if has_coefficients:  # a linear model's main result, and the second table as in OLS's summary
        frame = _estimates(analysis, "coef", params, errors, alpha)
        sections.append(Section("", frame, "params and bse", _weight_owners(analysis, params.index)))
    if not structure.is_linear:
        sections.append(_comparison(analysis))
    if len(analysis.family.responses) > 1:
        columns = {"R-squared": analysis.statistics.rsquareds, "Scale": analysis.statistics.scales}
        sections.append(Section("Responses", pd.DataFrame(columns, analysis.family.responses), "scale"))
    if len(variables):
        tests = Section(_TESTS_TITLE, _tests(variables), "wald_test_terms()")
        if has_coefficients and _repeats_weights(variables, analysis):
            sections.append(tests)
        elif _page_sized(effects := _effects(analysis, variables, alpha)).full_width <= PAGE_WIDTH:
            sections.append(effects)
        else:
            sections += [effects._replace(frame=effects.frame.drop(columns=tests.frame.columns)), tests]
    sections += _linearity(analysis) + _random_terms(analysis, alpha)
    weights = pd.DataFrame({"weight": analysis.params, "std err": analysis.bse})  # an interval would be read as a test
    if has_weights and not has_coefficients:
        sections.append(Section("Weights", weights.loc[params.index], "params and bse"))
    # Thresholds hold the bias, which means nothing beside curves and hidden units.
    elif ancillary and not has_weights and not analysis.family.absorbs_bias:
        sections.append(
            Section("Parameters of the family", weights.loc[ancillary].rename(columns={"weight": "estimate"}))
        )
    if dispersion_model and dispersion_model.network.predictor.is_linear and analysis.specification.dispersion_design:
        frame = _estimates(
            analysis, "coef", analysis.params[dispersion_model.names], analysis.bse[dispersion_model.names], alpha
        )
        sections.append(Section("Coefficients of the log dispersion", frame, "params and bse"))
    elif dispersion_model and has_weights and is_whole:
        sections.append(Section("Weights of the log dispersion", weights.loc[dispersion_model.names]))
    return sections


def _page_sized(section: Section) -> Table:
    """The table with its long factors folded if it would fill a page, and cut if it still would."""
    frame = section.frame
    footers = []
    may_fold = section.owners is not None and len(frame) > _PAGE_ROWS
    if may_fold and (folded := _folded(frame, section.owners)) is not None:
        frame = folded
        footers.append("Long factors take one row: summary(fold=False) lists their levels.")
    if (more := len(frame) - MOST_ROWS) > 0:
        footers.insert(0, f"... and {more:,} more rows: see {section.source}, or summary(fold=False).")
    return Table.of_frame(frame.iloc[:MOST_ROWS], section.title, " ".join(footers))


def _folded(frame: pd.DataFrame, owners: pd.Series) -> pd.DataFrame | None:
    """One row, with only its tests, for each owner of many rows. `owners` holds the label that the row would have."""
    outputs = len(frame.index.unique("output")) if "output" in frame.index.names else 1
    is_long = (owners.map(owners.value_counts()) > _SHORT_FACTOR * outputs).to_numpy()
    if not is_long.any():
        return None
    blanks = ("",) * (frame.index.nlevels - 1)
    frame = frame.astype(object)
    frame.loc[is_long, frame.columns.difference(TESTS)] = ""
    labels = [
        ((owner, *blanks) if blanks else owner) if folds else label
        for label, owner, folds in zip(frame.index, owners, is_long)
    ]
    frame.index = pd.MultiIndex.from_tuples(labels, names=frame.index.names) if blanks else pd.Index(labels)
    return frame[~(is_long & owners.duplicated().to_numpy())]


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
        "Family": family.label.replace("_", " "),
        "Link": family.link_name,
        "Hidden units": f"{size} (chosen)" if specification.options.hidden is None else size,
    }
    if structure.networks > 1:
        facts["Networks averaged"] = str(structure.networks)
    if structure.curved:
        facts["Curves"] = str(len(structure.curved))
    if analysis.fit.dispersion_model:
        facts["Dispersion"] = "modelled"
    decay = penalty(analysis)
    facts["Penalty"] = "estimated" if isinstance(decay, pd.Series) else f"{decay:g}" if decay else "none"
    facts["Covariance Type"] = dependence.label
    facts |= {"Converged": "yes" if analysis.fit.converged else "NO", "No. Observations": analysis.nobs}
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
    linear = analysis.findings["linear"].iloc[0]
    measures = _measures(analysis)
    rows = [[fit[name] for name in measures] for fit in (analysis.measures, linear)]
    names = ["network" if analysis.hidden else "additive", "linear (ridge)" if linear["penalised"] else "linear"]
    return Section("Fit beside the linear model", pd.DataFrame(rows, names, list(measures.values())))


def _tests(variables: pd.DataFrame) -> pd.DataFrame:
    return variables.drop_duplicates("variable").set_index("variable")[_asked(variables)].rename_axis(None)


def _asked(variables: pd.DataFrame) -> list[str]:
    """The tests that apply to some variable."""
    return [name for name in TESTS if name == "matters" or variables[name].notna().any()]


def _effects(analysis: Analysis, variables: pd.DataFrame, alpha: float) -> Section:
    if variables.index.nlevels > 1:  # a variable's outputs stand together
        order = np.argsort(pd.factorize(variables.index.get_level_values("variable"))[0], kind="stable")
        variables = variables.iloc[order].reorder_levels(["variable", "output"]).rename_axis([None, "output"])
    frame = _estimates(analysis, "effect", variables["effect"], variables["se"], alpha, variables.get("df"))
    tests = _asked(variables)  # the page has no room for these beside each effect's own, whose interval tells as much
    frame = frame.drop(columns=frame.columns[2 : 4 if len(tests) > 1 else 3])
    owners = variables["variable"].reset_index(drop=True)
    frame[tests] = variables[tests].to_numpy(dtype=float)
    frame.loc[owners.duplicated().to_numpy(), tests] = np.nan
    outputs = len(variables.index.unique("output")) if variables.index.nlevels > 1 else 1
    owners += [f" ({rows // outputs + 1:,} levels)" for rows in owners.map(owners.value_counts())]
    return Section(_effects_heading(analysis), frame, "get_margeff()", owners)


def _effects_heading(analysis: Analysis) -> str:
    per_exposure = " per unit of exposure" if "exposure" in analysis.design.offsets else ""
    return f"Average effects on {analysis.family.mean_label}{per_exposure}"


def _linearity(analysis: Analysis) -> list[Section]:
    test = analysis.findings["linearity"][["statistic", "df_constraint", "pvalue"]].dropna()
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


def _repeats_weights(effects: pd.DataFrame, analysis: Analysis) -> bool:
    """Whether the effects are just the coefficients, as in OLS without transforms."""
    slopes = np.sort(matrices(analysis.network)[-1].drop(index="Intercept", errors="ignore"), axis=None)
    return len(slopes) == len(effects) and np.allclose(np.sort(effects["effect"]), slopes, rtol=1e-6, atol=0)


def _estimates(
    analysis: Analysis, name: str, values: pd.Series, errors: pd.Series, alpha: float, df: Any = None
) -> pd.DataFrame:
    if df is None:
        df = analysis.df if name == "effect" else pd.Series(analysis.df_of(), analysis.params.index)[values.index]
    df = np.asarray(df)
    margin = errors * critical_value(alpha, df)
    ratios = values / errors
    columns = [values, errors, ratios, two_sided(ratios.to_numpy(), df), values - margin, values + margin]
    return pd.DataFrame(np.column_stack(columns), values.index, [name, *estimate_headings(alpha, np.min(df))])
