"""Candidate hidden units, along directions that the residuals and the present units suggest."""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.starts.basis import unit_weights

# Slopes of a tanh unit along a standardised direction.
_GENTLEST = 0.6
_STEEPEST = 3.0
_REACH = 2.0  # how many standard deviations from the mean a unit may be centred
_HESSIAN_DIRECTIONS = 3
_QUANTILE_ROWS = 200
_WINDOW = 0.1
_MOST_STEEPENING = 30


def propose(
    count: int,
    sources: Floats,
    moments: tuple[Floats, Floats],
    residual_moments: Floats,
    present: Floats,
    relevance: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Tanh units (1 + sources, count) at varied slopes and places.

    A quarter lie along single sources; a quarter along the present units and the residuals' principal Hessian
    directions (Li, 1992); a quarter along sums and differences of those; and a quarter anywhere.

    Parameters
    ----------
    count
    sources : (sources, n)
        A sample of the layer's inputs.
    moments
        The sources' mean and covariance.
    residual_moments : (1 + sources, 1 + sources)
        The sum over rows of residual times the products of the sources, the constant first.
    present : (sources, units)
        The incoming weights of the layer's units.
    relevance : (sources,)
        From 0 to 1. Sources that have faded still get their own candidates, or they could never return.
    rng
    """
    mean, covariance = moments
    size = len(mean)
    quarter = count // 4
    centring = np.vstack([-mean, np.eye(size)])
    hessian = centring.T @ residual_moments @ centring
    trend = centring.T @ residual_moments[0]
    suggested = [trend, _principal(hessian)]
    if np.ptp(relevance):
        suggested.append(relevance[:, None] * _principal(hessian * relevance * relevance[:, None]))
    pool = np.column_stack([*suggested, present])
    pool /= np.maximum(np.linalg.norm(pool, axis=0), 1e-300)
    curved, relevant = (
        np.argsort(-merit, kind="stable")[: quarter // 6] for merit in (abs(np.diag(hessian)), relevance)
    )
    axes = np.eye(size)[:, np.union1d(curved, relevant) if size > quarter // 3 else slice(None)]
    anywhere = relevance[:, None] * rng.normal(size=(size, count - 2 * quarter)) / np.linalg.norm(relevance)
    first, second = pool[:, rng.integers(pool.shape[1], size=(2, quarter))].swapaxes(0, 1)
    directions = np.hstack(
        [
            axes[:, np.arange(quarter) % axes.shape[1]],
            pool[:, np.arange(quarter) % pool.shape[1]],
            first + np.sign(rng.normal(size=quarter)) * second + 0.2 * anywhere[:, :quarter],
            anywhere[:, quarter:],
        ]
    )
    slopes = np.sign(rng.normal(size=count)) * np.exp(rng.uniform(np.log(_GENTLEST), np.log(_STEEPEST), count))
    units = unit_weights(directions, mean, covariance, slopes, rng.uniform(-_REACH, _REACH, count))
    units[:, ::3] = _where_rows_crowd(units[:, ::3], slopes[::3], sources, rng)
    return units


def _where_rows_crowd(units: Floats, slopes: Floats, sources: Floats, rng: np.random.Generator) -> Floats:
    """Move units to quantiles of the rows, and steepen them where rows crowd, as at the foot of a skewed input."""
    ordered = np.sort(units[1:].T @ sources[:, :_QUANTILE_ROWS], axis=1)
    shares = rng.uniform(_WINDOW, 1 - _WINDOW, len(ordered)) + np.array([[-_WINDOW], [0], [_WINDOW]])
    low, middle, high = ordered[np.arange(len(ordered)), (shares * ordered.shape[1]).astype(int)]
    # For normal rows the window spans at least 0.5 standard deviations. Tied rows span nothing, and change nothing.
    span = (high - low) / np.abs(slopes)
    steepening = np.clip(0.5 / np.where(span > 1e-6, span, np.inf), 1, _MOST_STEEPENING)
    return np.vstack([-middle, units[1:]]) * steepening


def _principal(matrix: Floats) -> Floats:
    """The eigenvectors of largest absolute eigenvalue, each with its largest entry positive."""
    values, vectors = np.linalg.eigh(matrix)
    vectors = vectors[:, np.argsort(-np.abs(values))[:_HESSIAN_DIRECTIONS]]
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
