"""Nested samples of the rows: the search runs on the smallest that can carry the network."""

from nnstat._util.effort import SMALL_SAMPLE
from nnstat.data.rows import Rows
from nnstat.families import Family
from nnstat.fitting.objective import Objective
from nnstat.search.candidate import Candidate
from nnstat.search.canonical import rounded

_ROWS_FACTOR = 4
_ROWS_PER_PARAMETER = 25


class Subsamples:
    """Prefixes of the rows, from about 2,000 up to all of them."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._latest: Rows | None = None
        self.sizes = [len(rows)]
        while self.sizes[0] >= 2 * SMALL_SAMPLE:
            self.sizes.insert(0, max(self.sizes[0] // _ROWS_FACTOR, SMALL_SAMPLE))

    def objective(self, family: Family, size: int, single: bool = False) -> Objective:
        """The first `size` rows."""
        dtype = "float32" if single else "float64"
        rows = self._latest
        if rows is None or len(rows) != size or rows.x.dtype != dtype:
            rows = self._latest = rounded(family, self._rows[:size], dtype)
        return Objective(family, rows, rows.nobs / self._rows.nobs)

    def is_outgrown(self, candidate: Candidate) -> bool:
        """Whether there are more rows, and the network has too many parameters for the ones that it is on."""
        return candidate.n_rows < min(self.sizes[-1], _ROWS_PER_PARAMETER * candidate.edf)

    def place(self, candidate: Candidate, size: int | None = None) -> Candidate:
        """Move a network to a sample, by default its own, in the precision that suits it."""
        size = size or candidate.n_rows
        objective = candidate.evaluation.objective
        single = bool(candidate.hidden) and candidate.allows_single
        if size == candidate.n_rows and single == objective.is_single:
            return candidate
        return candidate.on(self.objective(objective.family, size, single))

    def after(self, candidate: Candidate) -> list[int]:
        """The sizes of the samples larger than a network's."""
        return [size for size in self.sizes if size > candidate.n_rows]
