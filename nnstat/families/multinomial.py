"""Unordered classes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import helmert
from statsmodels.genmod.families import links

from nnstat._util.arrays import Floats, Integers, standard_score
from nnstat.families.base import Canonical, Family
from nnstat.families.classes import ClassFamily
from nnstat.families.information import Classes, drop_class
from nnstat.families.outcome import Outcome
from nnstat.families.special import sum_of_others


@dataclass(frozen=True, eq=False, kw_only=True)
class Multinomial(ClassFamily):
    """Classes, with outputs in orthonormal sum-to-zero coding so that no class is special to the penalty.

    Attributes
    ----------
    ranks : (m + 1,)
        Each class's place in an order that does not depend on the labels.
    """

    name = "multinomial"
    has_order = False
    mean_label = "the probability of each class"

    ranks: Integers = field(default_factory=lambda: np.arange(2))

    @property
    def ratio_name(self) -> str:
        return f"Relative risk ratios against the class {self.levels[0]}"

    def read(self, response: Outcome, link: links.Link | None) -> Family:
        if link is not None and type(link) is not links.Logit:
            raise ValueError(f"link={type(link).__name__.lower()!r} does not suit family='multinomial'.")
        values = response.values
        if not response.levels and (len(values) > 1 or (values != np.round(values)).any()):
            raise ValueError(
                f"family='multinomial' needs one column of classes or whole numbers, which {response.label!r} is not."
            )
        levels = response.levels or tuple(int(value) for value in np.unique(values))
        ranks = np.arange(len(levels))
        return self.for_response(response, links.Logit(), len(levels) - 1, levels=levels, ranks=ranks)

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        codes = self.row_kinds(endog)
        count = len(self.levels)
        sizes = np.bincount(codes, weights, count)
        distance = np.zeros(count)
        if len(np.unique(sizes.round(9))) < count:  # equal classes are told apart by where they lie
            for column in exog.T:
                if ((column > column.min()) & (column < column.max())).any():  # dummies depend on the reference level
                    distance += np.bincount(codes, weights * standard_score(column, weights), count) ** 2
        return replace(self, ranks=np.argsort(np.lexsort(np.round([distance, -sizes], 9))))

    def summary_score(self, endog: Floats, weights: Floats) -> Floats:
        return standard_score(self.ranks[self.row_kinds(endog)], weights)

    def encode(self, endog: Floats) -> Floats:
        return self.observed(endog)

    def encode_offset(self, offset: Floats | None) -> None:
        if offset is not None:
            raise ValueError("A multinomial model takes no offset or exposure: each class would need its own.")

    def canonical(self, y: Floats, weights: Floats, has_bias: bool) -> Canonical:
        ranked = replace(self, ranks=np.arange(len(self.ranks)))
        return super().canonical(y[np.argsort(self.ranks)], weights, has_bias)._replace(family=ranked)

    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        return self.coding.T @ np.log(np.maximum(y @ weights / weights.sum(), 1e-6))

    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        logits = self._logits(outputs)
        return (y * logits).sum(axis=-2, keepdims=True) - np.log(np.exp(logits).sum(axis=-2, keepdims=True))

    def score(self, outputs: Floats, y: Floats) -> Floats:
        return self.coding.T.astype(outputs.dtype) @ (y - self.mean(outputs))

    def information(self, outputs: Floats, y: Floats | None = None) -> Classes:
        return Classes(self.coding.astype(outputs.dtype), self.mean(outputs), self.ranks)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        roots = np.sqrt(self.mean(outputs))
        return drop_class(y / roots - roots, roots, self.ranks)

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        return 2 * (weights.sum() - np.max(y @ weights))

    def as_logit(self, y: Floats) -> tuple[Family, Floats]:
        return self, y

    @cached_property
    def coding(self) -> Floats:
        """The matrix (m + 1, m) that takes outputs to the classes' log probabilities, up to a constant."""
        return helmert(len(self.ranks)).T[self.ranks]

    @property
    def output_map(self) -> Floats:
        return self.coding[1:] - self.coding[0]

    def linear(self, outputs: Floats) -> Floats:
        return self.output_map @ outputs

    def mean(self, outputs: Floats) -> Floats:
        odds = np.exp(np.maximum(self._logits(outputs), -60))
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    def mean_slope(self, outputs: Floats) -> Floats:
        return self.information(outputs).centred_coding() * self.mean(outputs)

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        probabilities = self.mean(outputs)
        others = 1 - np.eye(len(probabilities))
        rest = sum_of_others(probabilities)
        slopes = self.coding.T[:, :, None] - (self.coding.T[:, None] * others) @ probabilities / rest
        return np.log(probabilities / rest), slopes

    def _logits(self, outputs: Floats) -> Floats:
        logits = self.coding.astype(outputs.dtype) @ outputs
        logits -= logits.max(axis=-2, keepdims=True)
        return logits

    @property
    def output_names(self) -> tuple[Any, ...]:
        return self.levels[1:]

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> list[str]:
        first, *others = keys
        return [
            f"# eta[level] is the log odds against {first}",
            f"P[{first}] = 1/(1 + sum(map(exp, eta.values())))",
            *(f"P[{key}] = 1/sum(exp(e - eta[{key}]) for e in [0, *eta.values()])" for key in others),
        ]
