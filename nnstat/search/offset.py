"""Fit a network beside fixed terms, and then join the two.

    eta = (offset + held terms) + network(features)

The held terms are those of an additive model: the marked ones, and for a member of the average some of the others.
"""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import joined
from nnstat.data.rows import Rows
from nnstat.predictor.features import Features
from nnstat.predictor.forward import Forward
from nnstat.search.candidate import Candidate
from nnstat.search.parts import Sum, put_together


def hold(additive: Candidate, held: Floats, features: Features) -> Rows:
    """Rows whose inputs are the features' values, and whose offset includes the additive model at weights `held`."""
    predictor = additive.evaluation.predictor
    rows = additive.evaluation.objective.pilot
    offset = rows.offset
    if held.any():
        shift = joined(rows, lambda block: Forward(predictor, held, block.x).outputs)
        offset = shift if offset is None else shift + offset
    return replace(rows, x=joined(rows, lambda block: features.read(block.x)), offset=offset)


def rejoin(network: Candidate, additive: Candidate, held: Floats, own: Sum, where: slice) -> Candidate:
    """One predictor on the additive model's rows: the held terms, with the network's `own` parts put `where`."""
    predictor = additive.evaluation.predictor
    total = Sum.of(predictor, held, additive.precisions)
    parts = list(total.parts)
    parts[where] = own.parts
    total = total._replace(bias=total.bias + own.bias, parts=parts)
    inflation = additive.group_inflation
    if isinstance(inflation, np.ndarray):  # only a default fit has it, and there the network comes last
        inflation = np.insert(inflation, predictor.group_slices[-1].stop, np.ones(len(own.parts[0].priors)))
    objective = replace(additive.evaluation.objective, family=network.evaluation.objective.family)
    return put_together(replace(network, group_inflation=inflation), total, objective)
