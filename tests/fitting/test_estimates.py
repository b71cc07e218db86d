"""What a fit of a given size minimises, and where it starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.special import expit

from nnstat import NeuralNetRegression

pytestmark = pytest.mark.filterwarnings("error::statsmodels.tools.sm_exceptions.ModelWarning")

HIDDEN = [0, 2, (3, 2)]


def test_estimates_and_standard_errors_are_those_of_nonlinear_least_squares():
    rng = np.random.default_rng(0)
    x, truth = rng.normal([50, 0], [10, 0.01], (200, 2)), [-10, 0.2, 90, 3, 7]

    def curve(w):
        return w[3] + w[4] * expit(w[0] + x @ w[1:3])

    y = curve(np.array(truth)) + 0.3 * rng.normal(size=200)
    peer = least_squares(lambda w: curve(w) - y, truth, "3-point", x_scale="jac", xtol=1e-14, ftol=1e-14)
    fit = NeuralNetRegression(y, x, hidden=1, penalty=0).fit()
    assert_allclose(fit.params, peer.x, rtol=1e-6)
    assert_allclose(fit.bse, np.sqrt(np.diag(np.linalg.inv(peer.jac.T @ peer.jac)) * 2 * peer.cost / 195), rtol=1e-5)


def test_a_penalised_linear_model_is_ridge_regression_on_standardised_inputs(gaussian):
    data = gaussian.frame(inputs=3) * [1, 100, 0.01, 7] + 5
    x, y = data.drop(columns="y").to_numpy(), data.y.to_numpy()
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = y.mean() + z @ np.linalg.solve(z.T @ z + 40 * np.eye(3), z.T @ y)
    assert_allclose(gaussian.model(data, hidden=0, penalty=40).fit().fittedvalues, expected, rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"], indirect=True)
@pytest.mark.parametrize("skip", [False, True])
def test_a_number_penalises_the_standardised_tanh_weights(family, skip):
    data, penalty = family.frame().assign(x0=lambda d: 30 * d.x0 + 100), 0.7
    fit = family.model(data, hidden=2, penalty=penalty, skip=skip).fit()
    x, endog = data[["x0", "x1"]].to_numpy(), fit.model.endog
    unit = endog.std() if family.name == "gaussian" else 1

    def objective(params):
        incoming, outgoing = params[:6].reshape(3, 2), params[7:9] / unit
        standard = np.r_[incoming[0] + x.mean(axis=0) @ incoming[1:], (incoming[1:].T * x.std(axis=0)).ravel()]
        squares = np.sum(np.r_[standard, outgoing] ** 2) / 4  # expit(a) = (1 + tanh(a / 2)) / 2
        return fit.model.family.deviance(endog, fit.model.predict(params)) / unit**2 + penalty * squares

    params = fit.params.to_numpy()
    slopes = [(objective(params + move) - objective(params - move)) / 2e-6 for move in 1e-6 * np.eye(len(params))]
    assert np.abs(np.linalg.cholesky(fit.cov_params()).T @ slopes).max() < 0.01  # for a move of one standard error


def test_a_converged_unpenalised_fit_has_no_score(family):
    fit = family.model(family.frame(lambda x: np.tanh(2 * x[0] - x[1])), hidden=1, penalty=0).fit()
    score = fit.model.score(fit.params)
    assert fit.converged and 0 <= score @ np.linalg.solve(-fit.model.hessian(fit.params), score) < 1e-4


@pytest.mark.parametrize("hidden", HIDDEN, ids=str)
@pytest.mark.parametrize(("inputs", "skip"), [("x0 + x1", False), ("x0 + x1 - 1", True)])
def test_starts(family, hidden, inputs, skip):
    model = family.model(family.frame(rows=150), inputs, hidden=hidden, penalty=0.01, skip=skip)
    start, refined = model.fit(start="maxr", maxiter=0), model.fit(start="maxr")
    assert not start.converged and start.mle_retvals["iterations"] == 0
    assert refined.converged and refined.llf > start.llf - 0.5  # the penalty may take a little back
    if hidden and not skip:
        assert np.sum(start.deviance) < 0.85 * np.sum(start.null_deviance)
    assert_allclose(model.fit(refined.params, maxiter=0).params, refined.params, rtol=1e-8, atol=1e-10)
    assert model.fit(refined.params * 1.01).llf == pytest.approx(refined.llf, abs=0.2)


@pytest.mark.parametrize("hidden", ["auto", 3, (3, 2)], ids=str)
def test_the_papers_start_under_an_estimated_penalty(family, hidden):
    model = family.model(family.frame(), hidden=hidden)
    fit = model.fit(start="maxr")
    assert fit.converged and fit.llf > fit.linear.llf + 10


def test_an_offset_is_the_same_as_a_change_in_the_response(gaussian):
    data = gaussian.frame().assign(shift=lambda d: np.linspace(0, 30, len(d)))
    with_offset = gaussian.model(data.assign(y=data.y + data["shift"]), "x0 + x1", offset="shift").fit()
    plain = gaussian.model(data, "x0 + x1").fit()
    assert np.std(with_offset.fittedvalues - data["shift"] - plain.fittedvalues) < 0.1
