import copy
import datetime
import enum
import gc
import inspect
import io
import json
import os
import pickle
import subprocess
import sys
import threading
import weakref
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats

import nnstat
from nnstat import NeuralNetRegression
from nnstat.families import Family
from nnstat.predictor.features import Features
from nnstat.saving.schema import SCHEMA
from nnstat.sklearn import NeuralNetRegressor

FIXTURES = Path(__file__).parent / "fixtures"
N = 120
families, links = sm.families, sm.families.links


@pytest.fixture
def data():
    rng = np.random.default_rng(5)
    x, z = rng.uniform(1, 5, (2, N))
    signal = np.tanh(2 * (x - 3)) + 0.2 * z
    columns = {
        "x": x,
        "z": z,
        "g": rng.choice(list("abc"), N),
        "y": 3 * signal + 0.3 * rng.normal(size=N),
        "cost": rng.gamma(9, np.exp(signal / 2) / 9),
        "up": signal + rng.logistic(size=N) > 0.5,
        "kind": pd.cut(signal + rng.normal(size=N), [-9, 0, 1, 9]),
        "count": rng.negative_binomial(3, 3 / (3 + np.exp(signal))),
        "misses": rng.integers(1, 5, N),
        "time": rng.uniform(1, 2, N),
        "shift": rng.normal(size=N) / 9,
        "site": rng.integers(0, 20, N),
        "secret": "confidential",
    }
    return pd.DataFrame(columns, index=[f"person{i}" for i in range(N)])


def fit(formula, data, settings=None, **options):
    return NeuralNetRegression.from_formula(formula, data, eval_env=1, **{"hidden": 2} | options).fit(**settings or {})


def stored(results, remove_data=False):
    file = io.BytesIO()
    results.save(file, remove_data)
    return file.getvalue()


def reloaded(results, remove_data=False):
    return nnstat.load(io.BytesIO(stored(results, remove_data)))


def assert_same(copied, original, data):
    assert_series_equal(copied.params, original.params, check_exact=True)
    assert_frame_equal(*(each.get_prediction(data).summary_frame() for each in (copied, original)), rtol=1e-12)
    assert str(copied.summary()) == str(original.summary())


CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
KINDS = {
    "auto": lambda d: fit("y ~ x + z + g", d, hidden="auto"),
    "rivals": lambda d: fit("cost ~ z", d.assign(cost=d.cost + d.site), CLUSTERS, hidden="auto", penalty=0.1),
    "linear": lambda d: fit("y ~ bs(x, df=4) + center(z):C(g, Sum)", d.assign(y=d.y.mask(d.site == 1)), hidden=0),
    "deep": lambda d: fit("y + cost ~ x + z - 1", d, {"cov_type": "HC3"}, hidden=(2, 2), skip=True),
    "arrays": lambda d: NeuralNetRegression(d.y.to_numpy(), d[["x", "z"]], hidden=1).fit(),
    "binary": lambda d: fit("up ~ x + kind", d, CLUSTERS, freq_weights="misses"),
    "classes": lambda d: fit("kind ~ x + np.log(z)", d),
    "grouped": lambda d: fit("count + misses ~ x", d, {"scale": "X2"}, family="binomial", link="probit"),
    "counts": lambda d: fit("count ~ x", d, family="negative_binomial", exposure="time", offset="shift"),
    "gamma": lambda d: fit("cost ~ x", d, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}, family="gamma"),
    "tweedie": lambda d: fit("cost ~ x", d, family=families.Tweedie(links.Power(0.3), 1.4, eql=True)),
    "cdf": lambda d: fit("up ~ x", d, family=families.Binomial(links.CDFLink(stats.laplace)), hidden=0),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_every_kind_of_fit_comes_back_the_same(data, make):
    original = make(data)
    fresh = reloaded(original)
    for copied in [fresh, reloaded(original, True), pickle.loads(pickle.dumps(original)), copy.deepcopy(original)]:
        assert_same(copied, original, data)
    assert_array_equal(fresh.resid, original.resid)
    assert_same(reloaded(reloaded(original, True)), original, data)
    for content in [stored(original), stored(original, True)]:
        modules = [b"pandas", b"scipy", b"statsmodels", b"patsy.", b"cloudpickle", b"confidential"]
        assert not [name for name in modules if name in content] and content.count(b"nnstat.") == 1


