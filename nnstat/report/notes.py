"""The notes below a summary: what a reader must know about this fit before trusting its numbers."""

from collections.abc import Iterator, Sequence

from nnstat.core.analysis import Analysis
from nnstat.core.findings import findings
from nnstat.design.frames.times import describe_days
from nnstat.report import markup
from nnstat.report.effect_tables import (
    cyclic_variables,
    held_factors,
    ratios_overflow,
    reference_levels,
    transformed_variables,
    turned_variables,
)
from nnstat.report.structure import Structure

_MOST_NAMES = 8


def notes(analysis: Analysis, structure: Structure, with_weights: bool) -> list[str]:
    """The sentences that apply, the warnings first."""
    found = [*_warnings(analysis), *_of_findings(analysis), *_data(analysis), *_shape(analysis, structure)]
    found += [*_effects(analysis), *_noise(analysis), *_errors(analysis)]
    return [*found, *_weights(analysis, structure)] if with_weights else found


def _has_shape_tests(analysis: Analysis) -> bool:
    return bool(findings(analysis)["variables"][["curved", "interacts"]].notna().any(axis=None))


def _of_findings(analysis: Analysis) -> Iterator[str]:
    yield from findings(analysis)["notes"]["text"]
    if ratios_overflow(analysis):
        yield (
            "A ratio or its limit overflows, as it can where an input has tiny units or a level has few events. "
            "get_margeff(which='linear') has the logarithms."
        )
    if _has_shape_tests(analysis):
        yield (
            "matters, curved and interacts are p-values: of any effect of the variable, of a curve on the link's "
            "scale, and of an interaction with another."
        )


def _warnings(analysis: Analysis) -> Iterator[str]:
    if analysis.fit.separated:
        yield analysis.fit.separation
    elif analysis.settings.maxiter == 0:
        yield "These are starting values (maxiter=0), so the tests and intervals are not reliable."
    elif not analysis.fit.converged:
        yield (
            f"The fit had not converged after {analysis.fit.steps} steps, so the tests and intervals are not reliable. "
            "Raise maxiter, or use a penalty."
        )


def _data(analysis: Analysis) -> Iterator[str]:
    design = analysis.design
    dropped = analysis.specification.n_dropped
    if dropped:
        yield f"{dropped:,} {'row was' if dropped == 1 else 'rows were'} dropped for missing values."
    if gaps := [name for name, variable in design.variables.items() if variable.has_gaps and not variable.grouping]:
        yield f"Rows that lack {_listed(gaps)} were kept (missing='keep'), which can bias the other effects."
    networks = [analysis.network]
    if analysis.fit.dispersion_model and analysis.specification.dispersion_design:
        networks.append(analysis.fit.dispersion_model.network)
    if unused := dict.fromkeys(each.columns[column] for each in networks for column in each.scaling.unused):
        yield f"Constant, and so ignored: {', '.join(unused)}."
    for term in design.terms:
        if term.automatic:
            yield f"{term.name} has many levels, so it is a random term. For fixed effects, write linear({term.name})."
    if "exposure" in design.offsets:
        yield "Effects are per unit of exposure. For rate ratios, use get_margeff(which='linear').summary(exp=True)."
    if not design.k_constant and analysis.family.is_normal:
        yield "R-squared is uncentred, since the model has no output bias."


def _effects(analysis: Analysis) -> Iterator[str]:
    design = analysis.design
    if references := reference_levels(design):
        yield f"Levels are compared with {_listed([f'{name} = {level}' for name, level in references.items()])}."
    if turned := turned_variables(analysis):
        yield (
            f"The average slope of {_listed(turned)} has the opposite sign to the linear model's. It may rest on one "
            "steep stretch of a curve: see plot_effects(), and contrast() for the change between two values."
        )
    for name, origin in design.times.items():
        yield f"{name} is {describe_days(origin)}, so its effect is per day."
    if coded := transformed_variables(design):
        name, code = next(iter(coded.items()))
        yield (
            f"An effect per unit is of the data's column, as of {name} and not of {code}. For the effect of a "
            "proportional change, use get_margeff(method='dyex')."
        )
    for name, factor in held_factors(design).items():
        yield f"The effect of {name} holds {factor} fixed. For that term's own effects, make it a column of the data."
    if cyclic := cyclic_variables(design):
        yield f"A periodic curve has no average slope, so none is listed for {_listed(cyclic)}. See plot_effects()."


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def alone_has_dispersion_model(analysis: Analysis) -> bool:
    """Whether the fit models its dispersion while the linear model, which takes only a formula for it, does not."""
    return bool(analysis.fit.dispersion_model) and analysis.specification.dispersion_design is None


