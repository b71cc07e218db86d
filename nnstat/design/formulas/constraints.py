"""Linear constraints on named weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from nnstat._util.arrays import Floats
from nnstat.design.frames.containers import some


def read_constraints(constraints: Any, names: Sequence[str]) -> tuple[Floats, Floats]:
    """R and q of ``R @ params = q``, from text, a dict, R or (R, q). A labelled R is matched by name."""
    if isinstance(constraints, tuple) and len(constraints) == 2 and not isinstance(constraints[0], str):
        constraints = (_by_name(constraints[0], names), constraints[1])
    try:
        found = patsy.DesignInfo(list(names)).linear_constraint(_by_name(constraints, names))
    except (patsy.PatsyError, ValueError, TypeError) as error:
        raise ValueError(f"Cannot read the constraints on the {len(names)} weights {some(names)}: {error}") from None
    if not (np.isfinite(found.coefs).all() and np.isfinite(found.constants).all()):
        raise ValueError("The constraints have a NaN or infinite value.")
    return found.coefs, found.constants[:, 0]


def _by_name(matrix: Any, names: Sequence[str]) -> Any:
    frame = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
    if not isinstance(frame, pd.DataFrame) or frame.columns.inferred_type != "string":
        return matrix
    if unknown := frame.columns.difference(list(names)).tolist():
        raise ValueError(f"No weight is named {some(unknown)}.")
    return frame.reindex(columns=list(names), fill_value=0).to_numpy(float)
