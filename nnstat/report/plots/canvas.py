"""What the plots share: panels, labels, and the choice of rows and outputs."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, Protocol, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from nnstat._util.arrays import Integers
from nnstat.core.analysis import Analysis
from nnstat.design.frames import times
from nnstat.families import LinkedMean
from nnstat.report.markup import one_line

GREY = "0.4"
# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
MOST_POINTS = 3000
MOST_CLASSES = 6  # in one panel, with their intervals
_LONGEST_LABEL = 36
_LONGEST_TICK = 14
_MOST_TICKS = 16


class Results(Protocol):
    """What the plots need of `NeuralNetResults`."""

    analysis: Analysis


def panels(count: int, ax: Any, size: tuple[float, float], blocks: int = 1) -> tuple[Figure, list[Axes]]:
    """The caller's axes, or a new grid of panels of about this size in inches. Each block of `count` starts a row."""
    if ax is not None:
        axes = list(np.ravel(ax))
        needed = count * blocks
        if len(axes) < needed or not all(isinstance(axis, Axes) for axis in axes):
            raise ValueError(f"ax must hold a matplotlib Axes for each of this plot's {needed} panels.")
        return cast(Figure, axes[0].figure.figure), axes[:needed]
    if count == 1:  # blocks of one panel share their rows
        count = blocks
        blocks = 1
    columns = count if count <= (3 if blocks == 1 else 5) else min(math.ceil(math.sqrt(count)), 6)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(size[0] * columns + 0.6, size[1] * rows * blocks + 0.4), layout="constrained")
    places = [block * rows * columns + place + 1 for block in range(blocks) for place in range(count)]
    axes = [figure.add_subplot(rows * blocks, columns, place) for place in places]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def make_room_below(figure: Figure) -> None:
    """Make a figure of our own taller by what slanted or broken labels take from each row of panels."""
    taken: dict[float, float] = {}
    for axis in figure.axes:
        ticks = axis.get_xticklabels()
        row = axis.get_position().y0
        inches = 0.16 * axis.get_xlabel().count("\n") + 0.13 * max((t.get_text().count("\n") for t in ticks), default=0)
        if ticks and ticks[0].get_rotation():
            inches += 0.045 * max(len(tick.get_text()) for tick in ticks)
        taken[row] = max(taken.get(row, 0), inches)
    figure.set_figheight(figure.get_figheight() + sum(taken.values()))


