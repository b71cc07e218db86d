"""What a formula takes from its environment is stored with the fit."""

import collections
import io
import pickle
import runpy
import subprocess
import sys
import threading
import types
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nnstat
from nnstat.saving.values import TAG, Reader, Writer

N = 60


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(1, 3, N) for name in "xyz"}
    return pd.DataFrame(numbers | {"g": rng.choice(list("abc"), N), "secret": "confidential"})


def fit(formula, data, **names):
    environment = patsy.EvalEnvironment([{"np": np} | names])
    return nnstat.NeuralNetRegression.from_formula(formula, data, hidden=0, eval_env=environment).fit()


def stored(results, remove_data=False):
    file = io.BytesIO()
    results.save(file, remove_data)
    return file.getvalue()


def opened(content):
    return nnstat.load(io.BytesIO(content))


def from_script(folder, body, **names):
    (folder / "script.py").write_text(f"def tweak(v): return {body}")
    return runpy.run_path(str(folder / "script.py"), names)["tweak"]


def test_transforms_hold_no_rows_and_no_library(data):
    formula = "y ~ bs(x, knots=knots) + cc(z, df=3) + standardize(np.log(z)) + C(g, Sum)"
    results = fit(formula, data, knots=[2.0], bs=patsy.bs, x="confidential")
    content = stored(results, remove_data=True)
    assert not [name for name in (b"confidential", b"patsy.", b"cloudpickle") if name in content]
    assert sum(value.tobytes() in content for value in data[list("xyz")].to_numpy().ravel()) < 10
    assert_allclose(opened(content).predict(data), results.predict(data))


def test_a_series_is_stored_without_pandas(data, tmp_path):
    prices = pd.Series({"a": 1.0, "b": 2.5, "c": 7.0}, name="price")
    tweak = from_script(tmp_path, "v.map(prices) ** 2", prices=prices)
    results = fit("y ~ g.map(prices) + tweak(g)", data, prices=prices, tweak=tweak)
    content = stored(results, remove_data=True)
    assert b"pandas" not in content and b"arrow" not in content
    assert_allclose(opened(content).predict(data), results.predict(data))


