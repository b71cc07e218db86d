"""How much each observation moves the fit, by one linearised step at the fitted size and penalty."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from nnstat._util.arrays import Flags, Floats
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.inference.covariance.laplace import Laplace, jacobian_width
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.covariance.rules import InferenceRules


@dataclass(frozen=True, eq=False, repr=False)
class Influence:
    """Measures for one observation of each row that has weight, as `NeuralNetResults.get_influence` returns them.

    Attributes
    ----------
    hat_matrix_diag : ndarray
        The leverage, summed over outputs. Over all the observations it adds up to `edf`.
    resid_studentized : ndarray
        The Pearson residual over its standard deviation. With several outputs, the length of that vector.
    cooks_distance : tuple of ndarray
        Cook's distance and, as in statsmodels, the upper tail of an F distribution at it.
    index : Index
    resid : ndarray
        The Pearson residual over the root of the dispersion.
    resid_studentized_external : ndarray
        `resid_studentized` with any scale estimated without the row.
    """

    hat_matrix_diag: Floats
    resid_studentized: Floats
    cooks_distance: tuple[Floats, Floats]
    index: pd.Index
    resid: Floats
    resid_studentized_external: Floats

    def __repr__(self) -> str:
        return f"<Influence of {len(self.index)} rows: see summary_frame()>"

    @property
    def resid_studentized_internal(self) -> Floats:
        """OLS's name for `resid_studentized`."""
        return self.resid_studentized

    @property
    def dffits(self) -> tuple[Floats, float]:
        """How far each row moves its own fitted value, in standard errors, and the usual threshold."""
        hat = self.hat_matrix_diag
        with np.errstate(all="ignore"):
            return self.resid_studentized_external * np.sqrt(hat / (1 - hat)), 2 * np.sqrt(hat.mean())

    def of_rows(self, rows: Flags) -> "Influence":
        """The measures of the rows that a mask chooses."""
        return Influence(
            self.hat_matrix_diag[rows],
            self.resid_studentized[rows],
            (self.cooks_distance[0][rows], self.cooks_distance[1][rows]),
            self.index[rows],
            self.resid[rows],
            self.resid_studentized_external[rows],
        )

    def summary_frame(self) -> pd.DataFrame:
        """A table of cooks_d, standard_resid and hat_diag."""
        columns = self.cooks_distance[0], self.resid_studentized, self.hat_matrix_diag
        return pd.DataFrame(dict(zip(["cooks_d", "standard_resid", "hat_diag"], columns)), self.index)


def influence(
    posterior: Posterior, data: Data[Observations], rules: InferenceRules, df_resid: float, index: pd.Index
) -> Influence:
    """Measure every row, a block at a time."""
    network = posterior.network
    is_observed = rules.bread != rules.information
    local = (
        Laplace.at(network, data, observed=True).inverted()
        if is_observed
        else posterior.laplace(data, rules.dependence)
    )

    def on_block(block: Observations) -> Floats:
        part = network.evaluate(block)
        rows = part.rows
        family = part.family
        hats = local.leverages(part)
        if is_observed:  # its bread is the observed information, so its rows' weights must be
            observed = family.observed_information(part.outputs, rows.y) * rows.weights
            hats *= np.nan_to_num(observed / part.root**2).T
        residuals = family.pearson(part.outputs, rows.y) * np.sqrt(block.unit_weights / posterior.scale)
        values, vectors = np.linalg.eigh(hats)
        free = np.where(values < 1 - 1e-10, 1 - values, np.nan)
        squares = np.einsum("nik,in->nk", vectors, residuals) ** 2 / free
        sign = np.sign(residuals[0]) if len(residuals) == 1 else 1
        lengths = sign * np.sqrt([np.sum(residuals**2, axis=0), squares.sum(axis=1)])
        # A row's observed information, and so its leverage, can be negative. The distance that it moves the fit cannot.
        return np.array([values.sum(axis=1), *lengths, np.sum(squares * np.abs(values) / free, 1)])

    hat, plain, studentised, moved = joined(data, on_block, jacobian_width(network))
    cooks = moved / posterior.edf
    external = studentised
    df = df_resid * len(network.family.responses)
    if network.family.has_scale:
        with np.errstate(all="ignore"):
            external = studentised * np.sqrt((df - len(network.family.responses)) / (df - studentised**2))
    return Influence(hat, studentised, (cooks, special.fdtrc(posterior.edf, df_resid, cooks)), index, plain, external)
