"""Choose the size along the growth path.

The network grows while the criterion falls by enough to repay the effort, moving to more rows when it stops or has
outgrown its sample. A stricter rule then decides between the networks and the linear model.
"""

import numpy as np

from nnstat.fitting.record import Trial
from nnstat.network.families import Family
from nnstat.search.criteria import beats_linear, criterion, gain, margin
from nnstat.search.extrapolation import far_rows, surprise
from nnstat.search.growth import ROUNDS, deepened, linear_state, stride, widened
from nnstat.search.plan import Plan
from nnstat.search.refinement import carried
from nnstat.search.stages import Stages
from nnstat.search.state import PLENTY_ROWS, State

_MOST_UNITS = 64  # in a layer
_MOST_WEIGHTS = 5000
_RIVALS = 3
_FAR_CAUTION = 4  # a few rows are weak evidence, so they must show a large loss
_CHECKED_ROWS = 20_000  # among more, a few far rows count for little
_SMALL, _MEDIUM = 6, 13  # up to so many units, growth goes on after two failures, and after one
_SAMPLE_CAUTION, _TELLING_ROWS = 4, 20_000  # a doubtful gain on a smaller sample can wait for more rows
_COSTLY_CELLS = 3e6  # with a larger Jacobian, a size that starts badly is not pursued
_DEEP_UNITS, _DEEP_CELLS = 13, 10  # a second layer is tried from so many units, given so many values a parameter
_DEEP_CAUTION = 5  # the criterion flatters a second layer, whose weights adapt more than edf counts


class SizeSearch:
    """The search for a size.

    Attributes
    ----------
    trials
        Every size tried.
    """

    def __init__(self, stages: Stages, plan: Plan, rng: np.random.Generator) -> None:
        self.trials: list[Trial] = []
        self._stages, self._plan, self._rng = stages, plan, rng
        self._linear: State | None = None  # None once a network has beaten it
        self._may_deepen = True

    def run(self, family: Family) -> tuple[State | None, list[State]]:
        """The chosen network, or None for the linear model, and the next sizes: itself, if none was tried."""
        first, *later = self._stages.sizes
        start = deepened(self._fit_linear(family, first), _MOST_UNITS, self._rng)
        tried, best = self._grow(self._stages.place(start).settled(ROUNDS))
        for size in later:
            if self._linear:
                # Very large rows are held in one precision only, to save memory.
                self._fit_linear(family, size, single=size > PLENTY_ROWS and tried[best].point.problem.rows.is_single)
            tried, best = self._grow(carried(tried[best], self._stages, size))
        if self._linear:
            return None, tried[:_RIVALS]
        if self._extrapolates_badly(tried[best], family):
            return None, tried[best:][:_RIVALS]
        return tried[best], tried[best + 1 :][:_RIVALS] or [tried[best]]

    def _extrapolates_badly(self, state: State, family: Family) -> bool:
        """Whether the linear model is far better after all, once the farthest rows have to be predicted."""
        if state.n_rows > _CHECKED_ROWS or not len(far := far_rows(state)):
            return False
        linear = linear_state(self._plan, self._stages.problem(family, state.n_rows))
        network_loss, linear_loss = (each.point.deviance[0] + surprise(each, far) for each in (state, linear))
        return network_loss > _FAR_CAUTION * linear_loss

    def _fit_linear(self, family: Family, size: int, single: bool = False) -> State:
        self._linear = self._record(linear_state(self._plan, self._stages.problem(family, size, single)))
        return self._linear

    def _record(self, state: State) -> State:
        self.trials.append(
            Trial(state.hidden, state.n_rows, state.edf, float(state.point.deviance[0]), criterion(state))
        )
        if state.hidden and self._linear and beats_linear(state, self._linear):
            self._linear = None
        return state

    def _grow(self, state: State) -> tuple[list[State], int]:
        """Grow on one sample. Returns the networks, and which is best."""
        is_sample = bool(self._stages.after(state)) and state.n_rows < _TELLING_ROWS
        tried, best, last_gain, failures = [self._record(state)], 0, np.inf, 0
        while not self._stages.is_outgrown(tried[best]) and self._may_grow(state, failures, last_gain):
            state = self._next(self._stages.place(state), tried[best], is_paying=not failures)
            tried.append(state)
            last_gain = gain(state, tried[best])
            pays = last_gain > margin(state, sum(state.hidden)) * (_SAMPLE_CAUTION if is_sample else 1)
            failures = 0 if pays else failures + 1
            if pays or last_gain > margin(state) and not is_sample:
                best = len(tried) - 1
        return tried, best

    def _may_grow(self, state: State, failures: int, last_gain: float) -> bool:
        depth, count = _growing_layer(state), sum(state.hidden)
        larger = state.point.architecture.widened(depth, stride(state.hidden[depth]))
        grown = sum(larger.hidden)
        is_medium = state.hidden[0] <= _MEDIUM
        patience = 1 + (count <= _SMALL) + (is_medium and not _is_costly(state))
        most = min(_MOST_WEIGHTS, state.cells / 2 if self._plan.penalty == 0 else np.inf)
        return (
            failures < patience
            and (is_medium or last_gain > margin(state, grown) * grown / count)
            and larger.n_params <= most
            and max(larger.hidden) <= _MOST_UNITS
            # Without noise every unit would pay; 16 units are enough for an error of 1% of the response's spread.
            and (state.unexplained == 1 or state.unexplained > 1e-4 * (count / 16) ** 4)
        )

    def _next(self, state: State, best: State, is_paying: bool) -> State:
        """The next size: a wider network, or once, if it does clearly better, a deeper one."""
        depth = _growing_layer(state)
        step = stride(state.hidden[depth])
        if _is_costly(state):
            wider = widened(state, depth, step, self._rng, rounds=1)
            wider = wider.settled(ROUNDS - 1) if gain(wider, best) > 0 else wider
        else:
            wider = widened(state, depth, step, self._rng)
        self._record(wider)
        is_rich = state.hidden[0] >= _DEEP_UNITS and state.cells >= _DEEP_CELLS * state.edf
        if not (self._may_deepen and is_paying and is_rich and not self._linear):
            return wider
        self._may_deepen = False
        deeper = deepened(state, _MOST_UNITS, self._rng).settled(1)
        deeper = self._record(widened(deeper, 1, max(1, step - deeper.hidden[1]), self._rng))
        return deeper if gain(deeper, wider) > _DEEP_CAUTION * margin(deeper, sum(deeper.hidden)) else wider


def _growing_layer(state: State) -> int:
    """A second layer keeps to about half the first."""
    return int(len(state.hidden) > 1 and 2 * state.hidden[1] < state.hidden[0])


def _is_costly(state: State) -> bool:
    return state.n_rows * state.point.params.size > _COSTLY_CELLS
