"""What the default fit finds, and what it does not invent."""

import numpy as np
import pytest
from scipy.signal import lfilter

from nnstat import NeuralNetRegression

pytestmark = pytest.mark.filterwarnings("error::statsmodels.tools.sm_exceptions.ModelWarning")

CURVES = {
    "even": (4, lambda x: np.cos(1.5 * x[0])),
    "interaction": (4, lambda x: np.tanh(x[0] * x[1])),
    "weak among many": (20, lambda x: 0.7 * x[0] + 0.6 * np.cos(2 * x[1])),
}


def line(x):
    return 0.5 * x[0] - 0.3 * x[1]


def is_straight(fit):
    return fit.analysis.network.predictor.is_linear


def error(fit, truth, inputs):
    """The root mean squared error against the truth, on new rows."""
    x = np.random.default_rng(99).normal(size=(inputs, 2000))
    return np.sqrt(np.mean((fit.predict({f"x{place}": values for place, values in enumerate(x)}) - truth(x)) ** 2))


@pytest.mark.parametrize("curve", CURVES)
def test_curves_are_found(family, curve):
    inputs, truth = CURVES[curve]
    fit = family.model(family.frame(truth, 600, inputs)).fit()
    new = family.frame(truth, 2000, inputs, seed=1)
    if family.name in ("binomial", "multinomial"):
        target = np.equal.outer(new.y.to_numpy(object), ["v"] if family.name == "binomial" else ["u", "v", "w"])
    else:
        target = new[["y"]].to_numpy()
    fitted, linear = (
        each.predict(new).to_numpy().reshape(2000, -1)[:, : target.shape[1]] for each in (fit, fit.linear)
    )
    assert fit.converged and (fit.hidden or curve != "interaction")
    assert np.mean((fitted - target) ** 2) < 0.95 * np.mean((linear - target) ** 2)


def test_a_linear_truth_gives_the_plain_linear_model(family):
    models = [family.model(family.frame(line, 300, 3, seed)) for seed in range(4)]
    linear = [(seed, fit) for seed, fit in enumerate(model.fit() for model in models) if is_straight(fit)]
    assert len(linear) >= 3
    seed, fit = linear[0]
    np.testing.assert_allclose(fit.params, family.model(family.frame(line, 300, 3, seed), hidden=0).fit().params, 1e-6)


def clustered(rng):
    groups = np.arange(400) // 10
    x = rng.normal(size=(40, 2))[groups] + 0.1 * rng.normal(size=(400, 2))
    model = NeuralNetRegression(line(x.T) + rng.normal(size=40)[groups] + 0.5 * rng.normal(size=400), x)
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups})


def overdispersed(rng):
    x = rng.normal(size=(400, 2))
    return NeuralNetRegression(rng.poisson(np.exp(2 + line(x.T)) * rng.gamma(2, 0.5, 400)), x, family="poisson").fit()


def serially_correlated(rng):
    time = np.arange(400)
    model = NeuralNetRegression(time / 100 + lfilter([0.6], [1, -0.8], rng.normal(size=400)), time)
    return model.fit(cov_type="HAC", cov_kwds={"maxlags": 15})


@pytest.mark.parametrize("fit", [clustered, overdispersed, serially_correlated])
def test_awkward_noise_does_not_pass_for_curvature(fit):
    assert sum(is_straight(fit(np.random.default_rng(seed))) for seed in range(8)) >= 6


def test_irrelevant_inputs_fade(gaussian):
    def truth(x):
        return np.sin(2 * x[0]) + np.tanh(x[0] * x[1])

    data = gaussian.frame(truth, 800, 10)
    fit, informed = gaussian.model(data).fit(), gaussian.model(data, "x0 + x1").fit()
    moved = data.assign(**{f"x{place}": -data[f"x{place}"] for place in range(2, 10)})
    assert np.std(fit.predict(moved) - fit.fittedvalues) < 0.2 * np.std(fit.fittedvalues)
    assert error(fit, truth, 10) < 1.5 * error(informed, truth, 10)


@pytest.mark.parametrize("hidden", [20, (10, 5)], ids=str)
def test_surplus_units_do_not_wreck_the_fit(gaussian, hidden):
    fits = [gaussian.model(gaussian.frame(line, 100, 3, seed), hidden=hidden).fit() for seed in range(3)]
    assert np.mean([error(fit, line, 3) for fit in fits]) < 0.2  # least squares has 0.1, and the noise is 0.5


def test_a_second_layer_grows_where_it_is_earned():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3000, 3))
    fit = NeuralNetRegression(np.tanh(8 * (np.sum(x**2, axis=1) - 3)) + 0.1 * rng.normal(size=3000), x).fit()
    assert len(fit.hidden) == 2 and fit.rmse < 0.15


def test_a_large_sample_is_searched_on_parts_and_fitted_on_the_whole(gaussian):
    inputs, truth = CURVES["even"]
    fit = gaussian.model(gaussian.frame(truth, 20_000, inputs)).fit()
    assert error(fit, truth, inputs) < 0.04 and abs(fit.resid.mean()) < 1e-3


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_linear_response_does_not_hide_a_curved_one(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    truth = np.column_stack([x.sum(axis=1), np.sin(2 * x[:, 0])])
    fit = NeuralNetRegression(truth + rng.normal(size=(300, 2)) * [noise, 0.3], x).fit()
    assert (np.std(np.asarray(fit.fittedvalues) - truth, axis=0) < [0.01, 0.2]).all()


@pytest.mark.parametrize("hidden", ["auto", 3])
@pytest.mark.parametrize("truth", [line, lambda x: np.tanh(x[0] + x[1])], ids=["line", "unit"])
def test_data_without_noise_are_fitted_closely_and_quietly(hidden, truth):
    x = np.random.default_rng(0).normal(size=(200, 2))
    fit = NeuralNetRegression(truth(x.T), x, hidden=hidden).fit()
    assert fit.converged and fit.rmse < 1e-3
    assert (fit.get_prediction(x).summary_frame().mean_se < 1e-2).all()  # though units on a line are not identified


def test_the_size_path_gives_each_members_share_on_all_the_rows(gaussian):
    fit = gaussian.model(gaussian.frame(CURVES["interaction"][1], 5000, 4)).fit()
    path = fit.size_path
    chosen = path[path.chosen]
    assert path.rows.nunique() > 1 and (chosen.rows == 5000).all() and chosen.member.is_unique
    assert chosen.share.sum() == pytest.approx(1)
    assert sum(sum(hidden) for hidden in chosen.hidden) == sum(fit.hidden)
