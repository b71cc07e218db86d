"""Independent rows, with the family's variance or with any (White, 1980; MacKinnon and White, 1985)."""

from dataclasses import dataclass

import numpy as np

from nnstat._util.arrays import Floats, Integers
from nnstat.data.base import Data
from nnstat.data.observations import Observations
from nnstat.inference.covariance.dependence.base import Dependence, residual_factor
from nnstat.inference.covariance.dependence.influence_values import InfluenceValues, Meat, row_sums
from nnstat.inference.covariance.laplace import Laplace, jacobian_width

_LEVERAGE_POWERS = {"HC2": -0.5, "HC3": -1}


@dataclass(frozen=True, eq=False)
class Independent(Dependence):
    """The weights' errors follow the family's variance. Those of debiased estimates are robust all the same."""

    is_robust = False
    links_rows = False

    @property
    def cov_type(self) -> str:
        return "nonrobust"

    def influence_meats(self, values: InfluenceValues, data: Data[Observations], df_resid: float) -> list[Meat]:
        return [
            Meat(sums.seen + sums.unseen, sums.total, 0 * sums.squares if values.is_bounded else sums.squares, df_resid)
            for sums in row_sums(values, data)
        ]

    def score_df(self, nobs: float, edf: float, outputs: int) -> float:
        return nobs * outputs - edf

    def resampled_ways(self) -> tuple[Integers, ...]:
        return ()

    def fold_groups(self) -> Integers | None:
        return None


@dataclass(frozen=True, eq=False)
class Heteroskedastic(Independent):
    """Each row has a variance of its own. `kind` is "HC0", "HC1", "HC2" or "HC3"."""

    is_robust = True
    allows_for = "heteroskedasticity"

    kind: str

    @property
    def cov_type(self) -> str:
        return self.kind

    def score_covariance(self, laplace: Laplace, data: Data[Observations], bread: Floats | None = None) -> Floats:
        network = laplace.network
        power = _LEVERAGE_POWERS.get(self.kind)

        def on_block(block: Observations) -> Floats:
            part = network.evaluate(block)
            seeds = None
            if power:  # the residuals times (I - H)^power
                leverages, vectors = np.linalg.eigh(laplace.leverages(part))
                stretch = np.maximum(1 - leverages, 1e-10) ** power
                residuals = part.family.pearson(part.outputs, part.rows.y) * np.sqrt(block.weights)
                seeds = np.einsum("min,nik,nk,njk,jn->mn", part.root, vectors, stretch, vectors, residuals)
            scores = laplace.scores(part, seeds) / np.sqrt(block.safe_counts)  # a row's observations are independent
            return scores @ scores.T

        return data.sum(on_block, jacobian_width(network))

    def meat(self, laplace: Laplace, data: Data[Observations], edf: float, jackknife: bool) -> Floats:
        factor = residual_factor(data.nobs, edf) if self.kind == "HC1" else 1.0
        return factor * self.score_covariance(laplace, data)

    def score_df(self, nobs: float, edf: float, outputs: int) -> float:
        return nobs - edf / outputs
