"""What the fit is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.fitting.network import Network
from nnstat.fitting.noise import Dispersion
from nnstat.predictor.layout import Component, Predictor
from nnstat.search.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Plan:
    """The options of one fit, in standardised terms.

    Attributes
    ----------
    shape
        A network of the form wanted, marked terms included. Its hidden layers are ignored if `choose_size`.
    predictor
        The part of that which reads the unmarked terms, and which the search grows.
    choose_size
    penalty
        None to estimate it. The linear model is then penalised only if the data cannot do without.
    start
        A method, or the weights and random effects of `shape`.
    maxiter
        The most steps in the final refinement; None for the default.
    dispersion
    balance
        Whether to weight several responses by their inverse residual variances.
    report
        Called with the size of each network as it is fitted.
    average
        Whether the default fit averages its members, or keeps the best.
    recipe
    lags
        How far apart in time errors may be correlated.
    must_be_nonlinear
        Whether the linear model has been rejected, and so may not be chosen.
    offset_edf
        The effective parameters that went into the offset.
    fast_update
        Whether a network shrinks inputs out quickly. That suits a few strong inputs, but loses many weak ones before
        any unit has found their use.
    splines
        The rows of x that are the columns of a basis. They get no curves of their own.
    tied
        The rows of x whose terms share a variable with another term, as those of ``x * g`` do.
    """

    shape: Network
    predictor: Predictor
    choose_size: bool
    penalty: float | None
    start: Literal["search", "maxr"] | Floats
    maxiter: int | None
    dispersion: Dispersion
    balance: bool
    report: Callable[[tuple[int, ...]], None]
    average: bool = True
    recipe: Recipe = Recipe()
    offset_edf: float = 0.0
    fast_update: bool = True
    lags: int = 0
    must_be_nonlinear: bool = False
    splines: tuple[int, ...] = ()
    tied: tuple[int, ...] = ()

    @property
    def is_saturated(self) -> bool:
        """Whether the unmarked inputs are one factor, so that a network could add nothing to the linear model."""
        size = self.predictor.n_inputs
        return bool(self.shape.scaling.factors[:size].all() and not np.ptp(self.shape.scaling.groups[:size]))

    @property
    def is_default(self) -> bool:
        """Whether everything is left to the data. A penalty, a start or skip weights ask for the papers' network."""
        is_free = self.choose_size and self.penalty is None and isinstance(self.start, str) and self.start == "search"
        return is_free and len(self.predictor.components) == 1 and self.predictor.n_inputs > 0

    @property
    def marked(self) -> tuple[Component, ...]:
        """The components of the marked terms."""
        return self.shape.predictor.components[len(self.predictor.components) :]

    @property
    def linear_predictor(self) -> Predictor:
        """The model in which the unmarked terms are linear."""
        return replace(self.shape.predictor, components=(*self.predictor.linear.components, *self.marked))
