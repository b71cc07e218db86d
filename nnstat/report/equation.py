"""The fitted function as lines of Python."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, product

import numpy as np

from nnstat.core.analysis import Analysis
from nnstat.core.mixed import fitted_groupings
from nnstat.core.options import whole_number
from nnstat.core.parameters import matrices
from nnstat.design.formulas.expressions import is_bare
from nnstat.design.frames.text import level_literal
from nnstat.design.frames.times import describe_days
from nnstat.families import Family
from nnstat.predictor.features import Definition
from nnstat.report.markup import one_line
from nnstat.report.tables import WIDTH

_INVERSE_LINKS = {
    "identity": ("", ""),
    "log": ("exp(", ")"),
    "logit": ("logistic(", ")"),
    "probit": ("normal_cdf(", ")"),
    "cloglog": ("1 - exp(-exp(", "))"),
    "inverse": ("1/(", ")"),
    "sqrt": ("(", ")**2"),
}
_FUNCTIONS = {
    "": ("", ""),
    "logistic": ("logistic(", ")"),
    "cos": ("cos(", ")"),
    "2 logistic - 1": ("2*logistic(", ") - 1"),
}
_OWN_NAMES = {"X", "Y", "P", "eta", "random", "total"}
_OWN_NAMES |= {"exp", "log", "cos", "sum", "map", "zip", "logistic", "normal_cdf", "inverse_link"}


def equation(analysis: Analysis, digits: int | None = None) -> str:
    """The fitted function as text, a line for each unit and output, in the data's own units.

    The text is valid Python. An input whose name is not a Python name is ``X[name]``, and such a response ``Y[name]``.
    The probability of a class is ``P[level]``. A random term is a table ``random[term]``, in which its level is looked
    up.

    Parameters
    ----------
    analysis : Analysis
    digits : int, optional
        The significant digits of each weight; 17 loses nothing. The default is 5, and more where the data lie so far
        from zero that leading digits cancel.
    """
    digits = _enough_digits(analysis) if digits is None else whole_number(digits, "digits", 1)
    design = analysis.design
    family = analysis.family
    network = analysis.network
    *hidden, output = matrices(network)
    taken = _OWN_NAMES.union(*(layer.columns for layer in hidden), design.offsets)

    def symbols(names: Iterable[str]) -> list[str]:
        return [_symbol(name, "X", taken) for name in names]

    lines = [_definition(line, symbols([line.name, *line.weights]), digits) for line in network.unit_map.definitions]
    # The bias multiplies nothing.
    layers = iter(hidden)
    sources = [""] if design.intercept else []
    for component in network.predictor.components:
        read = symbols(component.features.sources(network.scaling, network.columns).names)
        for layer in islice(layers, len(component.hidden)):
            lines += [_line(unit, _terms(layer[unit], ["", *read], digits), *_FUNCTIONS["logistic"]) for unit in layer]
            read = list(layer.columns)
        sources += read
    sums = [_terms(weights, sources, digits) for weights in output.to_numpy().T]
    if network.predictor.random:
        lines.append("random = {}")
    for term, fitted in fitted_groupings(analysis).items():
        effects = fitted.effects
        cells = product(zip(family.output_names, sums), enumerate(fitted.names))
        for ((output_name, terms), (place, effect)), values in zip(cells, effects.to_numpy().T):
            is_slope = place >= fitted.grouping.has_intercept
            keys = [repr(term), *[level_literal(output_name)] * (len(sums) > 1), *[repr(effect)] * is_slope]
            target = f"random[{', '.join(keys)}]"
            entries = [f"{level_literal(level)}: {value:.{digits}g}," for level, value in zip(effects.index, values)]
            lines.append(_filled(f"{target} = {{", entries) + "}")
            terms.append(f"+ {target}.get({_symbol(term, 'X', taken)}, 0)" + f"*{symbols([effect])[0]}" * is_slope)
    if design.offsets:
        shifts = ["+ offset" if option == "offset" else "+ log(exposure)" for option in design.offsets]
        is_shifted = np.any(family.encode_offset(np.ones(1)), axis=1)
        sums = [terms + shifts if takes_offset else terms for terms, takes_offset in zip(sums, is_shifted)]
    ancillary = [f"{value:.{digits}g}" for value in analysis.params[list(family.ancillary_names)]]
    defined = [line.name for line in network.unit_map.definitions]
    lines += _mean_lines(family, sums, taken.union(symbols(design.columns), defined), ancillary)
    for name, variable in design.variables.items():
        if variable.fill is not None and not variable.categorical:
            lines.insert(0, f"# a missing {one_line(name)} counts as {variable.fill!r}")
    for name, origin in design.times.items():
        lines.insert(0, f"# {one_line(name)} is {describe_days(origin)}")
    if any("logistic(" in line for line in lines):
        lines.insert(0, "# logistic(t) = 1/(1 + exp(-t))")
    return "\n".join(lines)


def _definition(line: Definition, symbols: list[str], digits: int) -> str:
    target, *sources = symbols
    if line.function == "*":
        return f"{target} = {'*'.join(sources)}"
    terms = _terms([line.bias, *line.weights.values()], ["", *sources], digits)
    return _line(target, terms, *_FUNCTIONS[line.function])


def _mean_lines(family: Family, sums: list[list[str]], taken: Collection[str], ancillary: list[str]) -> list[str]:
    keys = [level_literal(name) for name in family.mean_names]
    if (own := family.mean_lines(keys, _symbol(family.responses[0], "Y", taken), ancillary)) is not None:
        return [*(_line(f"eta[{level_literal(name)}]", terms) for name, terms in zip(family.output_names, sums)), *own]
    targets = (
        [f"P[{level_literal(family.levels[1])}]"]
        if family.levels
        else [_symbol(y, "Y", taken) for y in family.responses]
    )
    inverse = _INVERSE_LINKS.get(family.link_name, ("inverse_link(", ")"))
    lines = [_line(target, terms, *inverse) for target, terms in zip(targets, sums)]
    if family.link_name not in _INVERSE_LINKS:
        lines.insert(0, f"# inverse_link is that of the {one_line(family.link_name)} link: model.family.link.inverse")
    return lines


def _enough_digits(analysis: Analysis) -> int:
    network = analysis.network
    family = network.family
    distances = np.r_[network.scaling.origin, family.location / family.output_scale]  # from 0, in standard deviations
    return min(17, 5 + int(math.log10(np.abs(distances).max(initial=1))))


def _symbol(name: str, table: str, taken: Collection[str]) -> str:
    return name if is_bare(name) and name not in taken else f"{table}[{name!r}]"


def _terms(weights: Iterable[float], sources: Sequence[str], digits: int) -> list[str]:
    return [
        f"{'-' if weight < 0 else '+'} {abs(weight):.{digits}g}" + (f"*{source}" if source else "")
        for weight, source in zip(weights, sources)
    ]


def _line(target: str, terms: list[str], before: str = "", after: str = "") -> str:
    """An assignment of a function of a sum, broken between terms if it is long."""
    terms = terms or ["+ 0"]
    terms = [terms[0].removeprefix("+ ") if terms[0][0] == "+" else "-" + terms[0][2:], *terms[1:]]
    if len(whole := f"{target} = {before}{' '.join(terms)}{after}") <= WIDTH:
        return whole
    return _filled(f"{target} = {before or '('}{terms[0]}", terms[1:]) + (after or ")")


def _filled(start: str, pieces: list[str]) -> str:
    lines = [start]
    for piece in pieces:
        if len(lines[-1]) + len(piece) + 3 > WIDTH:
            lines.append("   ")
        lines[-1] += " " + piece
    return "\n".join(lines)
