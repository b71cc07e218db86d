"""Each family's score and curvature against differences of its deviance."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families as glm

from nnstat.families import Outcome, read_family

ROWS = 9
SCALED = {"location": np.array([2.0]), "output_scale": np.array([0.4])}
TWO = {"location": np.array([2.0, 3.0]), "output_scale": np.array([0.4, 0.7]), "precision": np.array([0.5, 2.0])}
SHARES, COUNTS, AMOUNTS = np.linspace(0, 1, ROWS)[None], np.arange(ROWS)[None] % 5.0, np.linspace(1, 4, ROWS)[None]


def read(family, values, link=None, **fields):
    return replace(read_family(family, link, Outcome(("y", "z")[: len(values)], values)), **fields), values


CASES = {
    "least squares": read("gaussian", AMOUNTS, **SCALED),
    "two responses": read("gaussian", np.vstack([AMOUNTS, COUNTS]), **TWO),
    "logistic output": read("gaussian", SHARES, "logit"),
    "logit": read("binomial", SHARES),
    "probit": read("binomial", SHARES, "probit"),
    "cloglog": read("binomial", SHARES, "cloglog"),
    "poisson": read("poisson", COUNTS),
    "two counts": read("poisson", np.vstack([COUNTS, COUNTS[:, ::-1]]), **TWO),
    "negative binomial": read(glm.NegativeBinomial(alpha=0.3), COUNTS),
    "gamma": read("gamma", AMOUNTS),
    "inverse gaussian": read(glm.InverseGaussian(), AMOUNTS, **SCALED),
    "tweedie": read(glm.Tweedie(var_power=1.5), COUNTS),
    "multinomial": read("multinomial", COUNTS % 4, ranks=np.array([2, 0, 3, 1])),
}


@pytest.fixture(params=CASES)
def case(request):
    family, endog = CASES[request.param]
    return family, np.random.default_rng(0).uniform(-1, 1, (family.n_outputs, ROWS)), family.encode(endog)


def by_each_output(function, outputs, step=1e-6):
    moves = step * np.eye(len(outputs))[:, :, None]
    return np.array([(function(outputs + move) - function(outputs - move)) / (2 * step) for move in moves])


def test_score_is_minus_half_the_slope_of_the_deviance(case):
    family, outputs, y = case
    expected = -by_each_output(lambda at: family.deviances(at, y).sum(axis=0), outputs) / 2
    assert_allclose(family.score(outputs, y), expected, atol=1e-6)


def test_observed_information(case):
    family, outputs, y = case
    expected = -by_each_output(lambda at: family.score(at, y), outputs)
    assert_allclose(family.observed_information(outputs, y), expected, rtol=1e-5, atol=1e-6)


def test_fisher_information_is_the_observed_one_at_the_mean(case):
    family, outputs, y = case
    mean = family.mean(outputs)
    expected_y = mean if family.levels else family.encode(mean)
    information = family.information(outputs, y)
    root, values = information.root(), np.cos(outputs)
    expected = -by_each_output(lambda at: family.score(at, expected_y), outputs)
    assert_allclose(np.einsum("irn,jrn->ijn", root, root), expected, rtol=1e-5, atol=1e-7)
    assert_allclose(information.times(values), np.einsum("ijn,jn->in", expected, values), rtol=1e-5, atol=1e-7)


def test_score_is_the_root_times_the_pearson_residuals(case):
    family, outputs, y = case
    score, root = family.score(outputs, y), family.information(outputs, y).root()
    assert_allclose(np.einsum("mrn,rn->mn", root, family.pearson(outputs, y)), score, atol=1e-12)


def test_slopes_of_the_mean_and_the_linear_predictor(case):
    family, outputs, _ = case
    assert_allclose(family.mean_slope(outputs), by_each_output(family.mean, outputs), rtol=1e-6, atol=1e-8)
    assert_allclose(family.output_map.T, by_each_output(family.linear, outputs)[..., 0], atol=1e-8)


def test_null_outputs_have_no_score(case):
    family, outputs, y = case
    weights = np.arange(1.0, 1 + ROWS)
    constant = np.broadcast_to(family.null_outputs(y, weights)[:, None], outputs.shape)
    assert_allclose(family.score(constant, y) @ weights, 0, atol=1e-9)


def test_a_batch_is_its_members_one_by_one(case):
    family, outputs, y = case
    batch = np.stack([outputs, -outputs])
    for of in (family.deviances, family.pearson, family.score):
        assert_allclose(of(batch, y), [of(each, y) for each in batch])


@pytest.mark.parametrize("name", ["logit", "multinomial"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_classes_stay_finite_far_into_the_tails(name, dtype):
    family, endog = CASES[name]
    y = family.encode(endog).astype(dtype)
    outputs = np.random.default_rng(0).choice([-1e4, 1e4], (family.n_outputs, ROWS)).astype(dtype)
    for of in (family.deviances, family.pearson, family.score):
        assert np.isfinite(of(outputs, y)).all()
    assert np.isfinite(family.information(outputs, y).root()).all()


def test_a_mean_outside_its_range_has_no_finite_deviance():
    family = read("poisson", COUNTS, "identity")[0]
    with np.errstate(all="ignore"):
        deviances = family.deviances(np.array([[-1.0, -1.0, 1.0]]), np.array([[0.0, 2.0, 2.0]]))
    assert np.isfinite(deviances).tolist() == [[False, False, True]]
