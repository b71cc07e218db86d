import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from nnstat import NeuralNetRegression
from nnstat.sklearn import NeuralNetClassifier, NeuralNetRegressor


@pytest.fixture
def data():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"ones": 1.0, "dose": rng.normal(size=150), "age (y)": rng.uniform(20, 80, 150)})
    return X, pd.Series(3 * np.tanh(3 * X.dose) + X["age (y)"] / 50 + 0.3 * rng.normal(size=150), name="relief")


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
@parametrize_with_checks([NeuralNetRegressor(), NeuralNetClassifier()])
def test_conventions(estimator, check):
    check(estimator)


def test_regressor_is_the_model(data):
    X, y = data
    estimator, results = NeuralNetRegressor().fit(X, y), NeuralNetRegression(y, X).fit()
    pd.testing.assert_series_equal(estimator.results_.params, results.params)
    assert_allclose(estimator.predict(X), results.predict(X))
    with pytest.raises(ValueError, match="feature names"):
        estimator.predict(X[X.columns[::-1]])
    on_arrays = NeuralNetRegressor().fit(X.to_numpy(), y.to_numpy())
    assert_allclose(on_arrays.results_.predict(X.to_numpy()), estimator.predict(X))


def test_responses(data):
    X, y = data
    both = NeuralNetRegressor(2).fit(X, pd.DataFrame({"relief": y, "square": y**2}))
    assert_allclose(both.predict(X), both.results_.predict(X)[["relief", "square"]])
    assert NeuralNetRegressor(0).fit(X, y > 1).results_.analysis.family.name == "gaussian"
    assert NeuralNetRegressor(0, family="poisson").fit(X, y.abs().round()).predict(X - [0, 50, 0]).min() > 0


@pytest.mark.parametrize("labels", [["low", "high"], ["10", "9", "2020-01-01"], [True, False], [7, -1, 3]])
def test_classes(data, labels):
    X, y = data
    noisy = y + 2 * np.random.default_rng(0).normal(size=len(y))
    classes = np.array(labels)[pd.qcut(noisy, len(labels), labels=False)]
    estimator = NeuralNetClassifier(1).fit(X, classes)
    assert_array_equal(estimator.classes_, sorted(labels))
    assert_array_equal(estimator.predict(X), estimator.results_.predict(X, "class"))
    assert estimator.score(X, classes) > 1.4 / len(labels)


def test_sample_weights_are_repeats_or_shares(data):
    X, y = data
    weights = np.arange(len(y)) % 3
    weighted = NeuralNetRegressor(2, penalty=0.1).fit(X, y, sample_weight=weights)
    repeated = NeuralNetRegressor(2, penalty=0.1).fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-3)
    shares = NeuralNetRegressor().fit(X, y, sample_weight=np.full(len(y), 1 / len(y)))
    assert_allclose(shares.predict(X), NeuralNetRegressor().fit(X, y).predict(X), atol=1e-3)


def test_pipeline_and_grid_search(data):
    X, y = data
    X = X.assign(ward=np.resize(list("abc"), len(X)))
    encode = make_column_transformer((OneHotEncoder(sparse_output=False), ["ward"]), remainder="passthrough")
    pipeline = make_pipeline(encode, NeuralNetRegressor()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"neuralnetregressor__hidden": [0, 2]}, cv=3).fit(X, y)
    assert search.best_params_ == {"neuralnetregressor__hidden": 2} and search.best_score_ > 0.95
    assert "remainder__dose" in str(search.best_estimator_[-1].results_.summary())


def test_marks_factors_and_gaps(data):
    X, y = data
    X = X.assign(ward=np.resize(list("abcdefgh"), 150), sex=pd.Categorical(np.resize([1, 2, 2], 150)))
    X.loc[:9, "dose"] = np.nan
    options = {"hidden": 0, "curve": ["dose"], "linear": 2, "random": "ward", "missing": "keep"}
    estimator, new = NeuralNetRegressor(**options).fit(X, y), X.assign(ward="new")[::-1]
    assert_allclose(estimator.predict(new), NeuralNetRegression(y, X, **options).fit().predict(new))
    assert "ward" in estimator.results_.random_effects and np.isfinite(estimator.predict(new)).all()
    with pytest.raises(ValueError, match="missing"):
        NeuralNetRegressor(0).fit(X[10:], y[10:]).predict(X)


