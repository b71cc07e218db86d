"""scikit-learn estimators over `NeuralNetRegression`. They need scikit-learn, which nothing else in nnstat does."""

import inspect
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from nnstat._util.arrays import Floats, Integers
from nnstat.design.frames.containers import has_long_integers, named_table, unlabelled
from nnstat.model import NeuralNetRegression

__all__ = ["NeuralNetClassifier", "NeuralNetRegressor"]


def _frequencies(sample_weight: Any) -> Floats:
    """Whole numbers are repeats. Others, which may sum to 1, are scaled to sum to Kish's effective sample size."""
    weights = np.asarray(sample_weight, dtype=float)
    is_relative = np.isfinite(weights).all() and (weights >= 0).all() and (weights % 1).any()
    return weights * (weights.sum() / np.sum(weights**2)) if is_relative else weights


def _frame_with_labels(X: Any) -> pd.DataFrame | None:
    """X as a pandas frame, if floats cannot stand for it: it has text, categories or long integers."""
    if isinstance(X, np.ndarray):
        return pd.DataFrame(X) if X.ndim == 2 and has_long_integers(X) else None
    if isinstance(X, pd.DataFrame):  # whose names may repeat
        columns = [unlabelled(column) for _, column in X.items()]
    else:
        table = named_table(X) if hasattr(X, "columns") else None
        columns = [table[name] for name in table.names] if table else []
    if all(pd.api.types.is_numeric_dtype(column.dtype) and not has_long_integers(column) for column in columns):
        return None
    return pd.DataFrame(dict(enumerate(columns)), copy=False)


