"""The predictor that a formula's terms ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nnstat._util.arrays import Floats
from nnstat.predictor.features import Columns
from nnstat.predictor.layout import Component, Predictor
from nnstat.predictor.scaling import Scaling
from nnstat.terms.grouping import groupings
from nnstat.terms.kind import TermInputs, linear_features
from nnstat.terms.term import Term


def unmarked_predictor(
    terms: Sequence[Term], scaling: Scaling, hidden: tuple[int, ...], n_outputs: int, *, has_bias: bool, skip: bool
) -> Predictor:
    """The papers' network on the unmarked terms, with their skip weights if asked."""
    features = _linear_features([term for term in terms if term.kind.may_interact], scaling)
    components = (Component(features, hidden), Component(features, prior="flat"))
    return Predictor(components if skip else components[:1], n_outputs, None if has_bias else scaling.origin)


def with_marks(
    predictor: Predictor,
    terms: Sequence[Term],
    scaling: Scaling,
    x: Floats,
    weights: Floats,
    rising: Callable[[], Floats],
    random_variance: float,
) -> Predictor:
    """Add the marked terms: one component for all their free slopes, then each term's own.

    The random terms start by sharing `random_variance`. The four arguments before it are those of `TermInputs`.
    """
    sloped = [term for term in terms if term.kind.has_free_slopes]
    components = [Component(_linear_features(sloped, scaling), prior="flat")] if sloped else []
    # In the order of x, so that the fit does not depend on the order of the formula.
    for term in sorted(terms, key=lambda term: scaling.rows_of(term.columns).tolist()):
        if term.indicator:  # two values need only their slope
            continue
        inputs = TermInputs(term.columns, scaling, x, weights, rising, term.margins)
        components += term.kind.components(inputs)
    found = groupings(terms, scaling)
    random = (grouping.start(random_variance / len(found)) for grouping in found)
    return replace(predictor, components=(*predictor.components, *components), random=tuple(random))


def _linear_features(terms: Sequence[Term], scaling: Scaling) -> Columns:
    return linear_features([column for term in terms for column in term.columns], scaling)
