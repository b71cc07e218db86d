"""The summary's tables of variables: one estimate of each effect, and one row of tests for each variable."""

import numpy as np
import pandas as pd

from nnstat.core.analysis import Analysis
from nnstat.core.findings import findings
from nnstat.design import Design
from nnstat.design.frames.text import level_label
from nnstat.inference.covariance.delta import critical_value, two_sided
from nnstat.report.sections import Section
from nnstat.report.tables import TESTS, estimate_headings


def effects_section(analysis: Analysis, alpha: float) -> Section:
    """Each average effect with its interval, and beside a corrected one the linear model's."""
    effects = reported_effects(analysis)
    if effects.index.nlevels > 1:  # a variable's outputs stand together
        order = np.argsort(pd.factorize(effects.index.get_level_values("variable"))[0], kind="stable")
        effects = effects.iloc[order].reorder_levels(["variable", "output"]).rename_axis([None, "output"])
    df = np.asarray(effects.get("df", analysis.df))
    _, _, pvalue, lower, upper = estimate_headings(alpha, np.min(df, initial=np.inf))
    frame = effects[["effect", "se"]].rename(columns={"se": "std err"})
    if not analysis.rules.debias:  # otherwise a variable's p-values are those of its tests
        frame[pvalue] = two_sided((effects["effect"] / effects["se"]).to_numpy(), df)
    frame[lower] = effects["effect"] - critical_value(alpha, df) * effects["se"]
    frame[upper] = effects["effect"] + critical_value(alpha, df) * effects["se"]
    title = effects_title(analysis)
    linear = effects.get("linear")
    if _are_log_ratios(analysis):
        frame = with_ratios(frame).drop(columns=["effect", "std err"])
        title = f"{analysis.family.ratio_name}, averaged over the rows"
        with np.errstate(over="ignore"):
            linear = None if linear is None else np.exp(linear)
    if linear is not None:
        heading = "ridge" if findings(analysis)["linear"]["penalised"].iloc[0] else "linear"
        frame[heading] = linear.astype(object).where(np.isfinite(linear), "")
    per_unit = {name: f"{name} (per unit)" for name in transformed_variables(analysis.design)}
    owners = effects["variable"].reset_index(drop=True)
    outputs = len(effects.index.unique("output")) if effects.index.nlevels > 1 else 1
    owners += [f" ({rows // outputs + 1:,} levels)" for rows in owners.map(owners.value_counts())]
    return Section(title, frame.rename(index=per_unit, level=0), "get_margeff()", owners)


def tests_section(analysis: Analysis) -> Section:
    """The p-values of each variable as a whole, which for a factor belong to none of its levels."""
    variables = findings(analysis)["variables"]
    asked = [name for name in TESTS if name == "matters" or variables[name].notna().any()]
    frame = variables.drop_duplicates("variable").set_index("variable")[asked].rename_axis(None)
    return Section("P-values of each variable", frame, "wald_test_terms()")


def reported_effects(analysis: Analysis) -> pd.DataFrame:
    """The effects that were found, less the average slopes of periodic curves, which only the sample keeps from 0."""
    variables = findings(analysis)["variables"]
    return variables[~variables["variable"].isin(cyclic_variables(analysis.design))]


def turned_variables(analysis: Analysis) -> list[str]:
    """The curved numbers whose average slope is significant, and of the other sign than the linear model's."""
    effects = reported_effects(analysis)
    if "linear" not in effects:
        return []
    is_turned = (effects["effect"] * effects["linear"] < 0) & (effects[["pvalue", "curved"]] < 0.05).all(axis=1)
    return list(dict.fromkeys(effects["variable"][is_turned]))


def effects_title(analysis: Analysis) -> str:
    """What `reported_effects` are effects on."""
    if _are_log_ratios(analysis):
        return "Average effects on the log hazard"
    per_exposure = " per unit of exposure" if "exposure" in analysis.design.offsets else ""
    return f"Average effects on {analysis.family.mean_label}{per_exposure}"


def with_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """A table of logarithms that ends in their limits, with the ratios and the ratios' limits in place of those."""
    with np.errstate(over="ignore"):
        ratios = np.exp(frame.iloc[:, [0, -2, -1]]).set_axis(["ratio", *frame.columns[-2:]], axis=1)
    return pd.concat([frame.iloc[:, :-2], ratios], axis=1)


def ratios_overflow(analysis: Analysis) -> bool:
    """Whether the summary shows ratios, and one of them or of their limits is too large to hold."""
    if not _are_log_ratios(analysis):
        return False
    return bool(np.isinf(effects_section(analysis, 0.05).frame.select_dtypes("number")).any(axis=None))


def _are_log_ratios(analysis: Analysis) -> bool:
    """Files of formats 1 and 2 hold effects on the mean alone, and do not say so."""
    return "scale" in findings(analysis) and findings(analysis)["scale"]["which"].iloc[0] == "linear"


def cyclic_variables(design: Design) -> list[str]:
    """The variables that enter by periodic curves alone."""
    periodic: set[str] = set()
    others: set[str] = set()
    for term in design.terms:
        if not term.indicator and not (term.margins and term.kind.margins[0].cycle):
            (periodic if term.kind.cycle else others).update(term.variables)
    return [name for name in design.variables if name in periodic - others]


def transformed_variables(design: Design) -> dict[str, str]:
    """The numbers that have a slope but enter only through code, each with the first such code."""
    factors = [factor for factor in design.factors if factor.levels is None and factor.role is None]
    plain = {factor.variables[0] for factor in factors if factor.expression is None}
    found: dict[str, str] = {}
    for factor in factors:
        for name in factor.variables:
            if name not in plain and design.variables[name].levels is None and name not in design.times:
                found.setdefault(name, factor.name)
    return found


def held_factors(design: Design) -> dict[str, str]:
    """The numbers that have a slope, and from which the formula also makes a factor, each with the first such code."""
    factors = [factor for factor in design.factors if factor.role is None and len(factor.variables) == 1]
    sloped = {factor.variables[0] for factor in factors if factor.levels is None}
    held = [factor for factor in reversed(factors) if factor.levels is not None and factor.variables[0] in sloped]
    return {factor.variables[0]: factor.name for factor in held if design.variables[factor.variables[0]].levels is None}


def reference_levels(design: Design) -> dict[str, str]:
    """The reference of each factor of three or more levels. That of two is plain from the effect's label."""
    strata = {name for term in design.terms if term.kind.stratifies for name in term.variables}
    variables = [
        each for each in design.variables.values() if each.categorical and not (each.grouping or each.name in strata)
    ]
    return {each.name: level_label(each.levels[0]) for each in variables if each.levels and len(each.levels) > 2}