class _NeuralNet(BaseEstimator):
    """What the two estimators share."""

    missing: str
    kriging: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An estimator that an earlier release pickled gets the defaults of the options that it did not have."""
        if "_is_vector" in state:
            state = state | {"_is_column": not state["_is_vector"]}
        defaults = {name: option.default for name, option in inspect.signature(type(self)).parameters.items()}
        super().__setstate__(defaults | {"_kriging": None} | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "keep"
        return tags

    def _inputs(self, X: Any, reset: bool) -> pd.DataFrame:
        """X under the names that the fit knows. A frame keeps its text and categories, which nnstat checks itself."""
        if self.missing not in ("raise", "keep"):
            raise ValueError(f"missing must be 'raise' or 'keep', not {self.missing!r}.")
        frame = _frame_with_labels(X)
        checks = {"ensure_all_finite": "allow-nan" if self.missing == "keep" else True, "ensure_min_samples": 1 + reset}
        X = validate_data(self, X, reset=reset, skip_check_array=frame is not None, dtype=float, **checks)
        names = getattr(self, "feature_names_in_", [f"x{j + 1}" for j in range(X.shape[1])])
        return pd.DataFrame(X, columns=names, copy=False) if frame is None else frame.set_axis(names, axis=1)

    def _fit(self, inputs: pd.DataFrame, endog: Any, sample_weight: Any, **options: Any) -> Self:
        check_consistent_length(inputs, endog)
        weights = None if sample_weight is None else _frequencies(sample_weight)
        options = self.get_params() | options
        settings = {name: options.pop(name) for name in ("start", "maxiter")}
        if not isinstance(options.pop("kriging"), bool | np.bool_):
            raise ValueError(f"kriging must be True or False, not {self.kriging!r}.")
        self.results_ = NeuralNetRegression(endog, inputs, freq_weights=weights, **options).fit(**settings, disp=False)
        self._kriging = self.results_.kriging() if self.kriging else None
        return self

    @property
    def _predictor(self) -> Any:
        return self._kriging or self.results_

    def _mean(self, X: Any) -> Floats:
        """The fitted means (n, k)."""
        check_is_fitted(self)
        inputs = self._inputs(X, reset=False)
        used = list(self.results_.analysis.design.variables)  # all but columns of ones
        rows = inputs.to_numpy() if len(used) == inputs.shape[1] and (inputs.dtypes == np.float64).all() else inputs
        mean = np.array(self._predictor.predict(rows)).reshape(len(inputs), -1)
        if self.missing == "raise" and np.isnan(mean).any():
            raise ValueError("X has missing values. Impute them, or set missing='keep'.")
        return mean


class NeuralNetRegressor(MultiOutputMixin, RegressorMixin, _NeuralNet):
    """A network for one or several numeric responses, whose size and weight decay are chosen from the data.

    Parameters
    ----------
    hidden, penalty, family, link, skip, average, scale_responses, variance, linear, curve, random
        As for `nnstat.NeuralNetRegression`. The family is "gaussian" unless another is given. For "survival", y has
        the times and the events as its columns.
    missing : {"raise", "keep"}
        Whether X may have missing values.
    start, maxiter
        As for `nnstat.NeuralNetRegression.fit`.
    kriging : bool
        Whether predictions add what the residuals of nearby rows say: see `nnstat.NeuralNetResults.kriging`.

    Attributes
    ----------
    results_ : nnstat.NeuralNetResults
        The fit, with its summary, intervals and effects.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had names.
    """

    def __init__(
        self,
        hidden: Any = "auto",
        *,
        penalty: Any = "auto",
        family: Any = "gaussian",
        link: Any = None,
        skip: bool = False,
        average: bool = True,
        scale_responses: bool = True,
        variance: str = "auto",
        linear: Any = None,
        curve: Any = None,
        random: Any = None,
        missing: str = "raise",
        start: str = "search",
        maxiter: int | None = None,
        kriging: bool = False,
    ) -> None:
        self.hidden = hidden
        self.penalty = penalty
        self.family = family
        self.link = link
        self.variance = variance
        self.skip = skip
        self.scale_responses = scale_responses
        self.start = start
        self.maxiter = maxiter
        self.average = average
        self.linear = linear
        self.curve = curve
        self.random = random
        self.missing = missing
        self.kriging = kriging

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network. Sample weights count as repeats of their rows if all are whole, and otherwise as shares."""
        name = getattr(y, "name", None)
        values = validate_data(self, y=y, multi_output=True, y_numeric=True)
        X = self._inputs(X, reset=True)
        names = [name] if isinstance(name, str) and name else getattr(y, "columns", None)
        endog = values.astype(float) if names is None else pd.DataFrame(values.astype(float), columns=list(names))
        self._is_column = values.shape[1:] == (1,)
        return self._fit(X, endog, sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of each response. That of survival times is restricted to the longest one.

        Parameters
        ----------
        X : array_like or DataFrame
        return_std : bool
            Whether to return too the standard deviation of a new observation, which allows for the noise and for the
            error of the mean. scikit-learn's ``IterativeImputer(sample_posterior=True)`` draws from it.
        """
        mean = self._mean(X)
        shape = (len(mean),) if mean.shape[1] == 1 and not self._is_column else mean.shape
        if not return_std:
            return mean.reshape(shape)
        deviations = self._predictor.get_distribution(self._inputs(X, reset=False)).std()
        return mean.reshape(shape), np.array(deviations).reshape(shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R-squared; or for survival times, which have none, the mean predictive log-likelihood."""
        check_is_fitted(self)
        if not self.results_.analysis.family.is_censored:
            return super().score(X, y, sample_weight)
        time, event = np.asarray(y, float).T
        if not np.isin(event, [0, 1]).all() or getattr(self.family, "censored", None) not in (None, 0):
            raise ValueError("score needs events that are 1 where they were seen, and 0 where the time is censored.")
        distribution = self._predictor.get_distribution(self._inputs(X, reset=False))
        return float(
            np.average(np.where(event > 0, distribution.logpdf(time), distribution.logsf(time)), weights=sample_weight)
        )


class NeuralNetClassifier(ClassifierMixin, _NeuralNet):
    """A network for two or more classes, whose size and weight decay are chosen from the data.

    Parameters
    ----------
    hidden, penalty, family, link, skip, average, linear, curve, random
        As for `nnstat.NeuralNetRegression`. An ordered categorical y is "ordinal" by default, and that family takes
        numeric labels too.
    missing : {"raise", "keep"}
        Whether X may have missing values.
    start, maxiter
        As for `nnstat.NeuralNetRegression.fit`.
    kriging : bool
        Whether predictions add what the residuals of nearby rows say: see `nnstat.NeuralNetResults.kriging`.

    Attributes
    ----------
    results_ : nnstat.NeuralNetResults
        The fit, with its summary, intervals and effects.
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had names.
    """

    def __init__(
        self,
        hidden: Any = "auto",
        *,
        penalty: Any = "auto",
        family: str | None = None,
        link: Any = None,
        skip: bool = False,
        average: bool = True,
        linear: Any = None,
        curve: Any = None,
        random: Any = None,
        missing: str = "raise",
        start: str = "search",
        maxiter: int | None = None,
        kriging: bool = False,
    ) -> None:
        self.hidden = hidden
        self.penalty = penalty
        self.skip = skip
        self.start = start
        self.maxiter = maxiter
        self.family = family
        self.link = link
        self.average = average
        self.linear = linear
        self.curve = curve
        self.random = random
        self.missing = missing
        self.kriging = kriging

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network. Sample weights count as repeats of their rows if all are whole, and otherwise as shares."""
        name = getattr(y, "name", None)
        y = unlabelled(y) if hasattr(y, "name") or hasattr(y, "null_count") else y  # a column of any library
        kind = getattr(y, "dtype", None)
        y = validate_data(self, y=y)
        X = self._inputs(X, reset=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.asarray(sample_weight, dtype=float)
        if weights.shape == y.shape and np.count_nonzero(np.bincount(codes, weights)) == 1:
            raise ValueError("Only one class has any sample_weight, and a classifier needs two.")
        classes = pd.Categorical.from_codes(codes, self.classes_)
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            classes = classes.reorder_categories(kind.categories[kind.categories.isin(self.classes_)], ordered=True)
        self._fit(X, pd.Series(classes, name=name if isinstance(name, str) and name else "y"), sample_weight)
        if not self.results_.analysis.family.levels:
            raise ValueError(f"family={self.family!r} has no classes: use NeuralNetRegressor.")
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        mean = self._mean(X)
        probabilities = np.zeros((len(mean), len(self.classes_)))
        with_weight = list(self.results_.analysis.family.levels or ())
        fitted = pd.Index(self.classes_).get_indexer(with_weight)
        probabilities[:, fitted] = np.hstack([1 - mean, mean]) if mean.shape[1] == 1 else mean
        return probabilities

    def predict(self, X: Any) -> Integers:
        """The likeliest class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]