def test_a_new_process_needs_neither_the_script_nor_its_modules(data, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "own_inner.py").write_text("def double(v): return 2 * v")
    (tmp_path / "code" / "own_outer.py").write_text("import own_inner\ndef bend(v): return own_inner.double(v) ** 2")
    monkeypatch.syspath_prepend(tmp_path / "code")
    names = {"own": __import__("own_outer"), "shift": lambda v: v + 1, "xml": __import__("xml.sax.saxutils")}
    results = fit("y ~ own.bend(x) + shift(z) + g.map(xml.sax.saxutils.escape)", data, **names)
    (tmp_path / "saved").write_bytes(pickle.dumps((data, results.predict(data), results)))
    (tmp_path / "design").write_bytes(pickle.dumps(results.model.design))  # as it goes to a worker
    script = (
        "import pickle, numpy; design = pickle.load(open('design', 'rb'));"
        "data, expected, fit = pickle.load(open('saved', 'rb')); assert numpy.allclose(fit.predict(data), expected);"
        "assert (design.read(data).exog == fit.model.design.read(data).exog).all()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_users_stateful_transform(data):
    class FromLowest:
        def memorize_chunk(self, v):
            self.low = v.min()

        def memorize_finish(self):
            pass

        def transform(self, v):
            return v - self.low

    results = fit("y ~ above(x)", data, above=patsy.stateful_transform(FromLowest))
    assert opened(stored(results, True)).model.design.read({"x": 5}).exog == 5 - data.x.min()


@pytest.mark.parametrize(
    "body, cause", [("v + frame.x.iloc[0]", "DataFrame of 60 rows"), ("v + lock.locked()", "lock")]
)
def test_functions_that_are_never_stored(data, tmp_path, body, cause):
    results = fit("y ~ tweak(x)", data, tweak=from_script(tmp_path, body, frame=data, lock=threading.Lock()))
    with pytest.raises(ValueError, match=f"Cannot store 'tweak'.*{cause}"):
        stored(results)


def test_a_frame_in_the_formula_is_never_stored(data):
    with pytest.raises(ValueError, match="Cannot store 'whole'.*DataFrame of 60 rows"):
        stored(fit("y ~ I(x - whole.x.mean())", data[:40], whole=data))


@pytest.mark.parametrize("form", [np.array, list, pd.Series])
def test_a_column_is_stored_only_with_the_rows(data, tmp_path, form):
    results = fit("y ~ tweak(x)", data[:40], tweak=from_script(tmp_path, "v / max(column)", column=form(data.x)))
    assert_allclose(opened(stored(results)).predict(data), results.predict(data))
    with pytest.raises(ValueError, match="Cannot store 'tweak'.* of 60 rows"):
        stored(results, remove_data=True)


def test_a_long_array_that_the_formula_names_is_stored(data):
    results = fit("y ~ np.interp(x, grid, grid**2)", data, grid=np.linspace(0, 4, 500))
    assert_allclose(opened(stored(results, True)).predict(data), results.predict(data))


def test_the_responses_function_costs_only_the_way_back(data):
    lock = threading.Lock()
    results = fit("cube(y) ~ x", data, cube=lambda v: v**3 + lock.locked())
    assert results.model.design.response.transform and not opened(stored(results)).model.design.response.transform
    assert_allclose(opened(stored(fit("cube(y) ~ x", data, cube=lambda v: v**3))).model.design.response.undo(8), 2)


def test_only_a_function_ties_a_fit_to_its_python(data, monkeypatch):
    with monkeypatch.context() as other:
        other.setattr("nnstat.saving.code.PYTHON", "3.9")
        own, numpys = (stored(fit("y ~ f(x)", data, f=f)) for f in (lambda v: np.log(v), np.log))
    assert opened(numpys).nobs == N
    for read in (opened, pickle.loads):
        with pytest.raises(ValueError, match="function of your own.*Python 3.9"):
            read(own)


def test_a_missing_library_is_named(data, monkeypatch):
    library = types.ModuleType("scipy.withdrawn")
    library.root = np.sqrt
    with monkeypatch.context() as installed:
        installed.setitem(sys.modules, library.__name__, library)
        content = stored(fit("y ~ library.root(x)", data, library=library))
    with pytest.raises(ValueError, match="not installed.*scipy.withdrawn"):
        opened(content)


def round_trip(value):
    return Reader().read(pickle.loads(pickle.dumps(Writer().write(value))))


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, None], "Int32"),
        pd.array([True, None]),
        pd.Index(["a", None]),
        pd.Categorical(["b", "a"], ["c", "b", "a"], ordered=True),
        pd.cut([1, 5], [0, 2, 9]),
        pd.to_timedelta([1, 2], "D"),
        pd.period_range("2020", periods=2, freq="Q"),
    ],
)
def test_series_keep_their_types(values):
    series = pd.Series(values, name=("a", 1))
    pd.testing.assert_series_equal(round_trip(series), series)


OLD_PANDAS = pytest.mark.skipif(pd.__version__.startswith("2."), reason="pandas 2 cannot read dateutil 4's zones")


@pytest.mark.parametrize(
    "zone",
    [None, "Europe/Paris", pytest.param("dateutil/Europe/Paris", marks=OLD_PANDAS), timezone(timedelta(hours=2))],
)
def test_times_keep_their_zones(zone):
    series = pd.Series(pd.DatetimeIndex(["2020-01-01", "2020-07-01"], tz=zone))
    pd.testing.assert_series_equal(round_trip(series), series)


KEYS = st.sampled_from([TAG, "a", 1, None, (1, "b"), pd.Interval(0, 1), pd.Timestamp("2020")])
LEAVES = (
    KEYS | st.floats(allow_nan=False) | st.sampled_from([{1}, range(3), collections.OrderedDict(a=pd.Interval(0, 1))])
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner)))
def test_any_constant_comes_back(value):
    assert round_trip(value) == value


def test_rows_come_back_with_their_labels(data):
    data = data.set_axis(pd.MultiIndex.from_product([range(30), ["a", "b"]], names=["i", "j"]))
    sample = fit("y ~ x + g + np.exp(z)", data.assign(x=data.x.mask(data.z > 2.5))).analysis.specification.sample
    copied = round_trip(sample)
    pd.testing.assert_index_equal(copied.index, sample.index)
    pd.testing.assert_frame_equal(copied.variables, sample.variables)
    assert np.shares_memory(copied.variables["x"], copied.exog) and copied.n_dropped == sample.n_dropped > 0
    assert_array_equal(copied.align(data.z[::-1], "by"), sample.align("z", "by"))
    with pytest.raises(ValueError, match="by='secret'"):
        copied.align("secret", "by")
