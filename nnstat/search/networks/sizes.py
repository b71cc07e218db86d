"""Choose a network's size by forward selection.

It grows while the criterion falls by enough to repay the effort, and moves to more rows when it stops or has outgrown
its sample.
"""

import numpy as np

from nnstat._util.effort import MEDIUM_SAMPLE
from nnstat.fitting.fit import Trial
from nnstat.search.candidate import Candidate
from nnstat.search.criteria import criterion, edf_multiplier, gain, margin
from nnstat.search.networks.growth import deepened, stride, widened
from nnstat.search.networks.refinement import carry
from nnstat.search.networks.subsamples import Subsamples

MOST_UNITS = 64  # in a layer
MOST_MEMBER_WEIGHTS = 1200
_MOST_WEIGHTS = 5000
_SMALL = 8  # units
_DEEP_VALUES = 10  # a second layer needs so many for each effective parameter
_EXACT_UNITS = 160  # growth ends when the residual sd is under (units / this)^2 of the response's: 1% at 16 units


def trial(candidate: Candidate, member: str) -> Trial:
    """A line of the path."""
    deviance = float(candidate.evaluation.deviance[0])
    return Trial(candidate.hidden, candidate.n_rows, candidate.total_edf, deviance, criterion(candidate), member, 0.0)


class SizeSearch:
    """The search for one network's size.

    Attributes
    ----------
    trials
        Every size tried.
    """

    _is_done: bool

    def __init__(self, subsamples: Subsamples, name: str, rng: np.random.Generator) -> None:
        self.trials: list[Trial] = []
        self._subsamples = subsamples
        self._name = name
        self._rng = rng

    def run(self, start: Candidate) -> Candidate:
        """The best network, on all the rows."""
        best = self._grow(start)
        for size in self._subsamples.after(start):
            best = carry(best, self._subsamples, size)
            best = self._record(best) if self._is_done else self._grow(best)
        return best

    def _record(self, candidate: Candidate) -> Candidate:
        self.trials.append(trial(candidate, self._name))
        return candidate

    def _grow(self, candidate: Candidate) -> Candidate:
        """Grow on one sample."""
        best = self._record(candidate)
        while candidate is best and not self._subsamples.is_outgrown(best) and _may_grow(best):
            candidate = self._next(self._subsamples.place(best))
            if _earned(candidate, best) > margin(candidate):
                best = candidate
        # A size that a medium sample turned down gains too little to repay steps on four times the rows.
        self._is_done = candidate is not best and best.n_rows >= MEDIUM_SAMPLE
        return best

    def _next(self, candidate: Candidate) -> Candidate:
        """The next size: a wider network, or, if it does clearly better, a deeper one."""
        depth = _growing_layer(candidate)
        wider = self._record(widened(candidate, depth, _stride(candidate, depth), self._rng))
        if len(candidate.hidden) > 1 or candidate.hidden[0] < _SMALL or candidate.cells < _DEEP_VALUES * candidate.edf:
            return wider
        deeper = deepened(candidate, MOST_UNITS, self._rng)
        if not np.isfinite(deeper.evaluation.deviance[0]):  # beside an offset, it may start outside the family's range
            return wider
        deeper = deeper.fit(1)
        if not np.isfinite(deeper.penalty).all():  # a wild response has overflowed the information
            return wider
        deeper = self._record(widened(deeper, 1, max(1, candidate.hidden[0] // 2 - deeper.hidden[1]), self._rng))
        return deeper if _lead(deeper, wider) > margin(deeper) else wider


def _lead(candidate: Candidate, best: Candidate) -> float:
    """The `gain` of one size over another. A larger one that fits more noise pays for that on all its parameters."""
    rise = max(1 - edf_multiplier(best) / edf_multiplier(candidate), 0)
    return gain(candidate, best) - 2 * best.total_edf * rise


def _earned(candidate: Candidate, best: Candidate) -> float:
    """The `_lead`, but for any part that comes from a rise in the decay, which is no reason to grow further."""
    return _lead(candidate, best) - 2 * max(best.edf - candidate.edf, 0)


def _may_grow(candidate: Candidate) -> bool:
    depth = _growing_layer(candidate)
    plan = candidate.plan
    larger = candidate.evaluation.predictor.widened(depth, _stride(candidate, depth))
    most = min(_MOST_WEIGHTS, candidate.cells / 2 if plan.penalty == 0 else np.inf)
    if plan.is_default and sum(candidate.hidden) >= 2 * _SMALL:
        most = MOST_MEMBER_WEIGHTS
    is_exact = np.sqrt(candidate.unexplained) < (sum(candidate.hidden) / _EXACT_UNITS) ** 2
    return larger.n_params <= most and max(larger.hidden) <= MOST_UNITS and not is_exact


def _stride(candidate: Candidate, depth: int) -> int:
    """A small member doubles, since its exact size matters little."""
    width = candidate.hidden[depth]
    return width if candidate.plan.is_default and width <= _SMALL else stride(width)


def _growing_layer(candidate: Candidate) -> int:
    """A second layer keeps to about half the first."""
    return int(len(candidate.hidden) > 1 and 2 * candidate.hidden[1] < candidate.hidden[0])
