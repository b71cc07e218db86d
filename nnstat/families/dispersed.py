"""What the families share that keep their dispersion among their ancillary parameters."""

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families.linked import LinkedMean


class Dispersed(LinkedMean):
    """One continuous response, with each row's relative precision beneath it.

    These likelihoods are not a power of the precision, so a variance weight cannot simply multiply them.
    """

    is_continuous = True

    def weighted(self, endog: Floats, precisions: Floats | None) -> tuple[Floats, Floats | None]:
        if precisions is None:
            return np.vstack([endog[0], endog[1] if len(endog) > 1 else np.ones(endog.shape[1])]), None
        before = endog[1] if len(endog) > 1 else 1
        return np.vstack([endog[0], before * np.where(precisions > 0, precisions, 1)]), (precisions > 0) * 1.0

    def reweighted(self, y: Floats, weights: Floats, precisions: Floats) -> tuple[Floats, Floats]:
        return np.vstack([y[:-1], y[-1] * precisions]).astype(y.dtype), weights

    def precisions(self, endog: Floats, weights: Floats) -> Floats:
        return endog[1]

    def observed(self, endog: Floats) -> Floats:
        return endog[:1]