@pytest.mark.parametrize("name", SCHEMA)
def test_the_schema_names_every_field(name):
    entry = SCHEMA[name]
    assert {*entry.attributes().values(), *entry.omitted.split()} == set(inspect.signature(entry.kind).parameters)


def test_families_keep_their_stored_fields():
    """The schema takes them from the dataclasses, where renaming a field would silently change the format."""
    shared = {"responses", "levels", "link", "location", "spread", "precision", "extras", "weight_unit"}
    survival = "censored events strata baseline omits_events"
    own = {"multinomial": {"ranks"}, "student": {"least_df"}, "survival": set(survival.split())}
    own |= {"poisson": {"base"}, "beta": set()}
    for name, fields in own.items():
        assert set(SCHEMA[name].attributes()) == shared | fields


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in {child} | descendants(child)}


def test_the_schema_names_every_family_and_kind_of_features():
    fitted = descendants(Family) | {kind for kind in descendants(Features) if kind.sources is not Features.sources}
    ours = {kind for kind in fitted if kind.__module__.startswith("nnstat.") and not inspect.isabstract(kind)}
    assert not ours - {entry.kind for entry in SCHEMA.values()}


def test_loading_fits_nothing(data, monkeypatch):
    original = fit("y ~ x + g", data, hidden="auto")
    summary = str(original.summary())
    monkeypatch.delattr("nnstat.core.form.search_network")
    assert str(reloaded(original).summary()) == summary


