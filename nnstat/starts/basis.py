"""Mayekawa's logistic basis: a systematic set of candidate hidden units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from nnstat._util.arrays import Floats, finite_matrix

SLOPES = (3.0, 2.0, 1.0)
SHIFTS = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0)
_PROBIT_TO_LOGIT = 1.7


@dataclass(frozen=True)
class LogisticBasis:
    """Candidate units, with ``values == expit([1, X] @ weights)``.

    Attributes
    ----------
    values : ndarray (rows, candidates)
    weights : ndarray (1 + inputs, candidates)
        In the units of `X`, with the biases in row 0.
    """

    values: Floats
    weights: Floats


def logistic_basis(X: ArrayLike, slopes: Sequence[float] = SLOPES, shifts: Sequence[float] = SHIFTS) -> LogisticBasis:
    """Expand inputs into logistic curves along each input and each principal component.

    Each standardised direction u gives ``expit(1.7 * slope * (u - shift))`` for every slope and shift.

    Parameters
    ----------
    X : array_like (rows, inputs)
        Constant columns give no candidates.
    slopes : sequence of float
    shifts : sequence of float
        In standard deviations from the mean.

    Returns
    -------
    LogisticBasis
        Candidates in the order direction, slope, shift.
    """
    inputs = finite_matrix(X, "X")
    slopes_ = finite_matrix(slopes, "slopes").ravel()
    shifts_ = finite_matrix(shifts, "shifts").ravel()
    ranges = np.ptp(inputs, axis=0)
    if not ranges.any():
        raise ValueError("X has no column that varies, so there is nothing to expand.")
    ranges[ranges == 0] = 1
    weights = basis_weights((inputs / ranges).T, np.ones(len(inputs)), slopes_, shifts_)  # squares could overflow
    weights[1:] /= ranges[:, None]
    return LogisticBasis(expit(weights[0] + inputs @ weights[1:]), weights)


def moments(inputs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean and covariance of feature-major inputs."""
    shares = weights / weights.sum(dtype=float)
    first = inputs[:, :1].astype(float)  # measured from one row, a constant is exactly zero
    centred = inputs - first
    mean = centred @ shares
    centred -= mean[:, None]
    centred *= np.sqrt(shares)
    return first[:, 0] + mean, centred @ centred.T


def basis_directions(covariance: Floats) -> Floats:
    """The inputs that vary and their principal components, as columns (inputs, directions).

    The row mean is appended before taking components, which keeps them from coinciding with orthogonal inputs.
    """
    sd = np.sqrt(np.diag(covariance))
    axes = np.eye(len(sd))[:, sd > 0] / sd[sd > 0]
    count = axes.shape[1]
    if count < 2:
        return axes
    extended = np.column_stack([axes, axes.mean(axis=1)])
    variances, vectors = np.linalg.eigh(extended.T @ covariance @ extended)
    leading = vectors[:, variances > 1e-10 * variances[-1]][:, ::-1][:, :count]
    # An eigenvector's sign is LAPACK's choice, so the first loading that is not zero is made positive.
    leading *= np.sign(leading[(np.abs(leading) > 1e-8).argmax(axis=0), np.arange(leading.shape[1])])
    return np.hstack([axes, extended @ leading])


def basis_weights(inputs: Floats, weights: Floats, slopes: ArrayLike = SLOPES, shifts: ArrayLike = SHIFTS) -> Floats:
    """The logistic weights (1 + inputs, candidates) of the basis, for feature-major inputs with row weights."""
    mean, covariance = moments(inputs, weights)
    return grid_weights(basis_directions(covariance), mean, covariance, slopes, shifts)


def grid_weights(directions: Floats, mean: Floats, covariance: Floats, slopes: ArrayLike, shifts: ArrayLike) -> Floats:
    """Logistic units at every slope and shift along each direction."""
    index, slope, shift = (
        grid.ravel() for grid in np.meshgrid(np.arange(directions.shape[1]), slopes, shifts, indexing="ij")
    )
    return unit_weights(directions[:, index], mean, covariance, _PROBIT_TO_LOGIT * slope, shift)


def unit_weights(directions: Floats, mean: Floats, covariance: Floats, slopes: Floats, shifts: Floats) -> Floats:
    """Weights, bias first, whose weighted sums are ``slope * (u - shift)`` for the standardised directions u."""
    variances = np.einsum("ic,ic->c", directions, covariance @ directions)
    scaled = directions * (slopes / np.sqrt(np.where(variances > 0, variances, np.inf)))
    return np.vstack([-mean @ scaled - slopes * shifts, scaled])
