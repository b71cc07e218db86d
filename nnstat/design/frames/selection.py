"""The columns that a model uses, on the rows that it uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers
from nnstat.design.frames.columns import Coded, Column, check_row_data, drop_unused, find_missing, gaps, take
from nnstat.design.frames.containers import RowIndex
from nnstat.design.frames.sample import row_counts


@dataclass(frozen=True)
class UsedColumns:
    """Normalised columns on the chosen rows. `dropped` is a sentence on the rows lost to missing values.

    If `counts_trials`, two responses are successes and failures, so a row with neither has no weight. If
    `keeps_missing`, the inputs may still have gaps.
    """

    responses: dict[str, Column]
    inputs: dict[str, Column]
    row_data: dict[str, Any]
    rows: RowIndex
    n_dropped: int = 0
    dropped: str = ""
    counts_trials: bool = False
    keeps_missing: bool = False

    def keep(self, chosen: Flags | None) -> "UsedColumns":
        """These rows (None for all), without the levels that they lack."""
        positions = None if chosen is None else np.flatnonzero(chosen)

        def kept(columns: Mapping[str, Column]) -> dict[str, Any]:
            taken = columns if positions is None else {name: take(c, positions) for name, c in columns.items()}
            return {name: drop_unused(c) if isinstance(c, Coded) else c for name, c in taken.items()}

        rows = self.rows if positions is None else self.rows.take(positions)
        return replace(
            self, responses=kept(self.responses), inputs=kept(self.inputs), row_data=kept(self.row_data), rows=rows
        )

    def complete(self, missing: str) -> "UsedColumns":
        """Drop, refuse or keep the incomplete rows."""
        if missing not in ("drop", "raise", "none", "keep"):
            raise ValueError(f"missing must be 'drop', 'raise' or 'keep', not {missing!r}.")
        total = len(self.rows.index)
        if not total:
            raise ValueError("The data have no rows.")
        needed = [self.responses, {} if missing == "keep" else self.inputs, self.row_data]
        incomplete, counts = find_missing(item for group in needed for item in group.items())
        selection = self
        if incomplete is not None:
            n_dropped = int(incomplete.sum())
            check_missing(counts, n_dropped, total, missing)
            selection = replace(self, n_dropped=n_dropped, dropped=describe_dropped(counts, n_dropped, total))
        selection = selection.keep(None if incomplete is None else ~incomplete)
        check_row_data(selection.row_data)
        if missing == "keep":
            for name, column in selection.inputs.items():
                if find_missing([(name, column)])[1] and gaps(column).all():  # the first also refuses infinities
                    raise ValueError(f"{name!r} is missing in every row: leave it out. {selection.dropped}".strip())
        return replace(selection, keeps_missing=missing == "keep")

    @property
    def counts(self) -> Floats:
        """How many observations each row stands for."""
        counts = row_counts(
            len(self.rows.index), self.row_data.get("freq_weights"), self.row_data.get("sampling_weights")
        )
        return counts * (self.row_data.get("var_weights", 1) > 0)

    def weightless_levels(self, factors: Iterable[Integers], endog: Floats) -> Flags | None:
        """The rows of the levels that have no weight at all, from each factor's codes. None if there are none."""
        weights: list[Floats] = [values for option, values in self.row_data.items() if option.endswith("weights")]
        if self.counts_trials and endog.shape[1] == 2:
            weights.append(np.abs(endog).sum(axis=1))
        used = np.all([values > 0 for values in weights], axis=0)
        if used.all():
            return None
        absent = np.zeros(len(used), bool)
        for codes in factors:
            places = codes.astype(np.intp) + 1
            absent |= (np.bincount(places, used) == 0)[places]
        return absent if absent.any() else None


def check_missing(counts: Mapping[str, int], n_incomplete: int, total: int, missing: str) -> None:
    """Refuse incomplete rows if they may not be dropped, or if there are no others."""
    where = _where(counts, total)
    if n_incomplete == total:
        raise ValueError(f"No row is complete: values are missing in {where}. Leave out or fill such columns.")
    if missing not in ("drop", "keep"):
        raise ValueError(f"Values are missing (NaN) in {where}. Fill them, or pass missing='drop' or 'keep'.")


def describe_dropped(counts: Mapping[str, int], n_dropped: int, total: int) -> str:
    return f"This is after {n_dropped} of {total} rows were dropped for missing values in {_where(counts, total)}."


def _where(counts: Mapping[str, int], total: int) -> str:
    worst = sorted(counts, key=lambda name: -counts[name])[:8]
    return ", ".join(f"{name!r} ({counts[name]} of {total} rows)" for name in worst)
