"""A survival model's baseline as names in `params` and as lines of `equation()`."""

from typing import Any

import numpy as np

from nnstat.design.frames.text import level_literal
from nnstat.families.baseline_hazard import BaselineHazard
from nnstat.families.clock import Clock
from nnstat.families.events import Events
from nnstat.families.strata import Strata


def time_text(clock: Clock, time: float) -> str:
    """A time to six digits, and more if the origin would use them up."""
    return f"{time:.{6 + int(np.log10(max(abs(clock.origin) / (clock.end - clock.origin), 1)))}g}"


def piece_names(baseline: BaselineHazard, events: Events, strata: Strata | None) -> tuple[str, ...]:
    """A name for each piece's log hazard."""
    clock = baseline.clock
    edges = [time_text(clock, time) for time in clock.nodes[clock.edges]]
    groups = []
    spans = []
    for piece in range(len(baseline.trends)):
        # A stratum without events borrows a piece under tiny factors, so the owner has the greatest.
        factors = np.where(baseline.pieces == piece, baseline.log_factors, -np.inf)
        stratum, cause, _ = np.unravel_index(factors.argmax(), factors.shape)
        first, last = np.flatnonzero(baseline.pieces[stratum, cause] == piece)[[0, -1]]
        parts = [str(events.causes[cause])] if len(events.causes) > 1 else []
        parts += [f"{strata.name}={strata.labels[stratum]}"] if strata else []
        groups.append(f" [{', '.join(parts)}]" if parts else "")
        spans.append(
            f"at {edges[first]}" if edges[first] == edges[last + 1] else f"{edges[first]} to {edges[last + 1]}"
        )
    names = tuple(f"log hazard {span}{group}" for span, group in zip(spans, groups))
    if len(set(names)) == len(names):
        return names
    return tuple(f"log hazard {number}{group}" for number, group in enumerate(groups, start=1))


def mean_lines(
    baseline: BaselineHazard, strata: Strata | None, outputs: tuple[Any, ...], target: str, log_hazards: list[str]
) -> list[str]:
    """Lines that give the restricted mean from the predictors ``eta[output]`` and the pieces' log hazards."""
    clock = baseline.clock
    n_causes = baseline.pieces.shape[1]
    has_trends = len(outputs) > n_causes
    lines = [
        "# The hazard is constant in each of these stretches of time. One of no width is a point mass of events",
        f"widths = {clock.widths.tolist()}",
        f"exposures = {clock.sizes.tolist()}",
        f"intervals = {clock.intervals.tolist()}",
        f"baseline = [{', '.join(log_hazards)}]",
    ]
    if has_trends:
        lines.append(f"trends = {baseline.trends.tolist()}")
    if strata:
        columns = ", ".join(f"X[{name!r}]" for name in strata.column_names)
        lines.append(f"stratum = {strata.patterns.tolist()}.index([{columns}])")
    lines.append(f"hazards = [0]*{baseline.pieces.shape[2]}")
    for cause in range(n_causes):
        level, *trend = (
            f"eta[{level_literal(name)}]" for name in np.array(outputs, object).reshape(n_causes, -1)[cause]
        )
        pieces = baseline.pieces[:, cause].tolist()
        factors = np.exp(baseline.log_factors[:, cause]).tolist()
        change = f" + trends[piece]*{trend[0]}" if has_trends else ""
        hazard = f"exp(baseline[piece] + {level}{change})"
        lines.append(f"pieces = {pieces}[stratum]" if strata else f"pieces = {pieces[0]}")
        if baseline.log_factors.any():
            lines.append(f"factors = {factors}[stratum]" if strata else f"factors = {factors[0]}")
            hazard = f"factors[interval]*{hazard}"
        lines += ["for interval, piece in enumerate(pieces):", f"    hazards[interval] += {hazard}"]
    return [
        *lines,
        f"alive, lived = 1, {clock.origin!r}",
        "for width, exposure, interval in zip(widths, exposures, intervals):",
        "    risk = exposure*hazards[interval]",
        "    lived += alive*width*((1 - exp(-risk))/risk if risk > 1e-8 else 1)",
        "    alive *= exp(-risk)",
        f"{target} = lived",
    ]
