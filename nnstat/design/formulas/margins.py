"""The margins of a curve in two variables: the term that each of them has by itself, as ``a * b`` has ``a + b``."""

from nnstat.design.formulas.parser import Formula, Product, Source, is_direct, variables_of
from nnstat.terms import Kind


def with_margins(parsed: Formula) -> Formula:
    """Add the margins that the formula lacks. One that is written without a mark gets the margin's."""
    terms = list(parsed.terms)
    for term in parsed.terms:
        if len(term.kind.margins) == len(term.sources):  # otherwise it has none, or its kind will refuse it
            sources = [_add_margin(terms, term, *margin) for margin in zip(term.sources, term.kind.margins)]
            terms[terms.index(term)] = term._replace(sources=tuple(sources))
    return parsed._replace(terms=terms)


def _add_margin(terms: list[Product], whole: Product, source: Source, kind: Kind) -> Source:
    """Make sure of one margin, and return its source, so that ``by=g`` follows a ``C(g, Sum)`` in the formula."""
    for place, term in enumerate(terms):
        is_coded = isinstance(source, str) and not kind.is_nonlinear and all(map(is_direct, term.sources))
        if term.sources != (source,) and not (is_coded and len(term.sources) == 1 and term.variables == (source,)):
            continue
        if term.kind.groups_rows and not kind.is_nonlinear:
            raise ValueError(
                f"The curves of {whole.name} give each level of {variables_of(source)[0]!r} an intercept, so it cannot "
                "be a random term too: choose one."
            )
        if term.kind.label == kind.label:
            terms[place] = term._replace(kind=kind) if term.kind.may_interact else term
            return term.sources[0]
    terms.insert(terms.index(whole), Product((source,), kind))
    return source
