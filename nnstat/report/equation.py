"""The fitted function as lines of Python."""

import keyword
import math
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nnstat.options import whole_number
from nnstat.report.markup import one_line
from nnstat.report.tables import WIDTH

if TYPE_CHECKING:
    from nnstat.results import NeuralNetResults

_INVERSE_LINKS = {
    "identity": ("", ""),
    "log": ("exp(", ")"),
    "logit": ("logistic(", ")"),
    "probit": ("normal_cdf(", ")"),
    "cloglog": ("1 - exp(-exp(", "))"),
    "inverse": ("1/(", ")"),
    "sqrt": ("(", ")**2"),
}
_OWN_NAMES = {"X", "Y", "P", "eta", "total", "exp", "log", "logistic", "normal_cdf", "inverse_link"}


def equation(results: "NeuralNetResults", digits: int | None = None) -> str:
    """The fitted function as text, a line for each unit and output, in the data's own units.

    The text is valid Python. An input whose name is not a Python name is ``X[name]``, and such a response ``Y[name]``.
    The chance of a class is ``P[level]``.

    Parameters
    ----------
    results : NeuralNetResults
    digits : int, optional
        The significant digits of each weight; 17 loses nothing. The default is 5, and more where the data lie so far
        from zero that leading digits cancel.
    """
    digits = _enough_digits(results) if digits is None else whole_number(digits, "digits", 1)
    design, outcome, layers = results.model.design, results.model.outcome, results.layers
    units = [list(layer.columns) for layer in layers[:-1]]
    taken = _OWN_NAMES.union(*units, design.offsets)
    inputs = [_symbol(column, "X", taken) for column in design.columns]
    sources = [["", *names] for names in [inputs, *units]]  # the bias multiplies nothing
    lines = (
        ["# logistic(t) = 1/(1 + exp(-t))"] if units or outcome.link_name == "logit" and len(outcome.means) == 1 else []
    )
    for names, layer in zip(sources, layers[:-1]):
        lines += [_line(unit, _terms(layer[unit], names, digits), "logit") for unit in layer.columns]
    last, weights = sources[-1][not design.intercept :], layers[-1].to_numpy()
    if results.skip_weights is not None:
        last, weights = last + inputs, np.vstack([weights, results.skip_weights])
    shifts = ["+ offset" if option == "offset" else "+ log(exposure)" for option in design.offsets]
    sums = [_terms(column, last, digits) + shifts for column in weights.T]
    if outcome.is_multinomial:
        return "\n".join(lines + _class_lines(outcome.means, sums))
    if outcome.link_name not in _INVERSE_LINKS:
        lines.append(f"# inverse_link is that of the {one_line(outcome.link_name)} link: model.family.link.inverse")
    targets = [_symbol(name, "Y", taken.union(inputs)) for name in outcome.responses]
    targets = [f"P[{_key(outcome.levels[1])}]"] if outcome.levels else targets
    return "\n".join(lines + [_line(target, terms, outcome.link_name) for target, terms in zip(targets, sums)])


def _enough_digits(results: "NeuralNetResults") -> int:
    network = results._network
    distances = np.r_[network.scaling.origin, network.family.location / network.family.spread]  # in standard deviations
    return min(17, 5 + int(math.log10(np.abs(distances).max(initial=1))))


def _symbol(name: str, table: str, taken: Collection[str]) -> str:
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)
    return name if is_plain and name not in taken else f"{table}[{name!r}]"


def _key(level: object) -> str:
    return repr(level if isinstance(level, int | float) else str(level))


def _terms(weights: Iterable[float], sources: Sequence[str], digits: int) -> list[str]:
    return [
        f"{'-' if weight < 0 else '+'} {abs(weight):.{digits}g}" + f"*{source}" * bool(source)
        for weight, source in zip(weights, sources)
    ]


def _class_lines(levels: Sequence[object], sums: list[list[str]]) -> list[str]:
    first, *others = map(_key, levels)
    return [
        f"# eta[level] is the log odds against {first}",
        *(_line(f"eta[{level}]", terms) for level, terms in zip(others, sums)),
        _line("total", ["+ 1", *(f"+ exp(eta[{level}])" for level in others)]),
        f"P[{first}] = 1/total",
        *(f"P[{level}] = exp(eta[{level}])/total" for level in others),
    ]


def _line(target: str, terms: list[str], link: str = "identity") -> str:
    """An assignment of the inverse link of a sum, broken between terms if it is long."""
    before, after = _INVERSE_LINKS.get(link, ("inverse_link(", ")"))
    terms = [terms[0].removeprefix("+ ") if terms[0][0] == "+" else "-" + terms[0][2:], *terms[1:]]
    if len(whole := f"{target} = {before}{' '.join(terms)}{after}") <= WIDTH:
        return whole
    lines = [f"{target} = {before or '('}{terms[0]}"]
    for term in terms[1:]:
        if len(lines[-1]) + len(term) + 3 > WIDTH:
            lines.append("   ")
        lines[-1] += " " + term
    return "\n".join(lines) + (after or ")")
