"""The names of units and weights."""

from collections.abc import Sequence

from nnstat.design import Design


def layer_names(
    design: Design, hidden: Sequence[int], outputs: Sequence[object], skip: bool
) -> list[tuple[list[str], list[str]]]:
    """The sources and the targets of each reported layer. Skip weights are the last rows of the output layer."""
    units = [[f"h{depth}_{unit + 1}" for unit in range(width)] for depth, width in enumerate(hidden, start=1)]
    sources = [["Intercept", *names] for names in [design.columns, *units]]
    sources[-1] = sources[-1][not design.intercept :] + (list(design.columns) if skip and hidden else [])
    return list(zip(sources, [*units, [str(output) for output in outputs]]))


def weight_names(layers: Sequence[tuple[list[str], list[str]]]) -> list[str]:
    """``target:source`` for every weight, in order."""
    return [f"{target}:{source}" for sources, targets in layers for source in sources for target in targets]
