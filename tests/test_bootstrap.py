import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal

from nnstat import NeuralNetRegression
from nnstat.bootstrap import resampled
from nnstat.data.rows import Rows
from nnstat.inference.covariance.dependence import Independent

N = 300
model = NeuralNetRegression.from_formula


@pytest.fixture
def data():
    rng = np.random.default_rng(11)
    site = np.arange(N) // 6
    x, z = rng.normal(size=N), rng.normal(size=N // 6)[site]
    columns = {
        "x": x,
        "z": z,
        "g": rng.choice(list("abc"), N),
        "site": site,
        "y": x + rng.normal(size=N // 6)[site] + 0.5 * np.abs(x) * rng.normal(size=N),
        "bent": 2 * np.tanh(2 * x) + 0.3 * rng.normal(size=N),
        "kind": np.array(list("pqr"))[(np.c_[0 * x, x, z] + rng.gumbel(size=(N, 3))).argmax(axis=1)],
        "time": (time := rng.uniform(1, 3, N)),
        "count": rng.poisson(time * np.exp(0.4 * x)),
        "copies": rng.integers(0, 9, N),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "formula, options, settings",
    [
        ("y ~ x + z", {}, {"cov_type": "HC0"}),
        ("y ~ x + z", {}, {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}),
        ("y ~ x + z", {"freq_weights": "copies"}, {"cov_type": "HC0"}),
        ("y ~ x + z", {"var_weights": "copies"}, {"cov_type": "HC0"}),
        ("count ~ x + z", {"family": "poisson", "exposure": "time"}, {"cov_type": "HC0"}),
        ("kind ~ x + z", {}, {"cov_type": "HC0"}),
    ],
)
def test_linear_models_agree_with_the_sandwich(data, formula, options, settings):
    fit = model(formula, data, hidden=0, **options).fit(**settings)
    refits, exact = fit.bootstrap(300), fit.get_margeff()
    effects = refits.get_margeff()
    assert_allclose(effects.margeff, exact.margeff)
    assert_allclose(effects.margeff_se, exact.margeff_se, rtol=0.15)
    assert (effects.conf_int() - exact.conf_int()).abs().div(exact.margeff_se, axis=0).max(axis=None) < 0.6
    assert_allclose(*(each.get_prediction(data[:5]).summary_frame().iloc[:, 1] for each in (refits, fit)), rtol=0.15)


@pytest.mark.parametrize("hidden", ["auto", 2])
def test_a_networks_band_holds_the_truth_and_is_not_much_wider_than_the_delta_methods(data, hidden):
    fit, grid = model("bent ~ x + z", data, hidden=hidden).fit(), np.linspace(-1.5, 1.5, 21)
    ours, theirs = (each.partial_dependence("x", values=grid) for each in (fit.bootstrap(79), fit))
    assert ((ours.mean_ci_lower < 2 * np.tanh(2 * grid)) & (2 * np.tanh(2 * grid) < ours.mean_ci_upper)).mean() > 0.8
    assert 0.7 < (ours.mean_se / theirs.mean_se).median() < 2


def test_a_faded_input_is_as_uncertain_as_the_noise_makes_it(data):
    fit = model("bent ~ x + time", data, hidden=1).fit()
    assert fit.penalty["time"] > 1000 * fit.penalty["x"]
    expected = np.sqrt(fit.scale / N) / data.time.std()
    assert fit.bootstrap(79).get_margeff().margeff_se["time"] == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize("formula", ["bent ~ x + g", "kind ~ x + g", "y + bent ~ x + g"])
@pytest.mark.parametrize("which", ["mean", "linear"])
def test_tables_line_up_with_the_delta_methods(data, formula, which):
    fit, new = model(formula, data, hidden=1).fit(), data[:4].assign(x=[0, np.nan, 1, 2]).set_axis(list("wxyz"))
    refits = fit.bootstrap(9)
    for table in [
        lambda source: source.get_prediction(new, which).summary_frame(0.2),
        lambda source: source.get_prediction(new[1:2], which).summary_frame(0.2),
        lambda source: source.get_margeff(which=which, by="g").summary_frame(0.2, exp=which == "linear"),
        lambda source: source.partial_dependence("x", "g", values=[0, 1], which=which, alpha=0.2),
    ]:
        ours, theirs = table(refits), table(fit)
        assert_index_equal(ours.index, theirs.index)
        assert_allclose(ours.iloc[:, ::4], theirs[ours.columns[::4]])
        assert_frame_equal(ours.isna(), theirs[ours.columns].isna())
    assert "80% percentile" in str(refits.get_margeff().summary(0.2))


@pytest.mark.filterwarnings("ignore:The inputs separate")
@pytest.mark.parametrize("hidden", [0, 2])
def test_resamples_that_lose_a_class_or_a_level(data, hidden):
    data.loc[0, "kind"], data.loc[1, "g"], data["rare"] = "s", "d", data.index < 2
    for response in ["kind", "rare", "y"]:
        refits = model(f"{response} ~ x + g", data[:80], hidden=hidden).fit().bootstrap(19)
        table = refits.get_prediction().summary_frame(0.1)
        assert np.isfinite(table).all(axis=None) and table.abs().max(axis=None) <= (10 if response == "y" else 1)


@given(st.integers(0, 1000), st.booleans())
def test_resampling_keeps_the_totals(seed, is_clustered):
    rng = np.random.default_rng(seed)
    counts, places = rng.integers(1, 4, 24).astype(float), np.arange(24.0)[None]
    clusters = np.arange(24) % 6 if is_clustered else None
    drawn = resampled(
        Rows(places, places, 3 * counts, counts, None, clusters), Independent().times_drawn(clusters, counts, rng)
    )
    times = np.bincount(drawn.x[0].astype(int), drawn.counts, 24) / counts
    assert_allclose(drawn.weights, 3 * drawn.counts)
    if is_clustered:
        assert_allclose(times.reshape(4, 6), np.tile(times[:6].round(), (4, 1)))
    assert (times[:6].sum() if is_clustered else drawn.nobs) == pytest.approx(6 if is_clustered else counts.sum())


def test_refusals(data):
    linear = model("y ~ x", data, hidden=0)
    with pytest.raises(ValueError, match="block bootstrap"):
        linear.fit(cov_type="HAC", cov_kwds={"maxlags": 2}).bootstrap()
    with pytest.raises(ValueError, match="nrep"):
        linear.fit().bootstrap(1)
    effects = linear.fit().bootstrap(20).get_margeff()
    for options, message in [({}, "at least 39"), ({"alpha": 95}, "alpha"), ({"exp": True}, "logarithmic")]:
        with pytest.raises(ValueError, match=message):
            effects.summary_frame(**options)


def test_the_seed_matters_and_the_order_of_the_rows_does_not(data):
    def draws(rows, seed):
        return model("kind ~ x + z", rows, hidden=2).fit().bootstrap(4, random_state=seed).get_margeff().draws

    assert_frame_equal(draws(data[::-1], 0), draws(data, 0), rtol=1e-3)
    assert not np.allclose(draws(data, 1), draws(data, 0), rtol=1e-3)


def test_a_retransformed_mean_varies_with_each_refits_dispersion(data):
    data = data.assign(cost=np.exp(data.x + 2 * np.random.default_rng(1).normal(size=N)))
    fit = model("np.log(cost) ~ x", data, hidden=0).fit()
    frame = fit.bootstrap(300).get_prediction({"x": 0}, which="response").summary_frame()
    expected = np.std(fit.resid + fit.resid**2 / 2) / np.sqrt(N)  # the log mean is the bias plus half the scale
    assert frame.mean_se.item() / frame["mean"].item() == pytest.approx(expected, rel=0.15)


def test_any_effect_on_a_logarithmic_scale_has_ratios(data):
    fit = model("time + I(z > -1) ~ x", data, family="survival", hidden=0).fit()
    ours, theirs = (each.get_margeff(which=("linear", 2)).summary_frame(exp=True) for each in [fit.bootstrap(39), fit])
    assert_allclose(ours.ratio, theirs.ratio)
