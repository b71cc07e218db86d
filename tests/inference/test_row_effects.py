"""An effect for each row; simultaneous bands; adjusted pairs; and groups that cross."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

from nnstat import NeuralNetRegression

formula = NeuralNetRegression.from_formula


def trial(seed, modification, n=500):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "w": rng.normal(size=n), "z": rng.integers(0, 2, n)})
    truth = 0.5 + modification * data.x
    return data.assign(y=data.w + data.z * truth + rng.normal(size=n)), truth


def test_a_linear_models_row_effects_are_its_contrasts(fit, plots):
    result, ols = fit("crop ~ heat * soil", hidden=0), smf.ols("crop ~ heat * soil", plots).fit()
    frame = result.get_margeff(at="all").summary_frame()
    assert frame.loc["heat"].index.equals(plots.index) and frame.index.names == ["variable", "row"]
    for row in plots.index[:4]:
        test = ols.t_test(f"soil[T.sand] + {plots.heat[row]:.15f} * heat:soil[T.sand]")
        expected = np.r_[test.effect, test.sd[0], test.tvalue[0], test.pvalue, test.conf_int()[0]]
        assert_allclose(frame.loc["soil[T.sand]", row], expected, rtol=1e-6)


def test_a_logits_row_effects_are_statsmodels(fit, plots):
    ours = fit("ripe ~ rain + heat", hidden=0).get_margeff(at="all").margeff.unstack(0)
    assert_allclose(
        ours[["rain", "heat"]], smf.logit("ripe ~ rain + heat", plots).fit(disp=0).get_margeff("all").margeff, 1e-5
    )


@pytest.mark.parametrize(
    "response, options, question",
    [
        ("grade", {}, {}),
        ("grade", {"family": "multinomial"}, {"method": "eydx"}),
        ("weeds", {"family": "negative_binomial", "exposure": "area", "offset": "shift"}, {}),
        ("crop + straw", {}, {"method": "dyex", "variables": ["dose", "repeats"]}),
    ],
)
def test_the_fits_own_row_effects_average_to_its_average_effects(fit, plots, response, options, question):
    result = fit(f"{response} ~ np.log(dose) + soil + repeats", hidden=1, **options)
    average = result.get_margeff(debias=False, **question).margeff
    for data in (None, plots.drop(columns="area")):
        rows = result.get_margeff(at="all", debias=False, data=data, **question).margeff
        assert_allclose(rows.groupby(level=list(range(rows.index.nlevels - 1)), sort=False).mean(), average, rtol=1e-5)


def test_intervals_allow_for_a_modifier_that_the_fit_left_out():
    covered = []
    for seed in range(20):
        data, truth = trial(seed, 0.2)
        result = formula("y ~ x + w + z", data, hidden=1, penalty=1e4).fit()
        limits = [result.get_margeff(at="all", variables="z", debias=debias).conf_int().loc["z"] for debias in (1, 0)]
        covered.append([truth.between(each[0], each[1]).mean() for each in limits])
    assert np.mean(covered, axis=0)[0] > 0.8 > np.mean(covered, axis=0)[1]


def test_a_strong_modifier_is_followed_and_new_rows_keep_their_labels():
    data, truth = trial(0, 1.0)
    result = formula("y ~ x + w + z", data).fit()
    effects = result.get_margeff(at="all", variables="z")
    assert np.sqrt(np.mean((effects.margeff["z"] - truth) ** 2)) < 0.4 * truth.std()
    new = data[:3].set_axis(list("abc")).assign(w=[data.w[0], np.nan, data.w[2]])
    frame = result.get_margeff(at="all", variables="z", data=new).summary_frame().loc["z"]
    assert_allclose(frame.loc[["a", "c"]], effects.summary_frame().loc["z"].loc[[0, 2]], rtol=1e-6)
    assert frame.loc["b"].isna().all() and "above" in str(effects.summary())
    figure = result.plot_row_effects("z")
    assert figure.axes[1].get_xlabel().startswith("x (explains")


def test_row_effects_follow_clusters_and_know_what_is_not_identified():
    data, _ = trial(1, 0)
    site = np.arange(500) // 20
    data = data.assign(site=site, z=site % 2, y=data.y + data.w[site].to_numpy(), twin=data.x)
    model = formula("y ~ x + twin + z", data, hidden=1)
    fits = model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": "site"})
    plain, clustered = (fit.get_margeff(at="all") for fit in fits)
    assert clustered.margeff_se["z"].mean() > 2 * plain.margeff_se["z"].mean() and clustered.df == 24
    assert plain.margeff["x"].isna().all()


def test_a_simultaneous_band_over_independent_levels_is_sidaks(fit, plots):
    result = fit("crop ~ C(farm)", hidden=0)
    band = result.partial_dependence("farm", simultaneous=True)
    expected = stats.t.isf((1 - 0.95 ** (1 / 30)) / 2, result.df_resid)
    assert_allclose((band.mean_ci_upper - band["mean"]) / band.mean_se, expected, rtol=0.01)


def test_a_simultaneous_band_along_a_line_is_within_working_and_hotellings(fit):
    result = fit("crop + straw ~ heat * soil", hidden=0)
    band = result.partial_dependence("heat", by="soil", simultaneous=True)["straw"]
    assert ((band.mean_ci_upper - band["mean"]) / band.mean_se).between(2.35, 2.48).all()
    pointwise, whole = (result.partial_dependence("heat", reference=0, simultaneous=each) for each in (False, True))
    assert_allclose(whole, pointwise, rtol=0.02, atol=0.02)  # a line through a fixed point has one degree of freedom


def test_pairs_are_adjusted_together(fit):
    effects = fit("crop ~ heat * soil + rain * soil", hidden=0).get_margeff(variables=["heat", "rain"], by="soil")
    pairs = effects.pairwise(adjust="holm")
    assert_allclose(pairs.summary_frame().pvalue, multipletests(effects.pairwise().pvalues, method="holm")[1])
    assert "holm" in str(pairs.summary())


def test_groups_cross_and_empty_ones_are_left_out(fit, plots):
    data = plots[(plots.soil != "sand") | (plots.shaded == 1)]
    result = fit("crop ~ heat * soil + heat * shaded", data, hidden=0)
    crossed = result.get_margeff(variables="heat", by=["soil", "shaded"])
    joined = result.get_margeff(variables="heat", by=data.soil + data.shaded.astype(str))
    assert crossed.index.names == ["variable", "soil", "shaded"] and len(crossed.index) == 5
    assert_allclose(crossed.summary_frame(), joined.summary_frame())
    assert len(crossed.pairwise().index) == 2
    assert result.plot_effects("heat", by=["soil", "shaded"], residuals=True, simultaneous=True).axes[0].lines


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda result, data: result.get_margeff(at="all", by="soil"), "neither by"),
        (lambda result, data: result.get_margeff(data=data), "goes with at='all'"),
        (lambda result, data: result.get_margeff(at="all"), "which='linear'"),
        (lambda result, data: result.partial_dependence("rain", at="all"), "only for"),
        (lambda result, data: result.get_margeff(by=["soil", "soil"]), "name of its own"),
        (lambda result, data: result.get_margeff(by=["soil", "wind"]), "wind"),
        (lambda result, data: result.get_margeff(by="soil").pairwise("tukey"), "holm"),
        (lambda result, data: result.plot_row_effects("soil", level="peat"), "peat"),
    ],
)
def test_refusals(fit, plots, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit("ripe ~ rain + soil + random(farm)", hidden=0), plots)