def test_ordered_classes_keep_scikit_learns_order_of_columns(data):
    X, y = data
    grades = pd.qcut(y + np.random.default_rng(0).normal(size=150), 3, labels=["low", "mid", "high"])
    estimator = NeuralNetClassifier(0).fit(X, grades)
    assert estimator.results_.analysis.family.name == "ordinal" and list(estimator.classes_) == ["high", "low", "mid"]
    assert_allclose(estimator.predict_proba(X), estimator.results_.predict(X)[estimator.classes_])
    by_number = NeuralNetClassifier(0, family="ordinal").fit(X, grades.cat.codes)
    assert_allclose(by_number.predict_proba(X)[:, [2, 0, 1]], estimator.predict_proba(X))


def test_survival_times_are_scored_by_their_likelihood(data):
    X, y = data
    rng = np.random.default_rng(0)
    times = np.c_[rng.exponential(np.exp(-y / 2)), rng.random(150) < 0.8]
    fits = [NeuralNetRegressor(0, family="survival").fit(X[columns], times) for columns in (["dose"], ["age (y)"])]
    assert fits[0].predict(X[["dose"]]).shape == (150,)
    assert fits[0].score(X[["dose"]], times) > fits[1].score(X[["age (y)"]], times) + 0.1
    assert fits[0].score(X[["dose"]], times) == pytest.approx(fits[0].results_.llf / 150, abs=0.02)


def test_importing_nnstat_leaves_the_slow_libraries_alone():
    slow = {"sklearn", "joblib", "cloudpickle", "tqdm", "matplotlib", "statsmodels.api", "statsmodels.discrete"}
    script = "import sys, statsmodels.base.model; old = set(sys.modules); import nnstat; print(*set(sys.modules) - old)"
    imported = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "nnstat.storage" in imported and not slow.intersection(imported)


@pytest.fixture
def herds():
    rng = np.random.default_rng(4)
    d = pd.DataFrame({"x": rng.normal(size=150), "herd": rng.integers(0, 5, 150)})
    return d, (d.x + d.herd % 2 + rng.normal(size=150)).to_numpy()


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(list("abcde"))])
def test_polars_labels_are_a_factor(herds, dtype):
    X, y = herds
    X = X.assign(herd=X.herd.map(dict(enumerate("abcde"))))
    frame = pl.DataFrame(X.to_dict("list"), schema_overrides={"herd": dtype})
    expected = NeuralNetRegressor(0).fit(X, y).predict(X)
    np.testing.assert_allclose(NeuralNetRegressor(0).fit(frame, pl.Series(y)).predict(frame), expected)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).to_numpy()])
def test_long_ids_stay_apart(herds, container):
    X, y = herds
    short, long = (container({"x": X.x.round().astype(int).tolist(), "herd": list(X.herd + k)}) for k in (0, 2**62))
    found = [NeuralNetRegressor(0, random=[1]).fit(each, y).predict(each) for each in (short, long)]
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("library", ["polars", "Arrow"])
def test_ordered_classes_of_other_libraries_are_ordinal(herds, library):
    X, y = herds
    order = ["low", "mid", "high"]
    grades = pd.Categorical.from_codes(np.digitize(y, [-0.5, 1]), order, ordered=True)
    if library == "polars":
        given = pl.Series(list(grades), dtype=pl.Enum(order))
    else:
        given = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(grades)))
    found = [NeuralNetClassifier(0).fit(X, each).predict_proba(X) for each in (given, pd.Series(grades))]
    np.testing.assert_allclose(*found)
