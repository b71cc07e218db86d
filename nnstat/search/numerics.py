"""Guards against rounding. None of them is meant to change a fit."""

import numpy as np

TINY = float(np.finfo(np.float32).tiny)  # keeps 0 / 0 at 0, in either precision
RIDGE = 1e-6  # relative to the diagonal: above the rounding of cross-products in single precision
