"""The rows of a Dask DataFrame, which become samples where they lie, a few at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Flags, Floats
from nnstat._util.effort import SMALL_SAMPLE
from nnstat._util.passes import fold, lazily
from nnstat.design.design import Design, read_row_values
from nnstat.design.formulas.parser import Formula, Source, variables_of
from nnstat.design.frames.columns import check_row_data, find_missing, take
from nnstat.design.frames.containers import DataTable, RowIndex, frame_table, no_column
from nnstat.design.frames.contents import Hashes, label_hashes, row_hashes, row_keys, uniforms
from nnstat.design.frames.sample import ROW_DATA, Sample
from nnstat.design.response import response_matrix

_CHUNK_CELLS = 2**21  # of the design matrix, so that a worker needs little more memory than the partition itself
_WILD = 100.0
_DRIFT = 1e-6  # in a signature, for each row: a column that Dask computes may be rounded otherwise in the next pass

CHANGED = (
    "The rows of the Dask DataFrame are not those from which the model was made: its files have changed, or it "
    "computes other values each time. Make the model again, from files that stay as they are or from data.persist()."
)


@dataclass(frozen=True)
class RowFilter:
    """Which columns a model reads, and which rows of a partition it uses.

    Attributes
    ----------
    columns, needed
        All that are read, and those without which a row is incomplete.
    row_data
        The weights, offset, exposure and entry that were given, each as a column's name or a number.
    subset
        The name of a boolean column, or None.
    trials
        The responses, if two of them would be successes and failures.
    """

    columns: tuple[str, ...]
    needed: tuple[str, ...]
    row_data: Mapping[str, Any]
    subset: str | None
    trials: tuple[Source, ...]

    @classmethod
    def of(
        cls,
        parsed: Formula,
        names: list[str],
        subset: Any,
        missing: str,
        row_data: Mapping[str, Any],
        counts_trials: bool,
    ) -> "RowFilter":
        given = {option: values for option, values in row_data.items() if values is not None}
        for option, values in (given | ({} if subset is None else {"subset": subset})).items():
            if not isinstance(values, str) and (option == "subset" or not isinstance(values, Real)):
                raise ValueError(f"With a Dask DataFrame, {option} must be a column's name. Add it with data.assign().")
            if isinstance(values, str) and values not in names:
                raise ValueError(f"{option}: {no_column(values, names)}")
        responses = [name for source in parsed.responses for name in variables_of(source)]
        inputs = [name for term in parsed.terms for name in term.variables]
        named = [values for values in given.values() if isinstance(values, str)]
        needed = [*responses, *named] if missing == "keep" else [*responses, *inputs, *named]
        columns = [*needed, *inputs] if subset is None else [*needed, *inputs, subset]
        trials = tuple(parsed.responses) if counts_trials else ()
        return cls(tuple(dict.fromkeys(columns)), tuple(dict.fromkeys(needed)), given, subset, trials)

    @property
    def weights(self) -> list[str]:
        return [option for option in self.row_data if option.endswith("weights")]

    def project(self, frame: Any, more: Any = ()) -> Any:
        """A Dask DataFrame with only the columns that are read, so that the others stay in their files."""
        return frame[[label for label in frame.columns if str(label) in self.columns or str(label) in more]]

    def masks(self, frame: pd.DataFrame) -> tuple[Flags, dict[str, int], Flags, Flags]:
        """The rows in the subset, each column's gaps in them, the complete rows, and those of these with weight."""
        table = frame_table(frame)
        inside = np.ones(len(frame), bool)
        if self.subset is not None:
            if pd.api.types.infer_dtype(table[self.subset]) not in ("boolean", "empty"):
                raise ValueError(f"subset={self.subset!r} must name a column of booleans.")
            inside = pd.array(table[self.subset], dtype="boolean").to_numpy(bool, na_value=False)
        complete = inside.copy()
        gaps = {}
        for name in self.needed:
            if (absent := np.asarray(pd.isna(table[name])) & inside).any():
                complete = complete & ~absent
                gaps[name] = int(absent.sum())
        used = complete.copy()
        for option in self.weights:
            used &= read_row_values(self.row_data[option], option, RowIndex.of(table), table) != 0
        if self.trials and used.any():
            used[used] = self._has_trials(table, used)
        return inside, gaps, complete, used

    def _has_trials(self, table: DataTable, rows: Flags) -> Flags:
        """False where both of two responses are zero. What is wrong with them is left for the family to say."""
        counts = []
        for source in self.trials:
            series = [pd.Series(table[name][rows], name=name) for name in variables_of(source)]
            values = series[0] if isinstance(source, str) else source.learn(series)[1]
            counts.append(np.reshape(np.asarray(values) != 0, (len(series[0]), -1)))
        found = np.hstack(counts)
        return np.logical_or(found.any(axis=1), found.shape[1] != 2)


