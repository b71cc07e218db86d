"""How much each observation moves the fit, by one linearised step at the fitted size and penalty."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from nnstat.arrays import Floats
from nnstat.blocks import map_blocks
from nnstat.inference.covariance import Estimate, Robust, blocks_for, bread_root, inverse_root, is_glm
from nnstat.inference.sandwich import leverages
from nnstat.standard.prepare import Observations


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    """Measures for one observation of each row, as `NeuralNetResults.get_influence` returns them.

    Attributes
    ----------
    hat_matrix_diag : ndarray
        The leverage, summed over outputs. Over all the observations it adds up to `edf`.
    resid_studentized : ndarray
        The Pearson residual over its standard deviation. With several outputs, the length of that vector.
    cooks_distance : tuple of ndarray
        Cook's distance and, as in statsmodels, the upper tail of an F distribution at it.
    index : Index
    """

    hat_matrix_diag: Floats
    resid_studentized: Floats
    cooks_distance: tuple[Floats, Floats]
    index: pd.Index

    def __repr__(self) -> str:
        return f"<Influence of {len(self.index)} rows: see summary_frame()>"

    @property
    def resid_studentized_internal(self) -> Floats:
        """OLS's name for `resid_studentized`."""
        return self.resid_studentized

    def summary_frame(self) -> pd.DataFrame:
        """A table of cooks_d, standard_resid and hat_diag."""
        columns = self.cooks_distance[0], self.resid_studentized, self.hat_matrix_diag
        return pd.DataFrame(dict(zip(["cooks_d", "standard_resid", "hat_diag"], columns)), self.index)


def influence(estimate: Estimate, data: Observations, robust: Robust, df_resid: float, index: pd.Index) -> Influence:
    """Measure every row, a block at a time."""
    network = estimate.network
    root = bread_root(network, data, inverse_root(estimate, data, robust))

    def on_block(block: slice) -> Floats:
        patch = network.patch(data[block])
        rows, family, hats = patch.rows, patch.family, leverages(patch, root)
        if is_glm(network):  # its bread is the observed information, so its rows' weights must be
            observed = family.observed_information(patch.outputs, rows.y) * rows.weights
            hats *= np.nan_to_num(observed / patch.root**2).T
        weights = np.where(rows.counts > 0, rows.weights / rows.counts, 0)
        residuals = family.pearson(patch.outputs, rows.y) * np.sqrt(weights / estimate.scale)
        values, vectors = np.linalg.eigh(hats)
        free = np.where(values < 1 - 1e-10, 1 - values, np.nan)
        squares = np.einsum("nik,in->nk", vectors, residuals) ** 2 / free
        sign = np.sign(residuals[0]) if len(residuals) == 1 else 1
        return np.array([values.sum(axis=1), sign * np.sqrt(squares.sum(axis=1)), np.sum(squares * values / free, 1)])

    hat, studentised, moved = np.hstack(list(map_blocks(on_block, blocks_for(network, data))))
    cooks = moved / estimate.edf
    return Influence(hat, studentised, (cooks, special.fdtrc(estimate.edf, df_resid, cooks)), index)
