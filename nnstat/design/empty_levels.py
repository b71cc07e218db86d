"""Levels of the inputs in which an outcome never occurs, so that their maximum-likelihood effect is infinite."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nnstat._util.arrays import Flags, Integers, crossed_codes
from nnstat.design.design import Design
from nnstat.design.frames.sample import Sample

_MOST_NAMED = 5


def empty_levels(design: Design, sample: Sample, occurs: Mapping[str, Flags], used: Flags) -> str:
    """A warning that names the levels, or cells of an interaction, that lack an outcome; empty if there are none.

    `occurs` marks the rows that have each outcome, under a name that can follow "no"; `used` those that carry weight.
    """
    found: list[str] = []
    explained = {outcome: np.zeros(len(used), bool) for outcome in occurs}
    for factors in _discrete_terms(design, sample) if occurs else ():
        cells = factors[0][1]
        for _, codes, _ in factors[1:]:
            cells = crossed_codes(cells, codes)
        for outcome, rows in occurs.items():
            # A cell within a level that is already named is no news.
            is_empty = (np.bincount(cells, used & ~explained[outcome]) > 0) & (np.bincount(cells, used & rows) == 0)
            for cell in np.flatnonzero(is_empty):
                row = np.argmax(cells == cell)
                where = " and ".join(f"{name} is {levels[codes[row]]!r}" for name, codes, levels in factors)
                found.append(f"no {outcome} where {where}")
            if is_empty.any():
                explained[outcome] |= is_empty[cells]
    if len(found) > _MOST_NAMED:
        found[_MOST_NAMED:] = [f"and {len(found) - _MOST_NAMED} more such cases"]
    if not found:
        return ""
    return (
        f"The data have {'; '.join(found)}. The inputs separate those rows from the rest, so their maximum-likelihood "
        "effect is infinite, and its estimate, test and interval are not reliable. Merge such levels with others."
    )


def _discrete_terms(design: Design, sample: Sample) -> Iterator[list[tuple[str, Integers, tuple[Any, ...]]]]:
    """The name, codes and levels of each factor, for the terms made only of categorical and two-valued inputs."""
    for term in sorted(dict.fromkeys(tuple(part.factor for part in block) for block in design.blocks), key=len):
        factors = [design.factors[index] for index in term]
        levels = [
            each.levels if each.expression else each.levels or design.variables[each.variables[0]].levels
            for each in factors
        ]
        coded = []
        for factor, known in zip(factors, levels):
            if known is None or factor.role == "groups":  # random intercepts are shrunk, and so stay finite
                break
            columns = {name: design.variables[name].trust(sample.variables[name]) for name in factor.variables}
            values = factor.values(design.variables, columns, strict=False)
            codes = values.ravel() if factor.levels else values[:, 0] == known[1]  # an indicator is a column of 0 and 1
            coded.append((factor.name, codes.astype(np.intp), known))
        else:
            yield coded
