"""Effects and curves against brute force: `predict` on changed data, differenced by the printed weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nnstat.inference.averages import counterfactuals

NETWORKS = [
    ("crop ~ heat + dose + soil + shaded", {"hidden": 2}),
    ("crop ~ heat + dose + area + soil", {"hidden": 1, "skip": True}),
    ("crop ~ heat + dose + soil + shaded - 1", {"hidden": 2, "skip": True}),
    ("crop + straw ~ heat * soil + dose + np.log(dose)", {"hidden": (3, 2)}),
    ("ripe ~ heat + I(heat * dose) + soil", {"hidden": 2}),
    ("grade ~ heat + dose + soil", {"hidden": 2, "skip": True}),
    ("pests ~ heat + bs(dose, df=4) + soil", {"hidden": 2, "family": "poisson", "offset": "shift"}),
]


@pytest.fixture(scope="module", params=NETWORKS, ids=lambda case: case[0])
def network(request, fit):
    return fit(request.param[0], penalty=0.3, **request.param[1])


def brute(result, changes):
    """The value and standard error of a weighted sum of average predictions, from (weight, data) pairs."""
    model, params = result.model, result.params.to_numpy()
    value = sum(weight * np.reshape(model.predict(params, data), (len(data), -1)).mean(0) for weight, data in changes)
    slope = sum(w * model.jacobian(params, data).reshape(len(value), len(data), -1).mean(1) for w, data in changes)
    return value, np.sqrt(np.einsum("kp,pq,kq->k", slope, result.cov_params(), slope))


def row(effects, name):
    table = effects.summary_frame().reset_index()
    return table.loc[table.variable == name, ["effect", "se"]].to_numpy().T


@pytest.mark.parametrize("name", ["heat", "dose"])
def test_slopes(network, plots, name):
    low, high = (plots[name] - 1e-5).clip(plots[name].min()), (plots[name] + 1e-5).clip(None, plots[name].max())
    ends = pd.Series(2e-5 / (high - low), plots.index).round()  # the extreme rows move half as far
    parts = [(ends == times, times) for times in (1, 2)]
    changes = [
        (sign * times * rows.mean() / 2e-5, plots.assign(**{name: moved})[rows])
        for rows, times in parts
        for sign, moved in [(1, high), (-1, low)]
    ]
    assert_allclose(row(network.get_margeff(debias=False), name), brute(network, changes), rtol=1e-4)


def test_changes_of_level(network, plots):
    expected = brute(network, [(1, plots.assign(soil="sand")), (-1, plots.assign(soil="clay"))])
    assert_allclose(row(network.get_margeff(debias=False), "soil[T.sand]"), expected, rtol=1e-6)


def test_effects_at_values_and_by_group(network, plots):
    effects = network.get_margeff(at={"heat": [-1, 0.5], "dose": 2}, by="shaded", debias=False).summary_frame()
    found = effects.xs(("soil[T.loam]", 0.5, 1), level=["variable", "heat", "shaded"], drop_level=False)
    rows = plots[plots.shaded == 1].assign(heat=0.5, dose=2)
    expected = brute(network, [(1, rows.assign(soil="loam")), (-1, rows.assign(soil="clay"))])
    assert_allclose(found[["effect", "se"]].T, expected, rtol=1e-6)


@pytest.mark.parametrize("name, value", [("heat", 0.7), ("dose", 1.5), ("soil", "loam")])
def test_curves(network, plots, name, value):
    curve = network.partial_dependence(name, by="shaded", values=[value], debias=False)
    found = curve.loc[(0, value)].to_numpy().reshape(-1, 4).T
    assert_allclose(found[:2], brute(network, [(1, plots[plots.shaded == 0].assign(**{name: value}))]), rtol=1e-6)
    assert (found[2] < found[0]).all() and (found[0] < found[3]).all()


def test_prediction_errors(network, plots):
    found = network.get_prediction(plots[:1])
    assert_allclose([np.ravel(found.predicted_mean), np.ravel(found.se_mean)], brute(network, [(1, plots[:1])]), 1e-6)


def test_curve_runs_between_percentiles(fit, plots):
    result = fit("ripe ~ rain + soil", hidden=1)
    curve = result.partial_dependence("rain")
    assert_allclose(curve.index[[0, -1]], plots.rain.quantile([0.01, 0.99]), rtol=0.03)
    assert curve.mean_ci_lower.min() > 0 and curve.mean_ci_upper.max() < 1
    assert result.partial_dependence("soil").index.tolist() == ["clay", "loam", "sand"]
    assert len(result.partial_dependence("soil", by="dose")) == 12  # quartiles


def test_a_subsample_changes_only_a_curves_errors(fit, monkeypatch):
    result = fit("crop ~ rain + heat", hidden=2)
    whole = result.partial_dependence("rain", by="shaded", debias=False)
    monkeypatch.setattr(counterfactuals, "GRADIENT_ROWS", 100)
    monkeypatch.setattr(counterfactuals, "SMALL_SAMPLE", 100)
    part = result.partial_dependence("rain", by="shaded", debias=False)
    assert_allclose(part["mean"], whole["mean"])
    assert 0 < np.abs(part.mean_se / whole.mean_se - 1).max() < 0.2


def test_means_are_taken_before_transforms(fit, plots):
    result = fit("crop ~ dose + I(dose**2)", hidden=0)
    expected = result.params["crop:dose"] + 2 * plots.dose.mean() * result.params.iloc[2]
    assert result.get_margeff("mean").margeff["dose"] == pytest.approx(expected)
    at_mean = result.partial_dependence("dose", values=2, at="mean")["mean"].item()
    assert at_mean == pytest.approx(result.predict({"dose": 2}).item())


def test_averages_are_per_unit_of_exposure(fit, plots):
    result = fit("pests ~ heat + shaded", hidden=1, family="poisson", exposure="area")
    rates = [result.predict(plots.assign(area=1, shaded=value)).mean() for value in (0, 1)]
    assert_allclose(result.partial_dependence("shaded", debias=False)["mean"], rates)
    assert result.get_margeff(debias=False).margeff["shaded"] == pytest.approx(rates[1] - rates[0])
    assert "per unit of exposure" in str(result.get_margeff().summary())


def test_a_step_has_no_slope(fit):
    result = fit("crop ~ farm + I(farm >= 12) + I(dose > 2)", hidden=0)
    effects = result.get_margeff().margeff
    assert effects["farm"] == pytest.approx(result.params["crop:farm"], rel=1e-6)
    assert effects["dose[T.dose > 2]"] == pytest.approx(result.params["crop:I(dose > 2)[T.True]"])


def test_a_logarithm_near_zero(fit, plots):
    data = plots.assign(tiny=np.exp(5 * plots.heat))
    result = fit("crop ~ np.log(tiny)", data, hidden=0)
    assert result.get_margeff(method="dyex").margeff.item() == pytest.approx(result.params.iloc[1], rel=1e-6)


def test_units_do_not_cost_digits(fit, plots):
    formula = "crop ~ heat + dose + I(dose * heat) + rain + soil"
    far = plots.assign(crop=plots.crop + 1e9, rain=plots.rain + 1e9)
    near, moved = (fit(formula, data, hidden=0).get_margeff().summary_frame() for data in (plots, far))
    assert_allclose(moved[["effect", "se"]], near[["effect", "se"]], rtol=1e-5)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda result: result.get_margeff(at="each"), "at must be"),
        (lambda result: result.get_margeff(at={"wind": 1}), "wind"),
        (lambda result: result.get_margeff(at={"soil": "peat"}), "peat"),
        (lambda result: result.get_margeff(at={"dose": -1}), "log"),
        (lambda result: result.get_margeff(at={"dose": np.nan}), "missing"),
        (lambda result: result.get_margeff(method="slope"), "method"),
        (lambda result: result.get_margeff(which="class"), "which"),
        (lambda result: result.get_margeff(by="region"), "region"),
        (lambda result: result.get_margeff().summary_frame(exp=True), "linear"),
        (lambda result: result.partial_dependence("wind"), "wind"),
        (lambda result: result.partial_dependence("dose", values=[]), "at least one"),
        (lambda result: result.partial_dependence("dose", at={"dose": 1}), "values"),
        (lambda result: result.partial_dependence("dose", alpha=95), "alpha"),
    ],
)
def test_refusals(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit("crop ~ np.log(dose) + soil", hidden=0))
