"""The linear model where its steps are solved iteratively, and the detection of separated classes."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from nnstat import NeuralNetRegression


def correlated(rng, rows, columns):
    return 0.2 * rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))


def test_many_classes_equal_the_multinomial_logit():
    rng = np.random.default_rng(0)
    x = correlated(rng, 1200, 24)
    y = (x @ rng.normal(size=(24, 7)) / 5 + rng.gumbel(size=(1200, 7))).argmax(axis=1)
    fit = NeuralNetRegression(y, x, family="multinomial", hidden=0).fit()
    peer = sm.MNLogit(y, sm.add_constant(x)).fit(disp=False)
    assert_allclose(fit.params, peer.params.ravel(), atol=1e-5)
    assert_allclose(fit.bse, peer.bse.ravel(), rtol=1e-5)


@pytest.mark.parametrize(("rows", "columns", "responses"), [(1500, 40, 5), (500, 120, 9), (1100, 950, 1)])
def test_wide_designs_equal_least_squares(rows, columns, responses):
    rng = np.random.default_rng(0)
    x = correlated(rng, rows, columns)
    y = x @ rng.normal(size=(columns, responses)) + rng.normal(size=(rows, responses)) * np.arange(1, 1 + responses)
    design = np.column_stack([np.ones(rows), x])
    expected = np.linalg.solve(design.T @ design, design.T @ y)
    assert_allclose(NeuralNetRegression(y, x, hidden=0).fit().params, expected.ravel(), atol=1e-5)


def is_separable(x, y):
    """Whether some weights put no row's class below another, and some above (Albert and Anderson, 1984)."""
    design, coding = np.column_stack([np.ones(len(x)), x]), np.eye(y.max() + 1)[:, 1:]
    margins = np.vstack([np.einsum("nk,np->nkp", coding[y] - other, design).reshape(len(x), -1) for other in coding])
    return -linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-6


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([15, 40, 150]),
    st.sampled_from([(2, "logit"), (2, "probit"), (2, "cloglog"), (3, "logit")]),
    st.sampled_from(["continuous", "discrete", "rare dummy"]),
    st.sampled_from([0.5, 2, 5]),
)
def test_separation_is_reported_when_a_linear_program_finds_it(seed, rows, response, inputs, strength):
    rng, (classes, link) = np.random.default_rng(seed), response
    x = rng.normal(size=(rows, 3)).round(0 if inputs == "discrete" else 9)
    if inputs == "rare dummy":
        x[:, 0] = np.arange(rows) < 3
    y = (strength * x @ rng.normal(size=(3, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    assume(len(set(y)) == classes)
    model = NeuralNetRegression(y, x, family="binomial" if classes == 2 else "multinomial", link=link, hidden=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = model.fit()
    expected = [PerfectSeparationWarning] * int(is_separable(x, y))
    assert [warning.category for warning in caught] == expected
    assert fit.converged == (not expected)


def test_a_rare_level_with_one_class_is_found_among_many_rows():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=10_000), np.arange(10_000) < 2])
    with pytest.warns(PerfectSeparationWarning):
        NeuralNetRegression((x[:, 0] + rng.logistic(size=10_000) > 0) | (x[:, 1] > 0), x, hidden=0).fit()
