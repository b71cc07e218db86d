"""Trends that level off, for inputs with long tails.

On a logit or log scale a straight trend seldom holds through a long tail. The few far-out rows then decide its slope,
which leaves nothing for the others, and make Newton's steps overshoot. One gentle unit takes the line's place:

    tanh((x - median) / (2 * (the length of the middle 80%))).

While curves are chosen these units are the first component's features, and so borrow strength as linear terms do.
Afterwards they join the curves, and the linear terms of their inputs stay at zero.
"""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats, Integers, weighted_quantiles
from nnstat.data.rows import Rows
from nnstat.predictor.features import Curves, Mixtures, Stacked
from nnstat.predictor.layout import FIRST_INPUT, Predictor
from nnstat.search.parts import Part, Sum

_MIDDLE = (0.1, 0.5, 0.9)


def kurtosis(sample: Rows, rows: Integers) -> Floats:
    """Of some rows of x, which are standardised."""
    return np.average((sample.x[rows] ** 2) ** 2, axis=1, weights=sample.weights)


def levelling_units(sample: Rows, rows: Integers) -> Curves:
    """A unit for each of some rows of x, unless most observations share one value."""
    quantiles = {row: weighted_quantiles(sample.x[row], sample.weights, _MIDDLE) for row in rows.tolist()}
    units = [(row, 1 / (2 * (high - low)), median) for row, (low, median, high) in quantiles.items() if high > low]
    return Curves.of([(row, np.array([slope]), np.array([centre]), np.inf) for row, slope, centre in units])


def levelled(predictor: Predictor, units: Curves, sample: Rows) -> Predictor:
    """A linear model, with standardised units in the places of their inputs."""
    first, *marked = predictor.components
    linear = first.features
    values = units.values(sample.x)
    means = np.average(values, axis=1, weights=sample.weights)
    sds = np.sqrt(np.average((values - means[:, None]) ** 2, axis=1, weights=sample.weights))
    matrix = np.eye(len(linear), 1 + len(linear) + len(units), 1)
    matrix[units.rows - 1] = np.column_stack([-means / sds, np.zeros((len(units), len(linear))), np.diag(1 / sds)])
    features = Mixtures(Stacked((linear, units)), matrix, linear.groups, linear.rows, "level")
    return replace(predictor, components=(replace(first, features=features), *marked))


def within_reach(x: Floats, units: Curves) -> Floats:
    """The inputs, drawn in to where their units have levelled off."""
    x = x.copy()
    reach = 2 / units.slopes[:, None]
    x[units.rows] = np.clip(x[units.rows], units.centres[:, None] - reach, units.centres[:, None] + reach)
    return x


def unfolded(total: Sum) -> Sum:
    """A `levelled` model with curves, as the same function of plain linear terms and of curves that hold the units."""
    trends, *marked, curves = total.parts
    features = trends.component.features
    assert isinstance(features, Mixtures) and isinstance(features.inner, Stacked)
    linear, units = features.inner.parts
    others = curves.component.features
    assert isinstance(units, Curves) and isinstance(others, Curves)
    (bias,), slopes, heights = np.split(features.matrix.T @ trends.layers[0], [1, 1 + len(linear)])
    places = FIRST_INPUT + linear.groups[units.rows - 1]
    gains = np.diag(features.matrix[units.rows - 1, 1 + len(linear) :])
    precisions = trends.priors.copy()
    precisions[places] = np.inf
    joined = Curves.of([*others.as_blocks(), *units.as_blocks()])
    curves = Part(
        replace(curves.component, features=replace(joined, suffix=others.suffix)),
        [np.vstack([curves.layers[0], heights])],
        np.append(curves.priors, trends.priors[places] / gains**2),
    )
    trends = Part(replace(trends.component, features=linear), [slopes], precisions)
    return total._replace(bias=total.bias + bias, parts=[trends, *marked, curves])
