"""scikit-learn estimators in a comparison, each fitted fold by fold to the inputs of the first statistical model."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.validation.entries import Entry, Job
from nnstat.validation.folds import Fold

_MOST_DUMMIES = 2000


def is_estimator(model: Any) -> bool:
    """Whether it has scikit-learn's interface."""
    return all(hasattr(model, name) for name in ("get_params", "fit", "predict")) and not isinstance(model, type)


@dataclass(frozen=True, eq=False)
class Estimator:
    """An estimator, and the model whose rows, inputs, weights and offset it is given."""

    name: Any
    estimator: Any
    first: Entry

    def __post_init__(self) -> None:
        family = self.first.family
        data = self.first.data
        if family.is_censored:
            raise ValueError(f"{self.name!r} is a scikit-learn estimator, which cannot be fitted to censored times.")
        if data.offset is not None and family.link_name not in ("identity", "log"):
            raise ValueError(f"{self.name!r} is a scikit-learn estimator, which has no offset on a {family.link_name}.")
        if self._is_classifier != bool(family.levels) and (self._is_classifier or len(self.first.observed) > 1):
            needed = "a classifier with predict_proba" if family.levels else "a regressor"
            raise ValueError(f"{self.name!r} must be {needed}, to suit the response of {self.first.name!r}.")

    @property
    def _is_classifier(self) -> bool:
        from sklearn.base import is_classifier  # scikit-learn is optional

        if is_classifier(self.estimator) and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(f"{self.name!r} has no predict_proba. Wrap it in CalibratedClassifierCV.")
        return bool(is_classifier(self.estimator))

    @cached_property
    def _seeded(self) -> Any:
        from sklearn.base import clone

        unset = [
            key for key, value in self.estimator.get_params().items() if key.endswith("random_state") and value is None
        ]
        return clone(self.estimator).set_params(**dict.fromkeys(unset, 0))

    def _inputs(self, exog: Floats) -> pd.DataFrame:
        """The design matrix, with dummies for a random term's codes, under names that every library accepts."""
        design = self.first.design
        frame = pd.DataFrame(exog, columns=list(design.columns))
        for term in design.terms:
            if term.kind.is_random_slope:
                frame = frame.drop(columns=[design.columns[column] for column in term.columns])
            if term.kind.groups_rows:
                if (count := len(term.levels or ())) > _MOST_DUMMIES:
                    raise ValueError(f"{self.name!r} would need a dummy for each of {term.name}'s {count:,} levels.")
                codes = frame.pop(design.columns[term.columns[0]]).to_numpy()
                frame = frame.join(pd.DataFrame(1.0 * (codes[:, None] == np.arange(count))).add_prefix(f"{term.name}_"))
        names = pd.Index([re.sub(r'[\[\]{}<>:,"]', "_", name) for name in frame])
        return frame.set_axis(names if names.is_unique else [f"{name}_{k}" for k, name in enumerate(names)], axis=1)

    def job(self, fold: Fold, scores: bool) -> Job:
        """The function and the arguments that predict the means (k, n) of a fold. It has no scores to give."""
        first = self.first
        data = first.data
        kept, _, sample, new = first.split(fold)
        weights = data.unit_weights[kept] * sample.counts
        y = (
            first.codes[kept]
            if self._is_classifier and first.codes is not None
            else first.observed[:, kept].T.squeeze()
        )
        shift = np.zeros(len(data))
        factor = np.ones(len(data))
        if data.offset is not None:
            if first.family.link_name == "log":  # a rate is fitted, with its exposure as a weight
                factor = np.exp(data.offset)
            else:
                shift = data.offset
            y = ((y.T - shift[kept]) / factor[kept]).T
            weights = weights * factor[kept]
        classes = len(first.family.levels or ()) if self._is_classifier else 0
        inputs = self._inputs(sample.exog), self._inputs(new)
        return _predict, (self.name, self._seeded, *inputs, y, weights, classes, shift[fold.rows], factor[fold.rows])

    def arranged(self, mean: Floats) -> Floats:
        """The means, which are already in the first model's order."""
        return mean


def _predict(
    name: Any,
    estimator: Any,
    inputs: pd.DataFrame,
    new: pd.DataFrame,
    y: Floats,
    weights: Floats,
    classes: int,
    shift: Floats,
    factor: Floats,
) -> Floats:
    from sklearn.base import clone

    steps = getattr(estimator, "steps", None)  # a pipeline passes a keyword to the step that it names
    keyword = f"{steps[-1][0]}__sample_weight" if steps else "sample_weight"
    try:
        fitted = clone(estimator).fit(inputs, y, **({keyword: weights} if np.ptp(weights) else {}))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name!r} cannot be fitted to the first model's inputs and weights: {error}") from error
    if not classes:
        return shift + factor * np.asarray(fitted.predict(new), float).reshape(len(new), -1).T
    probabilities = np.zeros((classes, len(new)))
    probabilities[np.unique(y)] = fitted.predict_proba(new).T
    return probabilities[1:] if classes == 2 else probabilities