def _shape(analysis: Analysis, structure: Structure) -> Iterator[str]:
    has_network_inputs = any(term.kind.may_interact for term in analysis.design.terms)
    if analysis.specification.options.hidden is not None or not has_network_inputs:
        return
    if not structure.is_linear:
        yield "The shape was chosen from these data, so AIC and BIC flatter it. To compare models, use compare(cv=10)."
    elif findings(analysis)["linearity"]["pvalue"].iloc[0] < 0.05:
        yield (
            "The fit is linear, but the linearity test finds something that it misses. Try curve() around a variable "
            "that is curved, or give hidden."
        )
    else:
        yield "Curves and hidden units did not improve the fit enough, so this is the linear model."
    if structure.is_linear:
        yield (
            "The effects allow for curves that the fit may lack. The column beside them takes the model to be linear, "
            "as do the coefficients in linear.summary()."
        )


def _noise(analysis: Analysis) -> Iterator[str]:
    family = analysis.family
    rule = analysis.settings.dispersion
    yield from family.notes
    errors = analysis.bse[list(family.ancillary_names)]
    if errors.isna().any() and not family.absorbs_bias:
        yield f"At a bound, or as good as, and so without a standard error: {', '.join(errors.index[errors.isna()])}."
    if dispersion_model := analysis.fit.dispersion_model:
        inputs = ["the fitted value"] if dispersion_model.reads_fit else []
        inputs += _dispersion_variables(analysis, dispersion_model.network.columns[: len(dispersion_model.columns)])
        named = _listed(inputs)
        weights = ", and noisy rows get less weight" if dispersion_model.weighs else ""
        yield f"The dispersion depends on {named} (heteroskedasticity). Errors and intervals allow for it{weights}."
    if alone_has_dispersion_model(analysis):
        yield "The linear model's dispersion is constant, which costs it likelihood whatever the shape of the mean."
    if family.has_scale or not analysis.has_own_scale:
        return
    scale = markup.statistic(analysis.posterior.scale)
    if family.estimates_scale and isinstance(rule, str):
        yield "The errors take their dispersion (scale) from the residuals, as a GLM's do, and not from the likelihood."
    elif isinstance(rule, str):
        reasons = {"clear": "The data are overdispersed, so the", "quasi": "The response is not a count, so the"}
        reason = reasons.get(rule, "The")
        yield (
            f"{reason} dispersion (scale) was estimated: {scale}. Tests and intervals allow for it; the likelihood, "
            "AIC and BIC do not."
        )
    else:
        yield f"The dispersion (scale) was fixed at {rule:g}."


def _dispersion_variables(analysis: Analysis, columns: Sequence[str]) -> list[str]:
    """The variables behind some columns, so that a factor is named once. Those of a `variance` formula alone stay."""
    design = analysis.design
    variables = {design.columns[column]: term.variables for term in design.terms for column in term.columns}
    return list(dict.fromkeys(name for column in columns for name in variables.get(column, [column])))


def _errors(analysis: Analysis) -> Iterator[str]:
    dependence = analysis.rules.dependence
    if dependence.note:
        yield dependence.note
    if dependence.is_design_based:
        yield "Effects and statistics of fit are the population's. AIC and BIC ignore the design."
    if analysis.network.predictor.random:
        yield _mixed(analysis)
        if (errors := analysis.posterior.variance_errors) and errors.is_singular:
            yield "The fit is singular: a random effect's variance is zero, or a correlation is 1 or -1."
    if analysis.network.penalty.any():
        yield "The fit is penalised, so degrees of freedom count effective parameters."
    if not analysis.df_resid > 1e-6:
        yield "No degrees of freedom are left from which to estimate the errors."


def _weights(analysis: Analysis, structure: Structure) -> Iterator[str]:
    if analysis.network.penalty.any():
        yield "The weights' standard errors are posterior ones."
    if not structure.is_linear:
        yield "Single weights have no p-values, since quite different weights give nearly the same function."
    if (unknown := analysis.bse.isna().sum()) and analysis.df_resid > 1e-6:
        units = ", or a surplus or saturated unit" if analysis.hidden else ""
        yield (
            f"The standard error is nan for {unknown:,} of the weights, which the data do not identify: a constant or "
            f"collinear input{units} lets them change without changing the fit."
        )


def _mixed(analysis: Analysis) -> str:
    method = "REML" if analysis.family.is_quadratic else "maximum likelihood"
    note = (
        f"The random effects' variances are by {method}. The log-likelihood, AIC and BIC are marginal; residuals "
        "and Df take the effects as fitted."
    )
    if analysis.rules.debias and analysis.grouping_columns:
        return (
            f"{note} The errors of effects and tests are clustered by the groups, so they allow for slopes that vary."
        )
    return note + " Tests use Satterthwaite's degrees of freedom." * (
        analysis.rules.satterthwaite and not analysis.rules.debias
    )
