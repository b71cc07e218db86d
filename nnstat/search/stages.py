"""Nested samples of the rows: the search runs on the smallest that can carry the network."""

from nnstat.fitting.point import Problem
from nnstat.network.families import Family
from nnstat.search.neutral import rounded
from nnstat.search.state import State
from nnstat.standard.rows import Rows

_FIRST_ROWS = 2000
_ROWS_FACTOR = 4
_ROWS_PER_PARAMETER = 25
_SINGLE_NOISE = 1e-4  # single precision serves while the noise is at least this share of the variance
_SINGLE_CELLS = 20_000  # and pays once the Jacobian is this large


class Stages:
    """Prefixes of the rows, from about 2,000 up to all of them."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._latest: Rows | None = None
        self.sizes = [len(rows)]
        while self.sizes[0] >= 2 * _FIRST_ROWS:
            self.sizes.insert(0, max(self.sizes[0] // _ROWS_FACTOR, _FIRST_ROWS))

    def problem(self, family: Family, size: int, single: bool = False) -> Problem:
        """The first `size` rows."""
        dtype, rows = "float32" if single else "float64", self._latest
        if rows is None or len(rows) != size or rows.x.dtype != dtype:
            rows = self._latest = rounded(family, self._rows[:size], dtype)
        return Problem(family, rows, rows.nobs / self._rows.nobs)

    def is_outgrown(self, state: State) -> bool:
        """Whether there are more rows, and the network has too many parameters for the ones that it is on."""
        return state.n_rows < min(self.sizes[-1], _ROWS_PER_PARAMETER * state.edf)

    def place(self, state: State, size: int | None = None) -> State:
        """Move a network to a sample, by default its own, in the precision that suits it."""
        size, problem = size or state.n_rows, state.point.problem
        is_large = bool(state.hidden) and size * state.point.params.size > _SINGLE_CELLS
        single = state.plan.penalty is None and is_large and state.unexplained > _SINGLE_NOISE
        if size == state.n_rows and single == problem.rows.is_single:
            return state
        return state.on(self.problem(problem.family, size, single))

    def after(self, state: State) -> list[int]:
        """The sizes of the samples larger than a network's."""
        return [size for size in self.sizes if size > state.n_rows]
