"""The formula of a modelled dispersion, read on the same rows as the main formula."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nnstat.design.design import Design
from nnstat.design.frames.sample import Sample

ReadFormula = Callable[..., tuple[Design, Sample]]  # of a formula and a subset


def with_variance(read: ReadFormula, formula: str, variance: str, subset: Any) -> tuple[Design, Sample, Design]:
    """The main design and sample, and the design of the dispersion. A row that either lacks a value for is dropped.

    If the dispersion has columns that the main design lacks, the sample holds its whole matrix as `dispersion_exog`.
    """
    text = f"{formula.partition('~')[0]} {variance}"
    design, sample = read(formula, subset=subset)
    own, rows = read(text, subset=subset)
    if any(term.kind.groups_rows for term in own.terms) or not own.intercept:
        raise ValueError(f"variance={variance!r} can have no random term, and must keep its intercept.")
    if set(own.columns) <= set(design.columns):
        return design, sample, own
    if sample.partitions is not None:
        raise ValueError(f"With a Dask DataFrame, the terms of variance={variance!r} must be in the main formula too.")
    if not (both := _is_kept(sample) & _is_kept(rows)).sum() == len(sample.exog) == len(rows.exog):
        total = len(sample.exog) + sample.n_dropped
        dropped = f"{sample.dropped} {rows.dropped}".strip()
        design, sample = read(formula, subset=both)
        own, rows = read(text, subset=both)
        sample = replace(sample, n_dropped=total - len(sample.exog), dropped=dropped)
    return design, replace(sample, dispersion_exog=rows.exog), replace(own, offsets=(), named_row_data={})


def _is_kept(sample: Sample) -> Any:
    flags = np.zeros(sample.rows.total, bool)
    flags[slice(None) if sample.rows.positions is None else sample.rows.positions] = True
    return flags
