"""Random effects, held in the offset while networks are grown.

The marginal likelihood links the rows of a group, but a network is grown on rows that stand alone. So each row gets an
offset at which its plain score is its share of the marginal score. In the gaussian family that is the random effects'
prediction from the other rows, and the row is weighted by the precision of that prediction's error, 1 - h for a
leverage h. A network then sees all that the effects would otherwise have absorbed of a small group.
"""

from dataclasses import replace

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.data.base import joined
from nnstat.data.rows import Rows
from nnstat.fitting.objective import Objective
from nnstat.search.candidate import Candidate
from nnstat.search.parts import put_together, taken_apart

_MOST_LEVERAGE = 0.99
_NEWTON_STEPS = 3


def working_rows(mixed: Candidate, rows: Rows) -> Rows:
    """The rows with a fit's random effects in their offset. The fit's own offset may hold networks too."""
    evaluation = mixed.evaluation
    family = evaluation.objective.family
    effects = np.where(np.arange(evaluation.params.size) < evaluation.predictor.n_weights, 0, evaluation.params[0])
    inverse = evaluation.arrow.factorise(evaluation.ridge(mixed.penalty)[None]).elimination.inverse

    def on_block(block: Rows) -> Floats:
        """The share of each row's weight that is kept, above the shift (m, n) of its outputs."""
        part = evaluation.evaluate(block)
        outputs = part.outputs[0]
        shift = part.forward.random_outputs(effects)
        if family.is_quadratic:
            leverages = inverse.quadratic(part.forward.random_jacobian(part.root.reshape(part.root.shape[-3:])))
            kept = 1 - np.clip(leverages.reshape(outputs.shape).mean(axis=0) / block.counts, 0, _MOST_LEVERAGE)
            return np.vstack([kept, shift - (1 / kept - 1) * (block.y - outputs)])
        wanted = part.likelihood.score(outputs, block.y)
        moved = outputs
        for _ in range(_NEWTON_STEPS):
            information = np.sum(family.information(moved, block.y).root() ** 2, axis=1)
            moved = moved + np.clip(np.nan_to_num((family.score(moved, block.y) - wanted) / information), -1, 1)
        return np.vstack([np.ones(len(block)), shift + moved - outputs])

    kept, shift = np.split(joined(evaluation.objective.rows, on_block), [1])
    offset = shift if rows.offset is None else shift + rows.offset
    return replace(rows, offset=offset.astype(rows.x.dtype), weights=rows.weights * kept[0])


def without_random_effects(mixed: Candidate, rows: Rows) -> Candidate:
    """The other terms of a fit, on other rows."""
    total = taken_apart(mixed)
    total = total._replace(frame=replace(total.frame, random=()), effects=np.zeros(0), effect_priors=np.zeros(0))
    inflation = (mixed.group_inflation * np.ones(len(mixed.precisions)))[: len(total.priors)]
    objective = Objective(mixed.evaluation.objective.family, rows)
    return put_together(replace(mixed, group_inflation=inflation), total, objective)
