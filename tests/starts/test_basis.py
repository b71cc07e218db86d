"""The logistic basis, the choice of a layer from it, and the figures of Mayekawa's starting-values paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from nnstat import NeuralNetRegression, logistic_basis, maxr
from nnstat.starts.basis import basis_weights
from nnstat.starts.layer import choose_units


def skewed(seed, columns=3):
    rng = np.random.default_rng(seed)
    return rng.gamma(2, size=(40, columns)) @ rng.normal(size=(columns, columns))


inputs = st.builds(skewed, st.integers(0, 10**6), st.integers(1, 4))


@pytest.fixture(scope="module")
def harmonic():
    a, b = np.mgrid[-0.5:0.5:21j, -0.5:0.5:21j].reshape(2, -1)
    return np.column_stack([a, b]), 42.659 * (0.1 + a * (0.05 + a**4 - 10 * a**2 * b**2 + 5 * b**4))


@given(inputs)
def test_the_weights_give_the_values(x):
    basis = logistic_basis(x)
    assert basis.values.shape == (len(x), 21 * (1 if x.shape[1] == 1 else 2 * x.shape[1]))
    assert_allclose(basis.values, expit(basis.weights[0] + x @ basis.weights[1:]))


def test_candidates_follow_the_papers_formula():
    x = skewed(0)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    components = np.linalg.svd(np.column_stack([z, z.mean(axis=1)]), full_matrices=False)[0][:, :3]
    components *= np.sign(z[:, 0] @ components) / components.std(axis=0)
    expected = [expit(1.7 * a * (u - b)) for u in (*z.T, *components.T) for a in (2, 0.5) for b in (-1, 0, 2)]
    assert_allclose(logistic_basis(x, slopes=(2, 0.5), shifts=(-1, 0, 2)).values.T, expected, atol=1e-10)


@given(inputs, st.sampled_from([1e-200, 1e-9, 1e9, 1e200]))
def test_units_and_constant_columns_change_nothing(x, unit):
    changed = np.column_stack([np.full(len(x), 0.1), (x + 50) * np.geomspace(unit, 1, x.shape[1])])
    assert_allclose(logistic_basis(changed).values, logistic_basis(x).values, atol=1e-7)


def test_collinear_inputs_give_no_component_of_rounding_errors():
    x = skewed(0, 1)
    assert logistic_basis(np.hstack([x, 3 * x + 1])).values.shape[1] == 3 * 21


def test_row_weights_count_as_repeated_rows():
    x, counts = skewed(0), np.arange(40) % 3 + 1
    assert_allclose(basis_weights(x.T, counts), logistic_basis(np.repeat(x, counts, axis=0)).weights, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((np.ones((5, 2)),), "no column that varies"), (([1, np.inf],), "X has a NaN"), (([1, 2], []), "slopes must")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        logistic_basis(*arguments)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rows", [100, 30_000])
def test_a_layer_recovers_planted_units(bias, rows):
    rng = np.random.default_rng(0)
    sources, candidates = np.vstack([np.ones(rows), rng.normal(size=(6, rows))]), 3 * rng.normal(size=(7, 150))
    planted = candidates[:, [5, 140]] * ([1, 1] if bias else [1, -1])
    target = np.array([[2.0, 1.5]]) @ expit(planted.T @ sources) + 5 * bias
    chosen = choose_units(candidates, sources, target, rng.uniform(0.5, 2, rows), 2, bias, ridge=0)
    assert_allclose(np.sort(2 * chosen), np.sort(planted))


def test_the_papers_harmonic_figures(harmonic):
    x, y = harmonic
    values = logistic_basis(x).values
    design = np.column_stack([np.ones(len(y)), values])
    whole = np.std(y - design @ np.linalg.lstsq(design, y, rcond=None)[0])
    eight = np.sqrt(maxr(values, y, 8).path.rss[8] / len(y))
    assert_allclose([whole, eight], [0.60435, 0.61667], atol=5e-4)
    start = NeuralNetRegression(y, x, hidden=8, penalty=0).fit(start="maxr", maxiter=0)
    assert start.rmse == pytest.approx(0.61667, abs=5e-4)


def test_the_search_leaves_the_papers_start_far_behind(harmonic):
    x, y = harmonic
    assert NeuralNetRegression(y, x, hidden=8, penalty=0).fit().rmse < 0.01


def test_updates_stay_accurate_over_the_nearly_dependent_basis(harmonic):
    x, y = harmonic
    values = logistic_basis(x).values
    for chosen, rss, _ in maxr(values, y, 8, "backward").path.itertuples(index=False):
        design = np.column_stack([np.ones(len(y)), values[:, chosen]])
        assert rss == pytest.approx(np.sum((y - design @ np.linalg.lstsq(design, y, rcond=None)[0]) ** 2), rel=1e-4)
