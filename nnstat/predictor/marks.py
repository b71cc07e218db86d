"""The predictor that a formula's terms ask for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.data.scaling import Scaling
from nnstat.design import Term
from nnstat.predictor.curves import curve_basis
from nnstat.predictor.features import Columns
from nnstat.predictor.layout import Component, Predictor, RandomTerm

_DIRECTIONS = {"increasing": 1.0, "decreasing": -1.0}


def unmarked_predictor(
    terms: Sequence[Term], scaling: Scaling, hidden: tuple[int, ...], n_outputs: int, *, has_bias: bool, skip: bool
) -> Predictor:
    """The papers' network on the unmarked terms, with their skip weights if asked."""
    features = _straight([term for term in terms if term.mark is None], scaling)
    components = (Component(features, hidden), Component(features, prior="flat"))
    return Predictor(components if skip else components[:1], n_outputs, None if has_bias else scaling.origin)


def with_marks(
    predictor: Predictor, terms: Sequence[Term], scaling: Scaling, x: Floats, weights: Floats, rising: Floats
) -> Predictor:
    """Add the marked terms. `x` is a sample of rows, and `rising` (m,) the sign of the mean's slope by each output."""
    straight = [t for t in terms if t.mark == "linear" or t.mark == "curve" and not (t.period or t.monotone)]
    added = [Component(_straight(straight, scaling), prior="flat")] if straight else []
    curved = [term for term in terms if term.mark == "curve" and not term.indicator]
    for term in sorted(curved, key=lambda term: scaling.rows_of(term.columns).tolist()):
        rows = scaling.rows_of(term.columns)
        gain = scaling.matrix[rows - 1].sum()  # negative where standardising reversed the input
        basis = curve_basis(x, weights, rows.tolist(), [abs(gain) * (term.period or np.inf)] * len(rows))
        parts = [Component(basis, prior="evidence")]
        if term.monotone:
            sign = _DIRECTIONS[term.monotone] * np.sign(gain) * rising
            parts.insert(0, Component(_straight([term], scaling), prior="flat"))
            parts = [replace(part, signs=np.tile(sign, (part.width, 1))) for part in parts]
        added += parts
    random = [RandomTerm(int(scaling.rows_of(t.columns)[0]), len(t.levels or ())) for t in terms if t.mark == "random"]
    random.sort(key=lambda term: (-term.n_levels, term.row))
    return replace(predictor, components=(*predictor.components, *added), random=tuple(random))


def _straight(terms: Sequence[Term], scaling: Scaling) -> Columns:
    columns = tuple(column for term in terms for column in term.columns)
    rows = scaling.rows_of(columns)
    return Columns(rows, pd.factorize(scaling.groups[rows - 1])[0], columns)
