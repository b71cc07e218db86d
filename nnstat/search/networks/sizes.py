"""Choose a network's size along its growth path.

It grows while the criterion falls by enough to repay the effort, and moves to more rows when it stops or has outgrown
its sample.
"""

import numpy as np

from nnstat.fitting.fit import Trial
from nnstat.search.candidate import Candidate
from nnstat.search.criteria import criterion, gain, margin, minus_two_loglike
from nnstat.search.networks.growth import ROUNDS, deepened, stride, widened
from nnstat.search.networks.refinement import carry
from nnstat.search.networks.subsamples import Subsamples

MOST_UNITS = 64  # in a layer
_MOST_WEIGHTS = 5000
_MOST_MEMBER_WEIGHTS = 1200
# Beyond a medium size, the last gain must promise that the next one pays.
_SMALL = 8
_MEDIUM = 13
_PATIENCE = 3  # the failures in a row that end the growth of a network that stands alone
# A doubtful gain on a smaller sample can wait for more rows.
_SAMPLE_CAUTION = 4
_TELLING_ROWS = 20_000
_COSTLY_CELLS = 3e6  # with a larger Jacobian, a size that starts badly is not pursued
_DEEP_CELLS = 10  # a second layer needs so many values a parameter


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

    def __init__(self, subsamples: Subsamples, name: str, rng: np.random.Generator) -> None:
        self.trials: list[Trial] = []
        self._subsamples = subsamples
        self._name = name
        self._rng = rng
        self._was_paying = self._may_deepen = True

    def run(self, start: Candidate) -> Candidate:
        """The best network, on all the rows."""
        best = self._grow(start)
        for size in self._subsamples.after(start):
            # What a telling sample did not ask for is too little to repay steps on four times the rows.
            is_done = best.n_rows >= _TELLING_ROWS and not self._was_paying
            best = carry(best, self._subsamples, size)
            best = self._record(best) if is_done else self._grow(best)
        return best

    def _record(self, candidate: Candidate) -> Candidate:
        self.trials.append(trial(candidate, self._name))
        return candidate

    def _grow(self, candidate: Candidate) -> Candidate:
        """Grow on one sample."""
        is_sample = bool(self._subsamples.after(candidate)) and candidate.n_rows < _TELLING_ROWS
        best = self._record(candidate)
        last_gain = np.inf
        self._may_deepen = True
        failures = 0
        patience = 1 if candidate.plan.is_default else _PATIENCE
        while failures < patience and not self._subsamples.is_outgrown(best) and _may_grow(candidate, last_gain):
            candidate = self._next(self._subsamples.place(candidate), best, is_paying=not failures)
            last_gain = gain(candidate, best)
            # A criterion that falls only because the decay has risen is no reason to grow further.
            earned = min(last_gain, minus_two_loglike(best) - minus_two_loglike(candidate))
            pays = earned > margin(candidate, sum(candidate.hidden)) * (_SAMPLE_CAUTION if is_sample else 1)
            failures = 0 if pays else failures + 1
            # Among others, a network that is somewhat too large does more good than one that is too small.
            least = -candidate.plan.recipe.overshoot * best.edf if candidate.plan.is_default else margin(candidate)
            if pays or last_gain > least and not is_sample:
                best = candidate
        self._was_paying = not failures
        return best

    def _next(self, candidate: Candidate, best: Candidate, is_paying: bool) -> Candidate:
        """The next size: a wider network, or, if it does clearly better, a deeper one."""
        depth = _growing_layer(candidate)
        recipe = candidate.plan.recipe
        step = _stride(candidate, depth)
        if candidate.n_rows * candidate.evaluation.params.size > _COSTLY_CELLS:
            wider = widened(candidate, depth, step, self._rng, rounds=1)
            wider = wider.fit(ROUNDS - 1) if gain(wider, best) > 0 else wider
        else:
            wider = widened(candidate, depth, step, self._rng)
        self._record(wider)
        is_rich = candidate.hidden[0] >= recipe.deep_units and candidate.cells >= _DEEP_CELLS * candidate.edf
        if not (self._may_deepen and is_paying and is_rich and len(candidate.hidden) == 1):
            return wider
        deeper = deepened(candidate, MOST_UNITS, self._rng)
        if not np.isfinite(deeper.evaluation.deviance[0]):  # beside an offset, it may start outside the family's range
            return wider
        deeper = deeper.fit(1)
        deeper = self._record(widened(deeper, 1, max(1, candidate.hidden[0] // 2 - deeper.hidden[1]), self._rng))
        lead = gain(deeper, wider)
        self._may_deepen = lead > 0  # having lost, it waits for more rows
        return deeper if lead > margin(deeper, sum(deeper.hidden)) else wider


def _may_grow(candidate: Candidate, last_gain: float) -> bool:
    depth = _growing_layer(candidate)
    count = sum(candidate.hidden)
    plan = candidate.plan
    larger = candidate.evaluation.predictor.widened(depth, _stride(candidate, depth))
    grown = sum(larger.hidden)
    most = min(_MOST_WEIGHTS, candidate.cells / 2 if plan.penalty == 0 else np.inf)
    if plan.is_default and count > _MEDIUM:
        most = _MOST_MEMBER_WEIGHTS
    return (
        (count <= _MEDIUM or last_gain > margin(candidate, grown) * grown / count)
        and larger.n_params <= most
        and max(larger.hidden) <= MOST_UNITS
        # Without noise every unit would pay; 16 units are enough for an error of 1% of the response's spread.
        and (candidate.unexplained == 1 or candidate.unexplained > 1e-4 * (count / 16) ** 4)
    )


def _stride(candidate: Candidate, depth: int) -> int:
    """A small member doubles, since its exact size matters little."""
    width = candidate.hidden[depth]
    return width if candidate.plan.is_default and width <= _SMALL else stride(width)


def _growing_layer(candidate: Candidate) -> int:
    """A second layer keeps to about half the first."""
    return int(len(candidate.hidden) > 1 and 2 * candidate.hidden[1] < candidate.hidden[0])
