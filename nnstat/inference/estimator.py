"""The answers to questions about a fit's variables: corrected for shrinkage, or the fitted function's own."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import Data, joined
from nnstat.data.observations import Observations
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.fitting.new_groups import MarginalReadout
from nnstat.inference.averages.concurvity import exact_curves
from nnstat.inference.averages.counterfactuals import Averager
from nnstat.inference.averages.estimands import Estimand
from nnstat.inference.averages.population import Population
from nnstat.inference.covariance.delta import pooled
from nnstat.inference.covariance.estimates import Estimates
from nnstat.inference.covariance.laplace import jacobian_width
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.covariance.rules import InferenceRules
from nnstat.inference.debiasing.candidates import VariablePair
from nnstat.inference.debiasing.dictionary import Roles, choose_dictionary
from nnstat.inference.debiasing.one_step import Correction, Functionals, correct
from nnstat.inference.debiasing.variance import on_outputs

_NOTHING = Estimates(np.zeros(0), np.zeros((0, 0)), np.zeros(0))
_VARIANCE_STEP = 1e-3  # of a standard error
_KEPT = 3  # corrections, each as large as a covariance matrix


@dataclass(frozen=True, eq=False)
class EffectEstimator:
    """A fitted function with its rows.

    Attributes
    ----------
    network, population, data, rules
    has_network
        Whether the model lets unmarked terms curve and interact.
    evening
        What gives the rows the weights under which estimates are corrected, if those are not the fit's.
    """

    network: Network
    population: Population
    data: Data[Observations]
    rules: InferenceRules
    has_network: bool
    evening: Callable[[Observations], Observations] | None = None
    _corrections: dict[frozenset[VariablePair], Correction] = field(default_factory=dict)

    @cached_property
    def nonlinear(self) -> set[str]:
        """The variables along which the fit was free to be nonlinear."""
        terms = self.population.design.terms
        return {
            v for t in terms if t.kind.is_nonlinear or t.kind.may_interact and self.has_network for v in t.variables
        }

    @cached_property
    def exact_curves(self) -> list[tuple[str, str]]:
        """The pairs of variables of which the second is a function of the first, and one may be nonlinear."""
        return exact_curves(self.population, self.nonlinear) if self.nonlinear else []

    def _breaks_a_curve(self, roles: Roles) -> bool:
        """Whether a question moves one of such a pair without the other."""
        return any((first in roles.changed) != (second in roles.changed) for first, second in self.exact_curves)

    def correction(self, asked: Collection[VariablePair] = ()) -> Correction:
        """The wider model, with the products of some pairs of variables."""
        key = frozenset(asked)
        kept = self._corrections
        if key not in kept:
            network = self.network
            design = self.population.design
            dictionary = choose_dictionary(network, design, self.population.fair, self.data.nobs, self.has_network, key)
            if len(kept) == _KEPT:
                del kept[list(kept)[-1]]
            rules = self.rules
            data = self._evened(self.data)
            kept[key] = correct(network, design, dictionary, data, self.data, rules.dependence, rules.dispersion)
        return kept[key]

    def _evened(self, data: Data[Observations]) -> Any:
        return data if self.evening is None else data.transformed(self.evening)

    def correction_for(self, asked: Sequence[Roles]) -> Correction:
        """The wider model that some questions need."""
        pairs = {pair for roles in set(asked) for pair in product(roles.changed, roles.given) if pair[0] != pair[1]}
        return self.correction(pairs if self.has_network else ())

    def values(self, estimand: Estimand, readout: Readout, network: Network) -> Floats:
        """A network's own numbers."""
        return estimand.numbers(lambda rows, asked: Averager(network, rows, readout).values(asked))[:, 0]

    def linearised(self, estimand: Estimand, readout: Readout, network: Network) -> tuple[Floats, Floats]:
        """A network's own numbers (E,), NaN where there are none, and their finite gradients (P, E)."""
        is_exact = not self.rules.debias
        found = estimand.numbers(lambda rows, asked: Averager(network, rows, readout).with_gradients(asked, is_exact))
        exists = np.isfinite(found).all(axis=1)
        return np.where(exists, found[:, 0], np.nan), np.where(exists, found[:, 1:].T, 0)

    def corrected(self, estimand: Estimand, readout: Readout) -> tuple[Estimates, Floats]:
        """The corrected numbers, and those from which the step was taken."""
        if not estimand.roles:
            return _NOTHING, np.zeros(0)
        correction = self.correction_for(estimand.roles)
        values, gradients = self.linearised(estimand, readout, correction.network)
        found = correction.corrected(Functionals(np.nan_to_num(values), gradients, estimand.roles))
        is_broken = np.array([self._breaks_a_curve(roles) for roles in estimand.roles])
        return found.estimates.without(found.unknown | is_broken | np.isnan(values)), values

    def with_variance_errors(
        self, found: Estimates, estimand: Estimand, readout: Readout, posterior: Posterior
    ) -> Estimates:
        """Corrected numbers, with the errors that the random effects' covariances give them."""
        gradients = self.linearised(estimand, readout, posterior.network)[1]
        errors = self._by_variances(estimand, readout, posterior, gradients)
        return found if errors is None else replace(found, covariance=found.covariance + errors[0].T @ errors[0])

    def step(self, estimand: Estimand, readout: Readout, rows: Observations) -> Callable[[Network, Any], Floats]:
        """What gives the correction of a refit's numbers, from its residuals on some rows and their multipliers."""
        correction = self.correction_for(estimand.roles)
        wider = correction.network
        rows = self._evened(rows)
        rho = correction.step(Functionals(*self.linearised(estimand, readout, wider), estimand.roles)).rho
        changes = joined(rows, lambda block: next(on_outputs([rho], wider.evaluate(block))), jacobian_width(wider))

        def step(network: Network, times: Any) -> Floats:
            part = network.evaluate(rows)
            ancillary = network.family.ancillary_scores(part.outputs, part.rows.y) @ (rows.weights * times)
            return np.tensordot(changes, part.score * times) + rho.ancillary @ ancillary

        return step

    def _by_variances(
        self, estimand: Estimand, readout: Readout, posterior: Posterior, gradients: Floats
    ) -> tuple[Floats, Floats] | None:
        """The changes (k, E) that errors in the random effects' covariances make: in all, and by the weights."""
        network = posterior.network
        errors = posterior.variance_errors
        if errors is None or posterior.elimination is None:
            return None
        through_weights = errors.moves.T @ posterior.elimination.reduced(gradients)
        if not isinstance(readout, MarginalReadout):
            return through_weights, through_weights
        shifted = errors.shifted(network, posterior.scale, _VARIANCE_STEP)
        start, *moved = (self.values(estimand, replace(readout, groups=each), network) for each in shifted)
        direct = [(values - start) / _VARIANCE_STEP for values in moved]
        return through_weights + np.nan_to_num(np.reshape(direct, through_weights.shape)), through_weights

    def plain(self, estimand: Estimand, readout: Readout, posteriors: Sequence[Posterior], df: float) -> Estimates:
        """The fitted function's own numbers, by the delta method."""
        if not estimand.roles:
            return _NOTHING
        found: list[Estimates] = []

        def moments(posterior: Posterior) -> tuple[Floats, Floats]:
            values, gradients = self.linearised(estimand, readout, posterior.network)
            covariance, is_known = _covariance(posterior, gradients)
            dfs = np.full(len(values), float(df))
            if self.rules.satterthwaite and np.isfinite(df) and posterior.variance_errors:
                dfs = posterior.satterthwaite(gradients)
            if (errors := self._by_variances(estimand, readout, posterior, gradients)) is not None:
                covariance += errors[0].T @ errors[0] - errors[1].T @ errors[1]
            estimates = Estimates(values, covariance, dfs, is_exact=True, shares_df=not self.rules.satterthwaite)
            found.append(estimates.without(np.isnan(values) | ~is_known & np.isfinite(posterior.scale)))
            return found[-1].values, found[-1].errors ** 2

        errors = pooled(moments, posteriors)[1]
        own = found[0]
        widening = np.where(own.errors > 0, errors / own.errors, 1)
        return replace(own, covariance=own.covariance * np.outer(widening, widening))


def _covariance(posterior: Posterior, gradients: Floats) -> tuple[Floats, Floats]:
    """The covariance of functions of the estimates and random effects, and which of them the data determine."""
    elimination = posterior.elimination
    own = gradients[posterior.network.n_estimates :]
    reduced = gradients if elimination is None else elimination.reduced(gradients)
    whitened = posterior.factor.T @ reduced
    given = 0 if elimination is None else posterior.scale * own.T @ elimination.inverse.solve(own)
    return whitened.T @ whitened + given, posterior.identified(reduced)