@dataclass(frozen=True, eq=False)
class Signature:
    """A few sums over the rows, which change with their values but not with their order or their partitions.

    They are moments of one combination of all that the model reads, so they also change if values move between rows.
    """

    coefficients: list[Floats]
    centre: float

    @classmethod
    def like(cls, pilot: Sample) -> "Signature":
        """The one in which each column of these rows has about the same part."""
        generator = np.random.default_rng(0)
        coefficients = []
        centre = 0.0
        for matrix in _matrices(pilot):
            rows = np.nan_to_num(matrix[:: 1 + len(matrix) // SMALL_SAMPLE])
            scales = np.abs(rows - rows[0]).mean(axis=0)
            scales = np.where(scales > 0, scales, np.maximum(np.abs(rows[0]), 1))
            coefficients.append(generator.uniform(1, 2, len(scales)) / scales)
            centre += np.median(rows @ coefficients[-1])
        return cls(coefficients, centre)

    def sums(self, sample: Sample, others: tuple[str, ...]) -> Floats:
        """A row of three sums for the model's columns, the first being the count, and one for each other column."""
        combined = sum(map(np.matmul, _matrices(sample), self.coefficients))
        scores = np.fmin(np.fmax(combined - self.centre, -_WILD), _WILD)  # neither NaN nor one row may hide the rest
        sums = [[len(scores), scores.sum(), scores @ scores]]
        for name in others:
            labels = uniforms(label_hashes(sample.rows.align(name, name, sample.table), name, rounded=True))
            sums.append([len(scores), labels.sum(), labels @ scores])
        return np.array(sums)


def _matrices(sample: Sample) -> list[Floats]:
    row_data = [values[:, None] for name in ROW_DATA if (values := getattr(sample, name)) is not None]
    return [sample.exog, sample.endog, *row_data]


@dataclass(frozen=True, eq=False)
class _Reader:
    """What a worker needs to turn its rows into samples."""

    filter: RowFilter
    design: Design
    known_divisions: bool

    def samples(self, partition: pd.DataFrame, position: int) -> Iterator[Sample]:
        used = np.flatnonzero(self.filter.masks(partition)[-1])
        size = max(_CHUNK_CELLS // (1 + len(self.design.columns)), 256)
        keys = cache(partial(self._keys, partition, position))

        def keys_of(rows: Any, complete: RowIndex) -> Hashes:
            return complete.pick(keys()[rows])

        for start in range(0, len(used), size):
            rows = slice(start, start + size) if len(used) == len(partition) else used[start : start + size]
            if (sample := self._sample(partition.iloc[rows])) is not None:
                yield replace(sample, find_keys=partial(keys_of, rows, sample.rows))

    def _keys(self, partition: pd.DataFrame, position: int) -> Hashes:
        hashes = row_hashes(partition.rename(columns=str), self.filter.columns)
        if self.known_divisions:  # no label is then in two partitions, and none depends on the order of the rows
            return row_keys(hashes + label_hashes(partition.index, "index"))
        # Dask numbers anew the partitions that are picked from a frame, so their contents tell them apart too.
        return row_keys(hashes + hashes.sum(), position)

    def _sample(self, frame: pd.DataFrame) -> Sample | None:
        design = self.design
        response = design.response
        table = frame_table(frame)
        rows = RowIndex.of(table)
        responses = {name: variable.read(table[name]) for name, variable in response.variables.items()}
        inputs = {name: variable.read(table[name]) for name, variable in design.variables.items()}
        row_data: dict[str, Any] = {
            key: read_row_values(given, key, rows, table) for key, given in self.filter.row_data.items()
        }
        needed = {name: column for name, column in inputs.items() if name in self.filter.needed}
        incomplete, _ = find_missing([*responses.items(), *needed.items(), *row_data.items()])
        if incomplete is not None:  # numbers held as text can be blank
            if incomplete.all():
                return None
            rows = rows.take(np.flatnonzero(~incomplete))
            responses, inputs, row_data = (
                {n: take(c, ~incomplete) for n, c in g.items()} for g in (responses, inputs, row_data)
            )
        check_row_data(row_data)
        exog = design.evaluate(inputs, len(rows.index), strict=True)
        values = [factor.values(response.variables, responses, strict=True) for factor in response.factors]
        endog = response_matrix(response.factors, values)
        return Sample(exog, endog, design.frame(inputs, exog), True, 0, rows, design.shared, table, **row_data)


@dataclass(frozen=True, eq=False)
class Partitions:
    """The rows that a model uses, in a Dask DataFrame.

    `fetched` holds the pilot's values of any other columns that have been asked for, such as cluster groups. From then
    on every sample has those columns too. A pass that does not meet the rows that the first one met is refused.
    """

    frame: Any
    filter: RowFilter
    design: Design
    fetched: Mapping[str, Any]
    signature: Signature
    _parts: dict[tuple[str, ...], list[Any]] = field(default_factory=dict, init=False)
    _first_sums: dict[str | None, Floats] = field(default_factory=dict, init=False)

    @property
    def _reader(self) -> _Reader:
        return _Reader(self.filter, self.design, self.frame.known_divisions)

    def fold(self, function: Callable[[Sample], Any], combine: Callable[[list[Any]], Any], disp: bool | None) -> Any:
        """Combine a function of each sample, in the order of the rows. `combine` is applied again to its answers."""
        reader = self._reader
        signature = self.signature
        more = tuple(self.fetched)
        if more not in self._parts:
            self._parts[more] = self.filter.project(self.frame, more).to_delayed()

        def combine_signed(signed: list[tuple[Any, Floats]]) -> tuple[Any, Floats]:
            answers = [answer for answer, _ in signed if answer is not None]
            return combine(answers) if answers else None, np.sum([sums for _, sums in signed], axis=0)

        def on_partition(partition: pd.DataFrame, position: int) -> Any:
            total = None
            for sample in reader.samples(partition, position):
                signed = function(sample), signature.sums(sample, more)
                total = signed if total is None else combine_signed([total, signed])
            return total

        answer, sums = fold(self._parts[more], on_partition, combine_signed, disp) or (None, np.zeros((1, 3)))
        for name, found in zip([None, *more], sums):
            first = self._first_sums.setdefault(name, found)
            if found[0] != first[0] or np.abs(found - first).max() > _DRIFT * first[0]:
                raise ValueError(CHANGED)
        return answer

    def lazily(self, function: Callable[[Sample], Any], example: Any) -> Any:
        """A lazy Series or frame of a function of each sample, which gave `example` for the pilot."""
        from dask.dataframe.dispatch import make_meta

        self.fold(lambda sample: None, list, None)  # no partition can tell by itself whether the rows have changed
        reader = self._reader
        empty = example.iloc[:0].set_axis(make_meta(self.frame).index)

        def on_partition(partition: pd.DataFrame, position: int) -> Any:
            return pd.concat([function(sample) for sample in reader.samples(partition, position)] or [empty])

        return lazily(self.filter.project(self.frame, self.fetched), on_partition, empty)
