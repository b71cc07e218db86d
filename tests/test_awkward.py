"""Awkward data from the frame to the summary: a sound fit, or an error that names the cause."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning, ValueWarning

from nnstat import NeuralNetRegression, compare

N = 150
model = NeuralNetRegression.from_formula


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(8)
    x, z, g = *rng.normal(size=(2, N)), rng.choice(list("abc"), N)
    truth = 2 * np.tanh(2 * x) + 0.5 * z + (g == "b")
    kind = np.array(list("pqr"))[(np.c_[0 * x, truth, z] + rng.gumbel(size=(N, 3))).argmax(axis=1)]
    columns = {"x": x, "z": z, "g": g, "truth": truth, "y": truth + 0.3 * rng.normal(size=N), "kind": kind}
    return pd.DataFrame(columns | {"w": rng.uniform(1, 2, N), "site": rng.integers(0, 30, N)})


@pytest.fixture(scope="module")
def clean(data):
    return model("y ~ x + z + g", data).fit()


def bands(fit, data=None):
    """The intervals, once the summary has printed and all is seen to be finite."""
    table = fit.get_prediction(data).summary_frame()
    assert str(fit.summary()) and np.isfinite(fit.params).all() and np.isfinite(table).all(axis=None)
    return table


def error(fit, data):
    return np.sqrt(np.mean((fit.predict(data) - data.truth) ** 2))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object).set_axis(["same"] * N),
        lambda d: d.astype({"g": pd.CategoricalDtype(list("cbaz"))}),
        lambda d: pl.DataFrame(d.to_dict("list")),
        lambda d: d.to_dict("records"),
        lambda d: d.assign(x=d.x * 1e12, z=d.z * 1e-12),
        lambda d: d.assign(x=d.x * 1e6 + 1e12),
    ],
    ids=["arrow", "object", "categories", "polars", "records", "1e12 and 1e-12", "near 1e12"],
)
def test_the_form_of_the_data_does_not_matter(data, clean, change):
    fit = model("y ~ x + z + g", change(data)).fit()
    assert_allclose(bands(fit, change(data)), bands(clean), atol=2e-3)


@pytest.mark.parametrize("unit", [1e12, 1e-12])
def test_the_responses_unit_does_not_matter(data, clean, unit):
    assert_allclose(bands(model("y ~ x + z + g", data.assign(y=data.y * unit)).fit()) / unit, bands(clean), atol=2e-3)


def test_any_names(data, clean):
    names = {"x": "気温 (℃)", "z": "a+b", "g": "class"}
    fit = model("y ~ .", data[["y", *names]].rename(columns=names)).fit()
    assert_allclose(bands(fit), bands(clean), atol=2e-3)
    assert all(name in str(fit.summary()) for name in names.values())


def test_one_mask_serves_every_column_and_the_data_do_not_change(data):
    holed = data.assign(x=data.x.mask(data.index < 3), w=data.w.mask(data.index == 70)).set_axis(data.index[::-1])
    before, keep = holed.copy(deep=True), holed.site != 4
    shuffled = holed.sort_values("z")
    ours = model("y ~ center(x) + g", holed, keep, hidden=2, var_weights=shuffled.w, offset=holed.z.to_numpy())
    ours = ours.fit(cov_type="cluster", cov_kwds={"groups": shuffled.site})
    by_hand = model("y ~ center(x) + g", holed[keep].dropna(), hidden=2, var_weights="w", offset="z")
    assert_frame_equal(bands(ours), bands(by_hand.fit(cov_type="cluster", cov_kwds={"groups": "site"})), atol=1e-6)
    assert ours.model.n_dropped == holed[keep].isna().any(axis=1).sum() > 0
    compare({"net": ours}, cv=2), ours.bootstrap(2).get_margeff(), ours.get_influence(), ours.remove_data()
    assert_frame_equal(holed, before, check_exact=True)


def test_later_changes_to_the_callers_arrays_do_not_reach_the_fit(data):
    y, x = data.y.to_numpy(copy=True), data[["x", "z"]].to_numpy(copy=True)
    fit, expected = (NeuralNetRegression(y, x, hidden=1).fit() for _ in range(2))
    expected = bands(expected), expected.ssr
    y[:], x[:] = 0, 0
    assert bands(fit).equals(expected[0]) and fit.ssr == expected[1]


def test_constant_inputs(data, clean):
    with pytest.warns(ValueWarning, match="'lot' is constant"):
        fit = model("y ~ x + lot + z + g", data.assign(lot=7.0)).fit()
    assert_allclose(bands(fit), bands(clean), atol=2e-3)
    with pytest.warns(ValueWarning):
        assert_allclose(bands(model("y ~ lot", data.assign(lot=7.0)).fit())["mean"], data.y.mean())


@pytest.mark.parametrize("hidden", ["auto", 0])
def test_duplicated_inputs(data, hidden):
    twice = data.assign(again=data.x, total=data.x + data.z, h=data.g)
    fit, single = (model(f"y ~ x + z + g{more}", twice, hidden=hidden).fit() for more in [" + again + total + h", ""])
    assert len(bands(fit)) == N and error(fit, twice) < 1.5 * error(single, twice)


@pytest.mark.filterwarnings("ignore:The inputs separate")
def test_more_inputs_than_rows():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=240)
    x, y = factor[:, None] + rng.normal(size=(240, 100)), factor + 0.3 * rng.normal(size=240)
    fit = NeuralNetRegression(y[:40], x[:40]).fit()
    table = bands(fit, x[40:])
    assert np.std(y[40:] - table["mean"]) < 0.5
    assert ((table.obs_ci_lower < y[40:]) & (y[40:] < table.obs_ci_upper)).mean() > 0.85
    classes = NeuralNetRegression(y[:40] > 0, x[:40]).fit()
    assert ((bands(classes, x[40:])["mean"] > 0.5) == (y[40:] > 0)).mean() > 0.8


@pytest.mark.parametrize("rows", [3, 4, 6, 10])
@pytest.mark.parametrize("hidden", ["auto", 2])
def test_a_handful_of_rows(data, rows, hidden):
    table = bands(model("y ~ x + z", data[:rows], hidden=hidden).fit(), data)
    assert table["mean"].abs().max() < 5 * data.y.abs().max()


@pytest.mark.filterwarnings("ignore:The inputs separate")
def test_a_class_with_one_member(data):
    chances = model("kind ~ x + z", data.assign(kind=data.kind.mask(data.index == 5, "s"))).fit()
    assert len(bands(chances)) == N and chances.predict()["s"].sum() == pytest.approx(1, abs=0.05)
    binary = model("odd ~ x + z", data.assign(odd=data.index == 5)).fit()
    assert bands(binary)["mean"].sum() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("option", ["freq_weights", "var_weights"])
def test_rows_of_zero_weight_are_absent(data, clean, option):
    wild = pd.concat([data[:20].assign(y=1e9, x=-1e6, weight=0.0), data.assign(weight=1.0)], ignore_index=True)
    fit = model("y ~ x + z + g", wild, **{option: "weight"}).fit()
    assert fit.nobs == N
    assert_allclose(bands(fit, data), bands(clean), atol=2e-3)
    assert_allclose(
        [fit.llf, fit.rsquared, *fit.get_margeff().margeff],
        [clean.llf, clean.rsquared, *clean.get_margeff().margeff],
        rtol=1e-3,
    )


@pytest.mark.parametrize("hidden", ["auto", 0, 2])
@pytest.mark.parametrize("response", ["I(x > 0)", "C(np.digitize(x, [-0.5, 0.5]))"])
def test_separated_classes(data, response, hidden):
    with pytest.warns(PerfectSeparationWarning):
        fit = model(f"{response} ~ x + z", data, hidden=hidden).fit()
    assert np.isfinite(fit.params).all() and "separate" in str(fit.summary())
    assert np.trace(fit.pred_table()) > 0.95 * N


@pytest.mark.parametrize(
    "formula, change, options, named",
    [
        ("y ~ z", lambda d: d.assign(z=d.z.round(1).astype(str).str.replace(".", ",")), {}, "'z'.*decimal"),
        ("y ~ z", lambda d: d.assign(z=d.z.astype(object).mask(d.site == 3, "n/a")), {}, "'z'.*n/a"),
        ("y ~ z", lambda d: d.assign(y=pd.to_datetime(d.site, unit="D")), {}, "'y' holds dates"),
        ("y ~ z", lambda d: d.assign(y=d.y / d.site), {}, "'y' holds infinite"),
        ("y ~ zz", None, {}, "no column 'zz'"),
        ("y ~ id", lambda d: d.assign(id=[f"no. {i}" for i in d.index]), {}, "'id'.*identifier"),
        ("y ~ x", None, {"freq_weights": "z"}, "freq_weights.*negative"),
        ("y ~ x", None, {"family": "poisson"}, "not negative, but 'y'"),
        ("site ~ x", None, {"family": "gamma"}, "above 0, but 'site'"),
        ("w ~ x", None, {"family": "binomial"}, "0 to 1.*'w'"),
        ("y ~ x.rank()", None, {}, "row by row"),
        ("y ~ x + z", lambda d: d[:20], {"hidden": 6, "penalty": 0}, "25 unpenalised weights"),
    ],
)
def test_mistakes_are_named(data, formula, change, options, named):
    with pytest.raises(ValueError, match=named):
        model(formula, change(data) if change else data, **options).fit()


@pytest.mark.parametrize(
    "formula, hidden, cause",
    [
        ("y ~ x", 10**7, r"hidden=\(10000000,\)"),
        ("y ~ x", (200, 200), r"hidden=\(200, 200\)"),
        ("y ~ C(a) * C(b)", "auto", r"from C\(a\):C\(b\)"),
        ("y ~ x + C(a)", 100, r"199 from C\(a\)"),
        ("C(a) ~ C(b)", 0, "199 outputs"),
    ],
)
def test_too_large_a_network_is_refused_before_it_takes_memory(formula, hidden, cause):
    rng = np.random.default_rng(0)
    data = dict(zip("xy", rng.normal(size=(2, 5000)))) | dict(zip("ab", rng.integers(0, 200, (2, 5000))))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"limit is.*{cause}"):
            model(formula, data, hidden=hidden)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
