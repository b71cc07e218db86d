"""What every family must get right: its derivatives, and a distribution that agrees with its likelihood."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp
from statsmodels.genmod import families as sm

from nnstat.families import FAMILIES, Family, Outcome, Survival, read_family
from nnstat.families.distributions.base import PredictiveMoments
from nnstat.families.distributions.compound_poisson import series

N = 60
TIMED = ("survival", "incidence", "mean", "linear")
rng = np.random.default_rng(0)
COUNTS = rng.negative_binomial(2, 0.4, N) * (rng.random(N) > 0.2)
AMOUNTS, GRADES = rng.gamma(3, 2, N), rng.integers(0, 4, N)
CASES = {
    "gaussian": ("gaussian", None, [AMOUNTS]),
    "binomial": ("binomial", None, [GRADES > 1]),
    "multinomial": ("multinomial", None, [GRADES]),
    "poisson": ("poisson", None, [COUNTS]),
    "gamma": ("gamma", None, [AMOUNTS]),
    "inverse gaussian": (sm.InverseGaussian(sm.links.Log()), None, [AMOUNTS]),
    "negative_binomial": ("negative_binomial", None, [COUNTS]),
    "ordinal": ("ordinal", None, [GRADES]),
    "ordinal probit": ("ordinal", "probit", [GRADES]),
    "student": ("student", None, [AMOUNTS]),
    "beta": ("beta", None, [AMOUNTS / (5 + AMOUNTS)]),
    "beta cloglog": ("beta", "cloglog", [AMOUNTS / (5 + AMOUNTS)]),
    "tweedie": ("tweedie", None, [AMOUNTS * COUNTS]),
    "tweedie without zeros": ("tweedie", None, [AMOUNTS + 50]),
    "zero_inflated_poisson": ("zero_inflated_poisson", None, [COUNTS]),
    "zero_inflated_negative_binomial": ("zero_inflated_negative_binomial", None, [COUNTS]),
    "survival": ("survival", None, [AMOUNTS, GRADES > 0]),
    "competing risks": (Survival(censored=0), None, [AMOUNTS, GRADES % 3]),
    "competing proportional hazards": (Survival(censored=0), None, [AMOUNTS, GRADES % 3]),
    "proportional hazards": ("survival", None, [AMOUNTS, GRADES > 0]),
}


def is_taken(name, values):
    try:
        return bool(read_family(name, None, Outcome(("y",), np.array([values], float))))
    except ValueError:
        return False


# A registered family without a case gets the first of these responses that it takes.
for name in [name for name in FAMILIES if name not in CASES]:
    candidates = AMOUNTS, AMOUNTS / (5 + AMOUNTS), COUNTS, 1 + COUNTS
    CASES[name] = name, None, [next(values for values in candidates if is_taken(name, values))]


@pytest.fixture(params=CASES)
def case(request):
    """A family away from its best ancillary parameters, with outputs, the encoded response and the observed one."""
    name, link, values = CASES[request.param]
    rng = np.random.default_rng(1)
    response = Outcome(
        ("y", "event")[: len(values)], np.array(values, float), entry=AMOUNTS / 4 if name == "survival" else None
    )
    family = read_family(name, link, response)
    endog = family.weighted(family.observe(response)[0], None)[0]
    options = {"has_bias": True, "scale_responses": True, "nobs": N}
    family = family.standardised(endog, rng.normal(size=(N, 1)), np.full(N, 1 / N), None, **options)
    family = family.for_linear_model() if "hazards" in request.param else family
    family = family.with_ancillary(family.ancillary + rng.uniform(-0.2, 0.2, len(family.ancillary)))
    y = family.encode(endog)
    outputs = family.null_outputs(y, np.ones(N))[:, None] + 0.3 * rng.normal(size=(family.n_outputs, N))
    return family, outputs, y, endog


def by_outputs(function, outputs, step=1e-5):
    moves = step * np.eye(len(outputs))[:, :, None]
    return np.array([function(outputs + move) - function(outputs - move) for move in moves]) / (2 * step)


def distribution_of(family, outputs, error=0.0):
    if type(family).distribution is Family.distribution:
        pytest.skip("The family has no distribution.")
    mean = family.mean(outputs)
    scales = family.deviance_units[:, None] if family.has_scale else np.ones((1, 1))
    return family.distribution(PredictiveMoments(outputs, mean, error * mean, scales, 1.0, None, 0.0, np.inf))


def test_derivatives_by_the_outputs(case):
    family, outputs, y, _ = case
    score = family.score(outputs, y)
    assert_allclose(by_outputs(lambda at: family.loglike(at, y)[0], outputs), score, atol=1e-6)
    assert_allclose(by_outputs(lambda at: family.deviances(at, y)[0], outputs), -2 * score, atol=1e-6)
    assert_allclose(
        -by_outputs(lambda at: family.score(at, y), outputs), family.observed_information(outputs, y), atol=1e-5
    )
    root = family.information(outputs, y).root()
    assert_allclose(np.einsum("mrn,rn->mn", root, family.pearson(outputs, y)), score, atol=1e-9)
    assert_allclose(by_outputs(family.mean, outputs), family.mean_slope(outputs), rtol=1e-6, atol=1e-8)
    assert_allclose(
        by_outputs(lambda at: family.mean_link(family.mean(at)), outputs), family.linked_mean(outputs)[1], atol=1e-6
    )


def test_derivatives_by_the_ancillary_parameters(case):
    family, outputs, y, _ = case
    weights = np.linspace(0.5, 2, N)
    assert len(family.ancillary_names) == len(family.ancillary) + family.n_outputs * family.absorbs_bias
    if len(family.ancillary):
        slopes = family.by_ancillary(lambda each: each.loglike(outputs, y)[0], 1e-5)
        assert_allclose(slopes, family.ancillary_scores(outputs, y), rtol=1e-5, atol=1e-5)
        total, information, cross = family.ancillary_derivatives(outputs, y, weights)
        assert_allclose(slopes @ weights, total, rtol=1e-5, atol=1e-4)
        bends = family.by_ancillary(lambda each: each.ancillary_scores(outputs, y) @ weights)
        assert_allclose(-bends, information, rtol=1e-4, atol=1e-4)
        crossed = family.by_ancillary(lambda each: each.score(outputs, y))
        assert_allclose(-crossed, cross, rtol=1e-5, atol=1e-6)
        assert_allclose(family.unconstrained_ancillary(family.reported_ancillary(family.ancillary)), family.ancillary)


def test_derivatives_of_further_quantities(case):
    family, outputs, _, _ = case
    for which in [*family.quantities(), *([(kind, 5) for kind in TIMED] if family.is_censored else [])]:
        check_quantity(family, which, outputs)


def check_quantity(family, which, outputs):
    _, slopes, by_ancillary = family.quantity(which).linked(outputs)
    assert_allclose(by_outputs(lambda at: family.quantity(which).linked(at)[0], outputs), slopes, atol=1e-6)
    if by_ancillary is not None:
        assert_allclose(
            family.by_ancillary(lambda each: each.quantity(which).linked(outputs)[0]), by_ancillary, atol=1e-6
        )


def test_batches_in_single_precision(case):
    family, outputs, y, _ = case
    batch, single = np.array([outputs / 2, outputs], "float32"), y.astype("float32")
    score, root = family.score(batch, single), family.information(batch, single).root()
    assert score.dtype == root.dtype == "float32"
    assert_allclose(score[1], family.score(outputs, y), rtol=1e-3, atol=1e-3)
    assert_allclose(root if root.ndim == 3 else root[1], family.information(outputs, y).root(), rtol=1e-3, atol=3e-3)
    assert_allclose(family.deviances(batch, single)[1], family.deviances(outputs, y), rtol=1e-3, atol=1e-3)


def test_the_distribution_has_the_likelihood(case):
    family, outputs, y, endog = case
    assert_allclose(family.log_score(distribution_of(family, outputs), endog), family.loglike(outputs, y), atol=1e-5)


@pytest.mark.parametrize("error", [0, 0.1])
def test_quantiles_chances_and_moments_agree(case, error):
    family, outputs, _, _ = case
    law, chances = distribution_of(family, outputs[:, :3], error), (np.arange(2000)[:, None, None] + 0.5) / 2000
    values = law.ppf(chances)
    below = law.cdf(values)
    assert (below >= chances - 1e-6).all() and (below - law.mass(values) <= chances + 1e-6).all()
    assert_allclose(below + law.sf(values), 1, atol=1e-7)
    assert_allclose(values.mean(axis=0), law.mean, rtol=0.01)
    assert_allclose(values.var(axis=0), law.variance, rtol=0.06)
    if not law.is_discrete:
        top, step = values[-200], 1e-5 * values[-200]
        assert_allclose((law.cdf(top + step) - law.cdf(top - step)) / (2 * step), np.exp(law.logpdf(top)), rtol=1e-4)


def test_the_information_is_the_variance_of_the_score(case):
    family, outputs, _, endog = case
    draws = 20_000
    outputs, endog = outputs[:, :1].repeat(draws, axis=1), endog[:, :1].repeat(draws, axis=1)
    endog[0] = distribution_of(family, outputs[:, :1]).ppf((np.arange(draws)[:, None, None] + 0.5) / draws).ravel()
    if family.is_censored:
        endog[1:3] = [[1], [0]]
        if family.n_causes > 1:
            pytest.skip("The distribution gives the time, and not the cause.")
    score, root = family.score(outputs, y := family.encode(endog)), family.information(outputs, y).root()
    assert_allclose(score @ score.T / draws, np.einsum("irn,jrn->ij", root, root) / draws, rtol=0.02, atol=2e-3)
    if len(family.ancillary):
        cross = family.expected_cross(outputs, y, family.ancillary_derivatives(outputs, y, np.ones(draws))[2])
        assert_allclose(family.ancillary_scores(outputs, y) @ score.T / draws, cross.mean(axis=2), rtol=0.02, atol=5e-3)


@given(st.floats(0.01, 99), st.floats(-5, 7))
def test_tweedies_series_needs_few_of_its_terms(shape, log_peak):
    slope, numbers = (1 + shape) * log_peak + shape * np.log(shape), np.arange(1, 2000)
    whole = logsumexp(numbers * slope - gammaln(numbers + 1) - gammaln(shape * numbers))
    assert_allclose(series(np.array([slope]), shape)[0], whole, rtol=0, atol=1e-5)
