"""The random effects of levels that a fit has not seen, and averages over them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.stats import qmc

from nnstat._util.arrays import Floats
from nnstat._util.blocks import added
from nnstat._util.quadrature import REACH, Lattice, hermite_rule
from nnstat.families import Family
from nnstat.families.readout import Readout
from nnstat.fitting.network import Network
from nnstat.predictor.random import RandomTerm

_MOST_NODES = 256
_LEAST_POINTS = 2.5  # on each axis of Gauss's rule
_POINTS_PER_SD = 14
_POINTS_NEAR_POLE = 3
_COLUMNS_AT_ONCE = 2048  # few rows are evaluated at several nodes side by side, which saves the cost of the calls
_POINTS_PER_NODE = 256  # a row is weighed against so many points of a lattice in the time that a readout takes once

_Method = Callable[[Readout, Floats], tuple[Floats, ...]]


@dataclass(frozen=True, eq=False)
class NewGroups:
    """Random terms, with the covariance (inputs, inputs) of the coefficients that each has for a level."""

    terms: tuple[RandomTerm, ...]
    covariances: tuple[Floats, ...]

    @classmethod
    def of(cls, network: Network, scale: float) -> "NewGroups":
        """A network's random terms, given its dispersion."""
        predictor = network.predictor
        variances = [scale * network.inflation / network.all_penalty[where.start] for where in predictor.random_slices]
        terms = tuple(term.at_mean() for term in predictor.random)
        return cls(terms, tuple(variance * term.factor @ term.factor.T for term, variance in zip(terms, variances)))

    def sds(self, x: Floats) -> Floats | None:
        """The standard deviation (n,) that new levels add to each output; None if no row has a new level."""
        if not any((x[term.row] < 0).any() for term in self.terms):
            return None
        variances = np.zeros(x.shape[1])
        for term, covariance in zip(self.terms, self.covariances):
            variances += np.sum(x[term.inputs] * (covariance @ x[term.inputs]), axis=0) * (x[term.row] < 0)
        return np.sqrt(np.maximum(variances, 0))


@cache
def averaging_rule(n_outputs: int, step: float = 0.5) -> tuple[Floats, Floats]:
    """Standard normal nodes (K, outputs) and their weights.

    For one output it is the trapezoid rule with this `step`, which unlike Gauss's stays exact for a steep logistic.
    """
    if n_outputs == 1:
        nodes = np.arange(-REACH, REACH + step / 2, step)
        return nodes[:, None], np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    if n_outputs <= 3:
        return hermite_rule((int((_MOST_NODES + 0.5) ** (1 / n_outputs)),) * n_outputs)
    half = qmc.MultivariateNormalQMC(np.zeros(n_outputs), seed=0).random(_MOST_NODES // 2)
    return np.vstack([half, -half]), np.full(_MOST_NODES, 1 / _MOST_NODES)


def _rule_for(family: Family, sds: Floats) -> tuple[Floats, Floats]:
    """`averaging_rule`, or Gauss's where the effects are small enough for it to give six digits on half the nodes.

    Across a pole there is no mean, so a short rule stands for its expansion in the effects' first five moments.
    """
    n_outputs = family.n_outputs
    if family.has_pole:
        return hermite_rule((_POINTS_NEAR_POLE,) * n_outputs)
    rule = averaging_rule(n_outputs)
    points = np.ceil(_LEAST_POINTS + _POINTS_PER_SD * sds.max())
    return hermite_rule((int(points),) * n_outputs) if points < (len(rule[1]) / 2) ** (1 / n_outputs) else rule


@dataclass(frozen=True, eq=False)
class MarginalReadout(Readout):
    """A readout that is averaged over the random effects of new levels: a population average, as in a GEE.

    Its `linked` values are still those of a level whose effects are zero.

    Attributes
    ----------
    groups
    sds
        Those of `groups`, once the rows are known.
    tiled
        The conditional readout for `copies` of those rows side by side.
    """

    groups: NewGroups | None = None
    sds: Floats | None = None
    tiled: Readout | None = None
    copies: int = 1

    @cached_property
    def _conditional(self) -> Readout:
        return Readout(self.family, self.which, given=self.given)

    def on_rows(self, x: Floats) -> Readout:
        assert self.groups is not None
        readout = super().on_rows(x)
        assert isinstance(readout, MarginalReadout)
        if (sds := self.groups.sds(x)) is None:
            return readout
        count = len(_rule_for(self.family, sds)[1])
        copies = max(k for k in range(1, count + 1) if k == 1 or count % k == 0 and k * len(sds) <= _COLUMNS_AT_ONCE)
        return replace(readout, sds=sds, tiled=self._conditional.on_rows(np.tile(x, copies)), copies=copies)

    def _averages(self, method: _Method, outputs: Floats) -> list[Floats]:
        if self.sds is None or self.tiled is None:
            return list(method(self._conditional, outputs))
        nodes, weights = _rule_for(self.family, self.sds)
        reads_rows = self.quantity is not None and self.quantity.on_rows is not None
        if len(outputs) > 1 and not (reads_rows or self.family.has_pole):
            lattice = Lattice(outputs, self.sds)
            if lattice.size <= len(nodes) * min(outputs.shape[-1], _POINTS_PER_NODE):
                return list(map(lattice.averages, method(self._conditional, lattice.points)))
        parts = []
        for start in range(0, len(nodes), self.copies):
            batch = slice(start, start + self.copies)
            moved = outputs[:, None] + nodes[batch].T[:, :, None] * self.sds
            found = method(self.tiled, moved.reshape(len(outputs), -1))
            shape = self.copies, outputs.shape[-1]
            parts.append(tuple(weights[batch] @ each.reshape(*each.shape[:-1], *shape) for each in found))
        return list(added(iter(parts)))

    def values(self, outputs: Floats) -> Floats:
        [values] = self._averages(lambda readout, moved: (readout.values(moved),), outputs)
        return np.log(np.abs(values)) if self.logarithm else values

    def linearised(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        values, slopes, by_ancillary = self._averages(Readout.linearised, outputs)
        if self.logarithm:
            return np.log(np.abs(values)), slopes / values, by_ancillary / values
        return values, slopes, by_ancillary

    def slopes(self, outputs: Floats) -> Floats:
        return self.linearised(outputs)[1]

    def ancillary_slopes(self, outputs: Floats) -> Floats:
        return self.linearised(outputs)[2]

    def linked(self, outputs: Floats) -> tuple[Floats, Floats, Floats]:
        return self._conditional.linked(outputs)
