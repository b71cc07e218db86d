"""What the fit is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from nnstat.arrays import Floats
from nnstat.fitting.noise import Dispersion
from nnstat.network.architecture import Architecture
from nnstat.standard.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Plan:
    """The options of one fit, in standardised terms.

    Attributes
    ----------
    architecture
        The network wanted. Its hidden layers are ignored if `choose_size`.
    scaling
    choose_size
    penalty
        None to estimate it. The linear model is then penalised only if the data cannot do without.
    start
        A method, or weights.
    maxiter
        The most steps in the final refinement; None for the default.
    dispersion
    balance
        Whether to weight several responses by their inverse residual variances.
    estimate_alpha
        Whether to estimate a negative binomial's alpha.
    report
        Called with the size of each network as it is fitted.
    """

    architecture: Architecture
    scaling: Scaling
    choose_size: bool
    penalty: float | None
    start: Literal["search", "maxr"] | Floats
    maxiter: int | None
    dispersion: Dispersion
    balance: bool
    estimate_alpha: bool
    report: Callable[[tuple[int, ...]], None]
