"""A fit's weights and decays, laid out under their names."""

import numpy as np
import pandas as pd

from nnstat._util.arrays import Flags
from nnstat.core.analysis import Analysis
from nnstat.fitting.network import Network
from nnstat.predictor.layout import FIRST_INPUT, KIND_NAMES


def matrices(network: Network) -> list[pd.DataFrame]:
    """Each layer of the predictor, sources by targets. The last is the whole output layer."""
    unit_map = network.unit_map
    weights = np.where(network.is_absorbed, 0.0, unit_map.to_raw(network.params))
    parts = zip(unit_map.split(weights), unit_map.layers)
    return [pd.DataFrame(values, layer.row_names, layer.targets) for values, layer in parts]


def layers(network: Network) -> list[pd.DataFrame]:
    """A matrix for each depth, with averaged networks side by side, and without the weights that skip them."""
    *hidden, output = matrices(network)
    names = [f"h{depth + 1}_" for depth in range(len(network.predictor.hidden))]
    frames = [pd.concat([each for each in hidden if each.columns[0].startswith(name)], axis=1) for name in names]
    return [*(frame.fillna(0.0) for frame in frames), output[~_skips(network)]]


def skip_weights(network: Network) -> pd.DataFrame | None:
    """The weights that pass the hidden units by, if there are any."""
    return matrices(network)[-1][skips] if (skips := _skips(network)).any() else None


def _skips(network: Network) -> Flags:
    predictor = network.predictor
    is_direct = [bool(predictor.hidden) and not component.hidden for component in predictor.components]
    return np.repeat([False, *is_direct], [int(predictor.origin is None), *network.unit_map.output_widths])


def penalty(analysis: Analysis) -> float | pd.Series:
    """The number that was used, or the estimated decay of each term and each kind of weight."""
    network = analysis.network
    decays = analysis.fit.decay
    if decays is None:
        return float(network.penalty.max(initial=0))
    predictor = network.predictor
    terms = {c: term.name for term in analysis.design.terms for c in term.columns}
    by_column = [terms[column] for column in range(len(terms))]
    names = dict[int, str]()
    stacks = [component for component in predictor.components[1:] if component.hidden]
    for component, where in zip(predictor.components, predictor.group_slices):
        prefix = f"network {stacks.index(component) + 1}: " if component in stacks else ""
        inputs = component.features.group_names(network.scaling, by_column)
        own = {FIRST_INPUT + group: name for group, name in inputs.items()} | KIND_NAMES
        names |= {where.start + group: prefix + name for group, name in own.items() if group < component.n_groups}
    present = [group for group in names if group in predictor.groups]
    return pd.Series(decays[present], [names[group] for group in present])
