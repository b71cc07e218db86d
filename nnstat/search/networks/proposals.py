"""Candidate hidden units, along directions that the residuals and the present units suggest."""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.search.numerics import TINY
from nnstat.starts.basis import unit_weights

# Slopes of a tanh unit along a standardised direction.
_GENTLEST = 0.5
_STEEPEST = 3.0
_REACH = 2.0  # how many standard deviations from the mean a unit may be centred
_HESSIAN_DIRECTIONS = 3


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
        From 0 to 1, by the prior. Mixtures of sources are drawn to the relevant ones.
    rng
    """
    mean, covariance = moments
    size = len(mean)
    quarter = count // 4
    centring = np.vstack([-mean, np.eye(size)])
    hessian = centring.T @ residual_moments @ centring
    trend = centring.T @ residual_moments[0]
    pool = np.column_stack([trend, relevance[:, None] * _principal(hessian * np.outer(relevance, relevance)), present])
    pool /= np.maximum(np.linalg.norm(pool, axis=0), TINY)
    # Each single source is tried at three places or more, so among many only the most curved are.
    axes = np.eye(size)[:, np.sort(np.argsort(-np.abs(np.diag(hessian)), kind="stable")[: quarter // 3])]
    anywhere = relevance[:, None] * rng.normal(size=(size, count - 2 * quarter)) / np.linalg.norm(relevance)
    first, second = pool[:, rng.integers(pool.shape[1], size=(2, quarter))].swapaxes(0, 1)
    directions = np.hstack(
        [
            axes[:, np.arange(quarter) % axes.shape[1]],
            pool[:, np.arange(quarter) % pool.shape[1]],
            first + np.sign(rng.normal(size=quarter)) * second + 0.3 * anywhere[:, :quarter],
            anywhere[:, quarter:],
        ]
    )
    slopes = np.sign(rng.normal(size=count)) * np.exp(rng.uniform(np.log(_GENTLEST), np.log(_STEEPEST), count))
    units = unit_weights(directions, mean, covariance, slopes, rng.uniform(-_REACH, _REACH, count))
    # A third are centred on a row, so that some lie where rows crowd, as at the foot of a skewed input.
    centres = sources[:, rng.integers(sources.shape[1], size=count)]
    units[0, ::3] = -np.sum(units[1:] * centres, axis=0)[::3]
    return units


def _principal(matrix: Floats) -> Floats:
    """The eigenvectors of largest absolute eigenvalue, each with its largest entry positive."""
    values, vectors = np.linalg.eigh(matrix)
    vectors = vectors[:, np.argsort(-np.abs(values))[:_HESSIAN_DIRECTIONS]]
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
