"""The same data give the same fit, however they are presented."""

import numpy as np
import pytest

from nnstat import NeuralNetRegression

INPUTS = "x0 + x1 + x2 + g"
REARRANGED = "C(g, Treatment('r')) + x2 + x0 + x1"


def truth(x):
    return np.sin(2 * x[0]) + 0.7 * np.tanh(x[1] * x[2])


def awkward(family, rows):
    """Repeated rows, which a network chases chaotically; a discrete input; and a factor with a rare level."""
    data, rng = family.frame(truth, rows * 2 // 3, 3), np.random.default_rng(1)
    data = data.assign(x2=data.x2.round(), g=np.where(data.index < 4, "s", rng.choice(list("pqr"), len(data))))
    data.loc[:3, "y"] = np.resize(data.y.unique()[:3], 4)  # so that the rare level separates no classes
    return data.iloc[np.arange(rows) % len(data)].reset_index(drop=True)


def predictions(model, data):
    return model.fit().predict(data).sort_index()


def assert_same(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (np.abs(actual - expected).max(axis=0) < 0.01 * expected.std(axis=0)).all()


def other_inputs(data):
    return data.assign(x0=7 - 1e3 * data.x0, x1=data.x1 / 37 + 100, x2=-data.x2).sample(frac=1, random_state=0)


def with_other_response(family, data, **options):
    """Predictions from a fit to the response in other units, order or labels, put back into the first ones."""
    if family.name == "two responses":
        model = family.model(data.assign(y=5 - 30 * data.y), REARRANGED, "z + y", **options)
        return predictions(model, data).assign(y=lambda d: (5 - d.y) / 30)[["y", "z"]]
    change, back = {
        "gaussian": (lambda y: 5e6 - 3e4 * y, lambda mean: (5e6 - mean) / 3e4),
        "gamma": (lambda y: y * 1e3, lambda mean: mean / 1e3),
        "binomial": (lambda y: y.map({"u": "v", "v": "u"}), lambda mean: 1 - mean),
        "multinomial": (lambda y: y.map({"u": "w", "v": "u", "w": "v"}), lambda mean: mean[["w", "u", "v"]]),
    }.get(family.name, (lambda y: y, lambda mean: mean))
    return back(predictions(family.model(data.assign(y=change(data.y)), REARRANGED, **options), data))


def check(family, data, **options):
    expected = predictions(family.model(data, INPUTS, **options), data)
    assert_same(with_other_response(family, other_inputs(data), **options), expected)


@pytest.mark.parametrize("options", [{}, {"hidden": (4, 2)}, {"hidden": 4, "penalty": 0.1}], ids=str)
def test_small_data(family, options):
    check(family, awkward(family, 300), **options)


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "gamma"], indirect=True)
def test_subsampled_data(family):
    check(family, awkward(family, 10_000), hidden=8)


@pytest.mark.parametrize("family", ["binomial", "multinomial"], indirect=True)
@pytest.mark.parametrize("seed", range(2))
def test_balanced_classes_and_levels(family, seed):
    data = family.frame(truth, 600, 3, seed).groupby("y").head(100)
    assert data.y.value_counts().nunique() == 1
    check(family, data.assign(g=np.resize(list("pqrs"), len(data))))


def test_the_units_of_variance_weights(gaussian):
    data = awkward(gaussian, 4500).assign(w=lambda d: 1.0 + d.index % 7)
    first, second = (gaussian.model(data, INPUTS, var_weights=data.w * unit) for unit in (1, 1 / 7))
    assert_same(predictions(second, data), predictions(first, data))


@pytest.mark.parametrize(
    ("first", "second", "link"), [("yes", "no", "probit"), ("wins + losses", "losses + wins", None)]
)
def test_swapping_successes_and_failures(gaussian, first, second, link):
    data = awkward(gaussian, 1500)
    data = data.assign(yes=data.y > 0.3, no=data.y <= 0.3).sample(4500, replace=True, random_state=0, ignore_index=True)
    data = data.assign(wins=np.digitize(data.y, np.linspace(-2, 2, 7)), losses=lambda d: 7 - d.wins)
    one, other = (
        NeuralNetRegression.from_formula(f"{response} ~ x0 + x1 + x2", data, family="binomial", link=link)
        for response in (first, second)
    )
    assert_same(1 - predictions(other, data), predictions(one, data))


def test_the_order_of_clustered_rows(gaussian):
    data = awkward(gaussian, 400).assign(site=lambda d: (d.x0 * 1e6).astype(int) % 60)
    first, second = (
        gaussian.model(each, INPUTS).fit(cov_type="cluster", cov_kwds={"groups": "site"})
        for each in (data, other_inputs(data))
    )
    assert_same(second.fittedvalues.sort_index(), first.fittedvalues)