def test_a_new_process_needs_none_of_the_users_code(data, tmp_path):
    class Softplus(links.Link):
        def __call__(self, mean):
            return np.log(np.expm1(mean))

        def inverse(self, linear):
            return np.logaddexp(0, linear)

        def deriv(self, mean):
            return 1 / -np.expm1(-mean)

    def bend(values):
        return values**1.5

    data["g"] = pd.Categorical(data.g.map(enum.IntEnum("Grade", "a b c").__members__).astype(object))
    original = fit("cost ~ bend(x) + g", data, family=families.Poisson(Softplus(), check_link=False))
    original.save(tmp_path / "fit")
    script = "import nnstat; print(float(nnstat.load('fit').get_prediction().se_mean.sum()))"
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True).stdout
    assert_allclose(float(printed), original.get_prediction().se_mean.sum())


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=N, tz="Europe/Paris"),
        pd.period_range("2020", periods=N, freq="M"),
        pd.interval_range(0, N),
        pd.MultiIndex.from_product([pd.date_range("2020", periods=N // 2, tz="UTC"), ["a", "b"]]),
        pd.Index([pd.NA, pd.NaT, pd.Timestamp("2020"), pd.Timedelta(1), (1, "a"), *range(N - 5)], tupleize_cols=False),
    ],
)
def test_labels_are_stored_without_pandas(data, index):
    original = fit("y ~ x", data.set_axis(index), hidden=0)
    assert b"pandas" not in stored(original)
    assert list(map(repr, reloaded(original).resid.index)) == list(map(repr, index))


def arrays_in(item, seen):
    """Every array that can be reached from an object, short of going through a class or a module."""
    if id(item) in seen or isinstance(item, type | type(np)):
        return []
    seen[id(item)] = item
    if isinstance(item, np.ndarray):
        return [item, *arrays_in(item.base, seen)]
    parts = item.__closure__ or [] if isinstance(item, type(fit)) else gc.get_referents(item)
    return [array for part in parts for array in arrays_in(part, seen)]


def test_remove_data_leaves_no_row(data):
    model = NeuralNetRegression.from_formula(
        "count ~ x + np.log(z) + g", data, family="poisson", exposure="time", offset="shift", var_weights="cost"
    )
    original, sibling = model.fit(**CLUSTERS), model.fit()
    expected, content = copy.deepcopy(original), stored(original, True)
    assert len(original.resid) == len(original.linear.resid) == N and original.get_influence()
    assert b"person" not in content and b"confidential" not in content
    numbers = data[["x", "z", "time", "shift", "cost"]].to_numpy().ravel()
    assert not any(value.tobytes() in content or value.byteswap().tobytes() in content for value in numbers)
    assert any(N in array.shape for array in arrays_in(original, {}))
    original.note = "mine"
    original.remove_data()
    for bare in [original, nnstat.load(io.BytesIO(content))]:
        assert not any(N in array.shape for array in arrays_in(bare, {}))
        assert_same(bare, expected, data)
        for needs_rows in [bare.predict, bare.get_margeff, bare.bootstrap, bare.get_influence, bare.model.fit]:
            with pytest.raises(ValueError, match="remove_data"):
                needs_rows()
    assert original.note == "mine" and len(sibling.resid) == len(model.fit().resid) == N


def test_remove_data_lets_the_rows_go(data):
    results = fit("y ~ x + g", data)
    sample = weakref.ref(results.analysis.specification.sample)
    results.summary()
    results.remove_data()
    gc.collect()
    assert sample() is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_models(data, duplicate):
    model = NeuralNetRegression.from_formula("cost ~ cr(x, df=3) + g", data, family="gamma")
    results = model.fit()
    assert_series_equal(duplicate(model).fit().params, results.params)
    assert duplicate(results.model).loglike(results.params) == pytest.approx(results.llf)


def test_a_function_that_cannot_be_stored(data, tmp_path):
    lock = threading.Lock()

    def guarded(values):
        return values + lock.locked()

    results = fit("y ~ guarded(x)", data)
    with pytest.raises(ValueError, match="Cannot store 'guarded'"):
        results.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
    copied = copy.deepcopy(results)
    copied.remove_data()
    assert_same(copied, results, data)
    assert copy.deepcopy(results.model).fit(**CLUSTERS).nobs == copy.copy(results).nobs == len(results.resid)


def test_a_failed_save_leaves_the_old_file(data, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "fit").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit("y ~ x", data).save(tmp_path / "fit")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_modes_and_links(data, tmp_path):
    results, path, link = fit("y ~ x", data), tmp_path / "fit", tmp_path / "latest"
    previous = os.umask(0o027)
    try:
        results.save(str(path))
    finally:
        os.umask(previous)
    assert path.stat().st_mode & 0o777 == 0o640
    path.chmod(0o600)
    link.symlink_to(path)
    results.save(link, remove_data=True)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and b"person" not in path.read_bytes()
    with pytest.raises(ValueError, match="not a regular file"):
        results.save(tmp_path)


def test_every_byte_is_checked(data):
    content = stored(fit("y ~ x", data, hidden=0), remove_data=True)
    ends = [(place, bit) for place in [*range(100), *range(-10, 0)] for bit in range(8)]
    for place, bit in ends + [(place, place % 8) for place in range(len(content))]:
        damaged = bytearray(content)
        damaged[place] ^= 1 << bit
        with pytest.raises(ValueError, match="damaged"):
            nnstat.load(io.BytesIO(damaged))
    for size in [*range(40, 100), len(content) - 1]:
        with pytest.raises(ValueError, match="damaged"):
            nnstat.load(io.BytesIO(content[:size]))


@pytest.mark.parametrize("compress", [0, 3, "gzip"])
def test_files_open_by_the_other_doors(data, tmp_path, compress):
    results = fit("y ~ x", data, hidden=0)
    results.save(tmp_path / "ours")
    joblib.dump(results, tmp_path / "theirs", compress)
    for copied in [sm.load(tmp_path / "ours"), joblib.load(tmp_path / "ours"), joblib.load(tmp_path / "theirs")]:
        assert_series_equal(copied.params, results.params)
    with pytest.raises(ValueError, match="joblib.load"):
        nnstat.load(tmp_path / "theirs")


def test_a_missing_folder_is_named(data, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.*fit'$"):
        fit("y ~ x", data, hidden=0).save(tmp_path / "absent" / "fit")


def test_other_files_are_refused(data, tmp_path, monkeypatch):
    results = fit("y ~ x", data)
    content = stored(results)
    with monkeypatch.context() as later:
        later.setattr("nnstat.saving.container.VERSION", 4)
        newer = stored(results)
    cases = [
        (newer, "version 4.*Upgrade"),
        (pickle.dumps(results, 2), "pickle.load"),
        (pickle.dumps({"fit": results}), "pickle.load"),
        (content[: len(content) // 2], "damaged"),
        (pickle.dumps(results.model), "holds a NeuralNetRegression"),
        *((other, "not a fit") for other in [b"", b"x,y\n1,2\n", pickle.dumps(data), pickle.dumps({"nnstat": 1})]),
    ]
    for other, message in cases:
        (tmp_path / "file").write_bytes(other)
        with pytest.raises(ValueError, match=message):
            nnstat.load(tmp_path / "file")
    for protocol in (3, 4, 5):
        assert_same(nnstat.load(io.BytesIO(pickle.dumps(results, protocol))), results, data)


@pytest.mark.parametrize("name", ["gaussian", "counts", "classes"])
def test_version_1_still_opens(name):
    expected, results = pd.read_csv(FIXTURES / "version_1.csv"), nnstat.load(FIXTURES / f"version_1_{name}.pickle")
    prediction = results.get_prediction(expected)
    found = np.column_stack([prediction.predicted_mean, prediction.se_mean])
    assert_allclose(found, expected.filter(like=f"{name}_"), rtol=1e-7)
    assert results.nobs == 80 and "Neural Network" in str(results.summary())
    assert np.isfinite(results.summary2().tables[1]["Coef."]).all()


CASES = zipfile.Path(FIXTURES / "version_1_cases.zip")
EXPECTED = json.loads((CASES / "expected").read_text())


def assert_gives(results, rows, expected, columns=None):
    """The weights, their errors, the first `columns` of the predictions, and the log-likelihood are those expected."""
    params, errors, predictions, llf = expected
    frame = results.get_prediction(rows).summary_frame()
    assert_allclose(results.params, params, rtol=1e-6, atol=1e-9)
    assert_allclose(results.bse, errors, rtol=1e-6, atol=1e-9)
    assert_allclose(frame.iloc[:, :columns], np.reshape(predictions, frame.shape)[:, :columns], rtol=1e-6, atol=1e-9)
    assert_allclose(results.llf, llf, rtol=1e-6)


@pytest.mark.parametrize("version", [2, 3])
def test_later_versions_still_open(version):
    archive = zipfile.Path(FIXTURES / f"version_{version}.zip")
    expected = json.loads((archive / "expected").read_text())
    for name, values in expected["fits"].items():
        results = nnstat.load(io.BytesIO((archive / name).read_bytes()))
        # Release 0.2.0 took this family's intervals for new observations, the last two columns, from a gamma.
        assert_gives(results, expected["rows"], values, columns=-2 if name == "fixed tweedie" else None)
        assert "Neural Network" in str(results.summary())
        shares = [each.share for each in results.analysis.network.predictor.components if each.hidden]
        assert shares == [trial.share for trial in results.analysis.fit.path if trial.share and trial.hidden]


def case(name):
    return io.BytesIO((CASES / name).read_bytes())


@pytest.mark.parametrize("name", ["rivals", "alpha", "skip"])
def test_version_1_gives_the_same_errors_where_the_method_is_the_same(name):
    for results in [nnstat.load(case(name)), reloaded(nnstat.load(case(name)), remove_data=True)]:
        assert_gives(results, EXPECTED["rows"], EXPECTED[name])
        assert results.model.design.response.is_plain == (name != "skip")


@pytest.mark.parametrize("name", ["overdispersed", "ridge"])
def test_version_1_keeps_its_weights_and_predictions_where_the_errors_have_changed(name):
    results = nnstat.load(case(name))
    params, _, predictions, llf = EXPECTED[name]
    assert_allclose(results.params, params)
    assert_allclose(results.predict(EXPECTED["rows"]), np.reshape(predictions, (3, -1))[:, 0])
    assert_allclose(results.llf, llf)


def test_errors_that_version_1_did_not_hold_are_those_of_a_new_fit():
    results = nnstat.load(case("ridge"))
    refitted = results.model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(60) // 5})
    assert_allclose(results.bse, refitted.bse, rtol=1e-5)


def test_version_1_pickles():
    results, sized, unfitted = pickle.load(case("pickled"))
    params, _, _, llf = EXPECTED["overdispersed"]
    assert_allclose(results.bse, EXPECTED["alpha"][1], rtol=1e-6)
    assert_allclose(sized.loglike(params), llf)
    assert unfitted.fit().hidden == (1,)
    assert results.model.fit().params["alpha"] == pytest.approx(results.alpha, rel=0.01)
    assert_series_equal(joblib.load(case("joblib")).bse, results.bse)
    with pytest.raises(ValueError, match="joblib.load"):
        nnstat.load(case("joblib"))


def test_version_1_estimators(data):
    inputs = data[["x", "z"]]
    original, copied = NeuralNetRegressor(hidden=0).fit(inputs, data.y), NeuralNetRegressor.__new__(NeuralNetRegressor)
    later = ("linear", "curve", "random", "missing", "_is_column")
    copied.__setstate__({k: v for k, v in original.__getstate__().items() if k not in later} | {"_is_vector": True})
    assert copied.get_params() == original.get_params()
    assert_array_equal(copied.predict(inputs), original.predict(inputs), strict=True)


def test_version_1_functions_open_with_a_warning_about_their_python():
    with pytest.warns(UserWarning, match="function of your own.*does not record the version of Python"):
        results = nnstat.load(case("python {}.{}".format(*sys.version_info)))
    assert_array_equal(reloaded(results).predict({"x": [2.0]}), results.predict({"x": [2.0]}))
    assert np.isfinite(results.predict({"x": [2.0]})).all()


PARIS = tz.gettz("Europe/Paris")


def saved_bytes(fit):
    file = io.BytesIO()
    fit.save(file)
    return file.getvalue()


@pytest.mark.parametrize("zone", [PARIS, tz.tzutc(), tz.tzoffset("east", 7200), tz.tzlocal()], ids=repr)
@pytest.mark.parametrize("dtype", [None, object])
def test_an_index_names_no_class_of_its_time_zone(data, zone, dtype):
    times = pd.date_range("2020", periods=N, tz=zone)
    index = times if dtype is None else pd.Index(times.to_pydatetime(), dtype)
    content = saved_bytes(NeuralNetRegression.from_formula("y ~ x", data.set_axis(index), hidden=0).fit())
    assert b"dateutil." not in content
    assert list(nnstat.load(io.BytesIO(content)).resid.index) == list(times)


@pytest.mark.parametrize(
    "term", ["I(x * start.hour)", "I(x * start.astimezone(PARIS).hour)", "I(x * hours[start])", "late(x)"]
)
def test_a_constant_names_no_class_of_its_time_zone(data, term):
    start = datetime.datetime(2020, 7, 1, 5, tzinfo=tz.gettz("Asia/Tokyo"))
    hours = {start: 3}

    def late(x):
        return x * hours[start] * start.astimezone(PARIS).hour

    fit = NeuralNetRegression.from_formula(f"y ~ {term}", data, hidden=0).fit()
    content = saved_bytes(fit)
    assert b"dateutil." not in content
    assert_allclose(nnstat.load(io.BytesIO(content)).predict(data), fit.predict(data))


class Trickle(io.RawIOBase):
    """Takes and gives a little at a time, and takes nothing beyond its capacity."""

    def __init__(self, capacity=10**9, when_full=0):
        self.held = io.BytesIO()
        self.capacity = capacity
        self.when_full = when_full

    def write(self, content):
        return self.held.write(content[:500]) if self.held.tell() < self.capacity else self.when_full

    def read(self, size=-1):
        return self.held.read(500)


def test_short_writes_and_reads_are_continued(data):
    fit = NeuralNetRegression.from_formula("y ~ x", data, hidden=0).fit()
    file = Trickle()
    fit.save(file)
    file.held.seek(0)
    assert_series_equal(nnstat.load(file).params, fit.params)


@pytest.mark.parametrize("when_full", [0, None])
def test_a_file_that_takes_no_more_is_an_error(data, when_full):
    with pytest.raises(OSError, match="took only 1000 of"):
        NeuralNetRegression.from_formula("y ~ x", data, hidden=0).fit().save(Trickle(1000, when_full))
