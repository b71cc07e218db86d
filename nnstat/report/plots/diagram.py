"""The network diagram."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nnstat._util.arrays import Floats
from nnstat.core import parameters
from nnstat.core.analysis import Analysis
from nnstat.predictor.forward import Forward
from nnstat.report.plots.canvas import COLOURS, GREY, Results, panels, some_rows, text
from nnstat.report.plots.components import draw_blocks
from nnstat.report.structure import Structure

_MOST_INPUTS = 40
_POSITIVE, _NEGATIVE = COLOURS[:2]
_NODE: dict[str, Any] = {"facecolor": "white", "edgecolor": "0.2", "zorder": 3}


def plot_network(results: Results, *, ax: Any = None) -> Figure:
    """Draw how the fitted function is built.

    A fit with curves, chosen networks or random effects is drawn as those parts. A line's width is the standard
    deviation that it carries, and those under 1% of the widest are left out.

    A linear model, or a network of a given size, is drawn as its units, with a line for each weight but the biases.
    A line's width is the weight times the standard deviation of its source, so it does not depend on units. The lines
    into a unit are scaled to carry as much as those that leave it, so a unit that does little is faint. Skip weights
    are dashed. Of more than 40 inputs, the 40 strongest are drawn.

    Parameters
    ----------
    results : NeuralNetResults
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    analysis = results.analysis
    structure = Structure.of(analysis)
    is_one_network = structure.is_linear or structure.is_given and not structure.curved
    if not is_one_network or analysis.network.predictor.random:
        return draw_blocks(analysis, ax)
    columns, strengths, skips = _strengths(analysis)
    reach = np.abs(strengths[0] if skips is None else np.hstack([strengths[0], skips])).max(axis=1)
    shown = np.sort(np.argsort(-reach, kind="stable")[:_MOST_INPUTS])
    strengths[0] = strengths[0][shown]
    family = analysis.family
    outputs = [
        text(name) if family.has_order else f"{text(name)} vs {text(family.mean_names[0])}"
        for name in family.output_names
    ]
    sizes = [len(shown), *analysis.hidden, len(outputs)]
    tallest = max(sizes)
    figure, (axis,) = panels(1, ax, (2.6 + 1.7 * len(strengths), min(max(2.6, 0.8 + 0.22 * tallest), 9.6)))
    places = [_places(depth, size, tallest) for depth, size in enumerate(sizes)]
    for sources, targets, strength in zip(places, places[1:], strengths):
        _draw_weights(axis, sources, targets, strength)
    if skips is not None:
        _draw_weights(axis, places[0], places[-1], skips[shown], sag=0.5)
    _draw_units(axis, places, [text(columns[column]) for column in shown], outputs)
    handles = [Line2D([], [], color=_POSITIVE, label="positive"), Line2D([], [], color=_NEGATIVE, label="negative")]
    if skips is not None:
        handles.append(Line2D([], [], color=GREY, linestyle="dashed", label="skip"))
    title = f"the {len(shown)} strongest of {len(columns):,} inputs" if len(shown) < len(columns) else None
    axis.legend(handles=handles, title=title, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    axis.set(xlim=(-0.1, len(strengths) + 0.1), ylim=(-0.6, tallest - 0.2))
    axis.set_axis_off()
    return figure


def _strengths(analysis: Analysis) -> tuple[list[str], list[Floats], Floats | None]:
    """What each weight of each layer, and each skip weight, carries to the outputs. The largest is 1."""
    network = analysis.network
    exog = analysis.specification.sample.exog
    predictor = network.predictor
    scaling = network.scaling
    x = scaling.standardise(exog[some_rows(len(exog), 20_000)])
    units = iter(Forward(predictor, network.all_params, x).units)
    *hidden, output = parameters.matrices(analysis.network)
    output = output.iloc[int(analysis.design.intercept) :] / network.family.output_scale
    stacks: list[list[pd.DataFrame]] = []
    direct: list[list[pd.DataFrame]] = []
    matrices = iter(hidden)
    ends = np.cumsum([0, *network.unit_map.output_widths])
    for component, start, end in zip(predictor.components, ends, ends[1:]):
        sources = component.features.sources(scaling, network.columns)
        values = np.linalg.lstsq(sources.slope.T, component.features.values(x), rcond=None)[0]
        scales = [values.std(axis=1), *(next(units).std(axis=1) / 2 for _ in component.hidden)]
        frames = [*(next(matrices).iloc[1:] for _ in component.hidden), output.iloc[start:end]]
        layers = [frame.mul(scale, axis=0) for frame, scale in zip(frames, scales)]
        for below, above in zip(layers[-2::-1], layers[::-1]):
            below *= np.linalg.norm(above, axis=1) / np.maximum(np.linalg.norm(below, axis=0), 1e-300)
        (stacks if component.hidden else direct).append(layers)
    linear = pd.concat([layers[0] for layers in direct]).groupby(level=0, sort=False).sum() if direct else None
    joined = [pd.concat(frames).groupby(level=0, sort=False).sum() for frames in zip(*stacks)] or [linear]
    names = joined[0].index if linear is None else joined[0].index.union(linear.index, sort=False)
    joined[0] = joined[0].reindex(names, fill_value=0)
    skips = [linear.reindex(names, fill_value=0)] if stacks and linear is not None else []
    largest = max(np.abs(layer.to_numpy()).max(initial=1e-300) for layer in joined + skips)
    scaled = [layer.to_numpy() / largest for layer in joined + skips]
    return list(names), scaled[: len(joined)], scaled[-1] if skips else None


def _places(depth: int, count: int, tallest: int) -> Floats:
    """The positions (count, 2) of a layer's units, from the top down, spread over most of the height."""
    step = min(tallest / max(count, 1), max(1.0, tallest / 4))
    return np.c_[np.full(count, depth), (tallest - 1) / 2 - step * (np.arange(count) - (count - 1) / 2)]


def _draw_weights(axis: Axes, sources: Floats, targets: Floats, strengths: Floats, sag: float = 0) -> None:
    """Straight solid lines, or dashed ones that sag so as not to hide them."""
    order = np.argsort(np.abs(strengths), axis=None)  # the strongest on top
    source, target = np.unravel_index(order, strengths.shape)
    sizes = np.abs(strengths[source, target])
    paint = to_rgba_array([_NEGATIVE, _POSITIVE])[(strengths[source, target] > 0).astype(int)]
    paint[:, 3] = np.clip(1.1 * sizes**0.7, min(0.15, 8 / max(len(sizes), 1)), 0.9)
    along = np.linspace(0, 1, 25 if sag else 2)[:, None]
    lines = sources[source, None] * (1 - along) + targets[target, None] * along - along * (1 - along) * [0, 4 * sag]
    axis.add_collection(LineCollection(list(lines), colors=paint, linewidths=0.4 + 4 * sizes, ls="--" if sag else "-"))


def _draw_units(axis: Axes, places: list[Floats], inputs: list[str], outputs: list[str]) -> None:
    for layer, labels, side in [(places[0], inputs, -1), (places[-1], outputs, 1)]:
        axis.scatter(layer[:, 0], layer[:, 1], min(70, 2500 / max(len(layer), 1)), marker="s", **_NODE)
        for place, label in zip(layer, labels):
            style: dict[str, Any] = {"textcoords": "offset points", "va": "center"}
            axis.annotate(label, tuple(place), (9 * side, 0), ha="left" if side > 0 else "right", **style)
    for depth, layer in enumerate(places[1:-1], start=1):
        is_numbered = len(layer) <= _MOST_INPUTS
        axis.scatter(layer[:, 0], layer[:, 1], 200 if is_numbered else 20, **_NODE)
        axis.annotate(f"h{depth}", tuple(layer[0]), (0, 12), textcoords="offset points", ha="center", color=GREY)
        for number, (x, y) in enumerate(layer if is_numbered else [], start=1):
            axis.text(x, y, str(number), ha="center", va="center_baseline", size="x-small", color="black", zorder=4)
