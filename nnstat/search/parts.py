"""Take a candidate apart by component, and put another together from the parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.predictor.layout import Component, Predictor, assemble
from nnstat.search.candidate import Candidate


class Part(NamedTuple):
    """A component with its layers, which end in its rows of the output layer, and a prior value for each group."""

    component: Component
    layers: list[Floats]
    priors: Floats


class Sum(NamedTuple):
    """A predictor by parts. Its priors are either all precisions or all decays.

    Attributes
    ----------
    frame
        Gives the number of outputs, the origin and the random terms.
    """

    frame: Predictor
    bias: Floats
    parts: Sequence[Part]
    effects: Floats
    effect_priors: Floats

    @classmethod
    def of(cls, predictor: Predictor, params: Floats, priors: Floats) -> "Sum":
        """Cut the vectors of a predictor's parameters and groups."""
        bias, owned, effects = predictor.parts(params)
        parts = map(Part, predictor.components, owned, (priors[where] for where in predictor.group_slices))
        return cls(predictor, bias, list(parts), effects, priors[predictor.group_slices[-1].stop :])

    @property
    def predictor(self) -> Predictor:
        """The layout of `params` and `priors`."""
        return replace(self.frame, components=tuple(part.component for part in self.parts))

    @property
    def params(self) -> Floats:
        """The weights, then the random effects."""
        return assemble(self.bias, [part.layers for part in self.parts], self.effects)

    @property
    def priors(self) -> Floats:
        """The value of each group."""
        return np.concatenate([[0.0], *(part.priors for part in self.parts), self.effect_priors])


def taken_apart(candidate: Candidate) -> Sum:
    """A candidate's weights and precisions."""
    return Sum.of(candidate.evaluation.predictor, candidate.evaluation.params[0], candidate.precisions)


def decays_apart(candidate: Candidate) -> Sum:
    """A candidate's weights and decays."""
    return Sum.of(candidate.evaluation.predictor, candidate.evaluation.params[0], candidate.decay)


def put_together(candidate: Candidate, total: Sum, objective: Objective | None = None) -> Candidate:
    """A candidate with other weights and precisions, and the same estimate of the noise."""
    evaluation = Evaluation(objective or candidate.evaluation.objective, total.predictor, total.params[None])
    return replace(candidate, evaluation=evaluation, precisions=total.priors, factor=None)
