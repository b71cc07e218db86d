"""Names for array types, and the check for arrays given straight to the mathematics."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[Any]
Integers = NDArray[Any]
Flags = NDArray[Any]


def finite_matrix(values: ArrayLike, name: str) -> Floats:
    """Finite numbers as a matrix, a vector being one column; otherwise a ValueError that names the argument."""
    try:
        matrix = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from None
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise ValueError(f"{name} must be a non-empty vector or matrix, but has shape {matrix.shape}.")
    matrix = matrix.reshape(len(matrix), -1)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name} has a NaN or infinite value at row {row}, column {column}.")
    return matrix