def legend(where: Figure | Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """A legend above a figure of our own, in as many columns as fit, or inside one of the caller's axes."""
    labels = [" " + label if label.startswith("_") else label for label in labels]  # hidden before matplotlib 3.10
    if labels and isinstance(where, Figure):
        widths = [0.55 + 0.075 * len(label) for label in labels]
        room = where.get_figwidth()
        most_columns = len(labels) if sum(widths) < room else max(1, int(room / max(widths)))
        rows = math.ceil(len(labels) / most_columns)
        where.set_figheight(where.get_figheight() + 0.22 * rows)
        style: dict[str, Any] = {"frameon": False, "handlelength": 1.6, "handletextpad": 0.5, "columnspacing": 1.2}
        where.legend(handles, labels, loc="outside upper center", ncols=math.ceil(len(labels) / rows), **style)
    elif labels:
        where.legend(handles, labels, frameon=False, fontsize="small")


def text(name: object, digits: int = 6, longest: int = _LONGEST_LABEL) -> str:
    """A name as a label: literal dollar signs, and an ellipsis in the middle if it is very long."""
    if isinstance(name, pd.Interval):
        ends = (end if times.is_time(end) else float(end) for end in (name.left, name.right))
        return " to ".join(text(end, 4) for end in ends)
    if isinstance(name, times.Origin):
        return times.label(name)
    if isinstance(name, float):
        return f"{name:,.0f}" if 1e4 <= abs(name) < 1e9 else f"{name:.{digits}g}"
    name = one_line(name)
    if len(name) > longest:
        name = name[: longest // 2] + "…" + name[1 - longest // 2 :]
    return name.replace("$", r"\$")


def wrapped(label: str, width: int) -> str:
    """A label broken at its spaces."""
    return textwrap.fill(label, width, break_long_words=False, break_on_hyphens=False)


def level_ticks(axis: Axis, levels: Sequence[Any]) -> None:
    """Label the positions 0, 1, ... with levels: broken or else slanted and cut if they would collide, and thinned."""
    ticks = range(0, len(levels), math.ceil(len(levels) / _MOST_TICKS))
    labels = [text(levels[tick]) for tick in ticks]
    room = int(axis.axes.get_position().width * axis.figure.bbox.width / axis.figure.dpi * 13 / len(labels))
    if isinstance(axis, XAxis) and max(map(len, labels)) <= room - 1:
        axis.set_ticks(ticks, labels)
        return
    room = max(room, 2)
    broken = [textwrap.wrap(label.replace("_", " "), room, break_long_words=False) for label in labels]
    if isinstance(axis, XAxis) and all(len(lines) <= 3 and max(map(len, lines), default=0) <= room for lines in broken):
        axis.set_ticks(ticks, ["\n".join(lines) for lines in broken], size="small" if room > 2 else "x-small")
        return
    for longest in range(_LONGEST_TICK, _LONGEST_LABEL + 1):  # as short as still tells them apart
        if len(set(labels := [text(levels[tick], longest=longest) for tick in ticks])) == len(ticks):
            break
    slant: dict[str, Any] = {"rotation": 45 if room > 2 else 70, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(ticks, labels, size="small" if room > 2 else "x-small", **slant if isinstance(axis, XAxis) else {})


class _RatioLocator(Locator):
    """Round ratios on an axis that holds their logarithms."""

    def __call__(self) -> Any:
        low, high = np.clip(sorted(self.axis.get_view_interval()), -600, 600)  # type: ignore[union-attr]
        if high - low < np.log(4):
            ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(np.exp(low), np.exp(high)))
        else:
            subs = (1, 2, 5) if high - low < np.log(150) else (1,)
            ticks = np.asarray(LogLocator(subs=subs, numticks=7).tick_values(np.exp(low), np.exp(high)))
        return np.log(ticks[ticks > 0])


def ratio_ticks(axis: Axis) -> None:
    """Label an axis of logarithms with the ratios themselves."""
    axis.set_major_locator(_RatioLocator())
    axis.set_major_formatter(lambda value, place: f"{np.exp(value):.7g}")


def ratio_label(ratios: str | None) -> str:
    """What one of some ratios is called: "Odds ratios" gives "odds ratio"."""
    return str(ratios).lower().replace("ratios", "ratio").replace("effects", "effect")


def colours(count: int) -> Sequence[Any]:
    """A colour for each of several curves."""
    return COLOURS[:count] if count <= len(COLOURS) else list(plt.get_cmap("turbo")(np.linspace(0.05, 0.95, count)))


def some_rows(count: int, most: int = MOST_POINTS) -> Integers:
    """The positions of every row, or of a fixed random sample of them."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def chosen_outputs(analysis: Analysis, output: Any, which: Any = "mean") -> list[Any]:
    """The responses or classes to draw: all, one, or a list."""
    known = analysis.readout(which).names
    wanted = list(known) if output is None else list(output) if isinstance(output, list) else [output]
    if not wanted or any(name not in known for name in wanted):
        raise ValueError(f"output must be one of {list(known)}, or a list of them, not {output!r}.")
    return wanted


def output_label(analysis: Analysis, output: Any, which: Any = "mean") -> str:
    """What an axis of fitted values shows."""
    family = analysis.family
    readout = analysis.readout(which)
    if readout.quantity:
        label = one_line(readout.label).removeprefix("the ").replace("$", r"\$")
        return label if len(readout.names) == 1 else f"{label}: {text(output)}"
    if family.has_class_means and which == "linear":
        if family.has_order:
            return f"latent {text(output)} ({family.link_name} scale)"
        return f"log odds, {text(output)} against {text(family.mean_names[0])}"
    if which == "linear" and not isinstance(family, LinkedMean):
        return f"linear predictor of {text(output)}"
    if family.levels:
        label = f"P({text(family.responses[0])} = {text(output if family.has_class_means else family.levels[1])})"
    else:
        label = f"{text(output)} (proportion)" if family.takes_trials else text(output)
    if "exposure" in analysis.design.offsets:
        label += f" / {text(analysis.design.named_row_data.get('exposure', 'exposure'))}"
    return f"{family.link_name}({label})" if which == "linear" and family.link_name != "identity" else label
