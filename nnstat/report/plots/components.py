"""The diagram of a fit that is a sum of parts: each input's own effect, networks, and random effects."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnstat._util.arrays import Floats
from nnstat.core.analysis import Analysis
from nnstat.design import Term
from nnstat.predictor.forward import Forward
from nnstat.report.plots import canvas
from nnstat.report.plots.canvas import COLOURS, text
from nnstat.report.structure import Structure

_MOST_TERMS = 30
_ROWS = 1000
_KINDS = {"linear": "0.5", "curved": COLOURS[0], "through hidden units": COLOURS[1], "random": COLOURS[2]}


class _Block(NamedTuple):
    """A part's name and kind, how much each term moves it, and how much it moves the outputs."""

    name: str
    kind: str
    reads: Floats
    size: float


def draw_blocks(analysis: Analysis, ax: Any) -> Figure:
    """Draw the terms, the parts that read them, and the response."""
    terms = analysis.design.terms
    blocks = _blocks(analysis)
    reach = np.max([block.reads for block in blocks], axis=0)
    shown = np.sort(np.argsort(-reach, kind="stable")[:_MOST_TERMS])
    curved = set(Structure.of(analysis).curved)
    labels = [text(terms[place].name) for place in shown]
    height = max(0.22 * len(shown), 0.75 * len(blocks), 1.6) + 0.3
    figure, (axis,) = canvas.panels(1, ax, (5.2 + 0.07 * max(map(len, labels)), height))
    left = _heights(len(shown))
    middle = _heights(len(blocks))
    largest = max(reach.max(), *(block.size for block in blocks)) or 1
    lines: list[Any] = []
    for block, y in zip(blocks, middle):
        for start, place in zip(left, shown):
            is_curved = any(analysis.design.columns[column] in curved for column in terms[place].columns)
            kind = "curved" if block.kind == "linear" and is_curved else block.kind
            lines.append(((0, start), (0.98, y), block.reads[place] / largest, kind))
        lines.append(((1.42, y), (2, 0.5), block.size / largest, block.kind if block.kind != "linear" else ""))
        box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": "0.2", "linewidth": 0.8}
        axis.text(1.2, y, block.name, ha="center", va="center", size="small", bbox=box, zorder=3)
    lines = sorted((line for line in lines if line[2] > 0.01 or line[0][0]), key=lambda line: line[2])
    _draw_flows(axis, lines)
    axis.scatter([*0 * left, 2], [*left, 0.5], 30, marker="s", facecolor="white", edgecolor="0.2", zorder=3)
    style: dict[str, Any] = {"textcoords": "offset points", "va": "center"}
    for label, y in zip(labels, left):
        axis.annotate(label, (0, y), (-8, 0), ha="right", **style)
    axis.annotate("\n".join(map(text, analysis.family.responses[:8])), (2, 0.5), (8, 0), **style)
    axis.set(xlim=(-0.05, 2.05), ylim=(0, 1))
    axis.set_axis_off()
    kinds = [kind for kind in _KINDS if any(line[3] == kind for line in lines)]
    canvas.legend(figure if ax is None else axis, [Line2D([], [], color=_KINDS[kind]) for kind in kinds], kinds)
    if len(shown) < len(terms):
        axis.text(
            0, 0, f"the {len(shown)} strongest of {len(terms):,} terms", va="top", size="small", color=canvas.GREY
        )
    return figure


def _heights(count: int) -> Floats:
    return 1 - (np.arange(count) + 0.5) / count


def _draw_flows(axis: Axes, lines: list[Any]) -> None:
    along = np.linspace(0, 1, 30)
    eased = along**2 * (3 - 2 * along)
    paths = [np.c_[np.interp(along, [0, 1], [a[0], b[0]]), a[1] + (b[1] - a[1]) * eased] for a, b, _, _ in lines]
    for path, (start, *_) in zip(paths, lines):  # each runs on under its box
        path[-1 if start[0] == 0 else 0, 0] = 1.2
    sizes = np.array([line[2] for line in lines])
    paints = [_KINDS.get(line[3], "0.25") for line in lines]
    if lines:
        axis.add_collection(LineCollection(paths, colors=paints, linewidths=0.3 + 5 * sizes, alpha=0.3 + 0.55 * sizes))


def _blocks(analysis: Analysis) -> list[_Block]:
    """The direct components, the networks and the random effects. Those of a kind can cancel, so they are summed."""
    network = analysis.network
    terms = analysis.design.terms
    predictor = network.predictor
    x = network.scaling.standardise(analysis.population.subsample(_ROWS).fair.exog)
    direct = [rows for each, rows in zip(predictor.components, predictor.output_rows) if not each.hidden]
    stacks = [rows for each, rows in zip(predictor.components, predictor.output_rows) if each.hidden]

    def parts(x: Floats) -> Floats:
        forward = Forward(predictor, network.all_params, x)
        weights = forward.layers[-1]
        sources = forward.sources[-1]
        zero = 0 * forward.outputs
        sums = [sum((weights[rows].T @ sources[rows] for rows in owned), zero) for owned in (direct, stacks)]
        return np.array([*sums, forward.outputs - weights.T @ sources])

    def deviation(values: Floats) -> Floats:
        return np.sqrt(values.var(axis=2).sum(axis=1))

    def shuffled(term: Term) -> Floats:
        rows = network.scaling.rows_of(term.columns)
        other = x.copy()
        other[rows] = np.roll(x[rows], 1, axis=1)
        return other

    fitted = parts(x)
    reads = np.array([deviation(parts(shuffled(term)) - fitted) for term in terms]).T / np.sqrt(2)
    count = f"average of\n{len(stacks)} networks" if len(stacks) > 1 else "network"
    units = f"{sum(predictor.hidden)} {'unit' if predictor.hidden == (1,) else 'units'}"
    names = [
        ("own effect\nof each input", "linear"),
        (f"{count}\n{units}", "through hidden units"),
        ("random\neffects", "random"),
    ]
    blocks = [_Block(*name, read, size) for name, read, size in zip(names, reads, deviation(fitted))]
    is_present = [any(rows.stop > rows.start for rows in direct), bool(stacks), bool(predictor.random)]
    return [block for block, present in zip(blocks, is_present) if present]
