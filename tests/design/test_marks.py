import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from nnstat import NeuralNetRegression
from nnstat.design import Term, relearn
from nnstat.terms import Curve, Linear, Random


def marks(design):
    return {term.name: term.kind.mark for term in design.terms}


@pytest.mark.parametrize(
    "marked, plain, expected",
    [
        ("linear(x) + z", "x + z", {"x": "linear", "z": None}),
        ("linear(C(k)) + curve(np.log(x))", "C(k) + np.log(x)", {"C(k)": "linear", "np.log(x)": "curve"}),
        ("linear(x:g) + x", "x:g + x", {"x": None, "x:g": "linear"}),
        ("linear(x) * linear(g)", "x * g", {"g": "linear", "x": "linear", "x:g": "linear"}),
        ("linear(x + bs(z, df=3))", "x + bs(z, df=3)", {"x": "linear", "bs(z, df=3)": "linear"}),
        ("x + linear(I(x > 2))", "x + I(x > 2)", {"I(x > 2)": "linear", "x": None}),
        (". + linear(C(k)) - w - g - b", "x + z + C(k)", {"C(k)": "linear", "x": None, "z": None}),
        ("linear(. - w) - b - g - k + curve(x)", "z + x", {"z": "linear", "x": "curve"}),
    ],
)
def test_marks_change_no_column(build, data, marked, plain, expected):
    (design, sample), (unmarked, same) = build(f"y ~ {marked}", data), build(f"y ~ {plain}", data)
    assert marks(design) == expected and design.columns == unmarked.columns
    assert_array_equal(sample.exog, same.exog)


def test_settings_of_curves(build, data):
    formula = "y ~ curve(x, monotone='increasing') + z + curve(z, period=2 * half) + curve(w, period=np.pi)"
    design, sample = build(formula, data, names={"half": 12})
    assert pickle.loads(pickle.dumps(design)).terms == (
        Term("x", (0,), ("x",), False, Curve(monotone="increasing")),
        Term("z", (1,), ("z",), False),
        Term("z[period=24]", (2,), ("z",), False, Curve(period=24)),
        Term("w", (3,), ("w",), False, Curve(period=np.pi)),
    )
    assert_array_equal(design.matrix(sample.variables), data[list("xzzw")])


def test_the_users_own_function_wins(build, data):
    design, sample = build("y ~ linear(x) + random(g)", data, names={"linear": lambda v: 2 * v, "random": np.random})
    assert marks(design) == {"linear(x)": None, "g": "random"}
    assert_array_equal(sample.exog[:, 0], 2 * data.x)
    assert marks(build("y ~ curve + linear(linear)", data.assign(curve=data.x, linear=data.z))[0])["linear"] == "linear"
    with pytest.raises(ValueError, match="hides the mark"):
        build("y ~ random(g)", data, names={"random": lambda: 0.5})


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y ~ curve(g)", "'g' is categorical"),
        ("y ~ curve(x:z)", "of one number"),
        ("y ~ curve(bs(x, df=4))", "several columns"),
        ("y ~ linear(x, z)", r"form linear\(a\), with"),
        ("y ~ linear()", r"form linear\(a\), with"),
        ("y ~ curve(x, z, w)", r"curve\(a, by=b\) or curve\(a, b\)"),
        ("y ~ curve(x, z, by=g)", "not of the form"),
        ("y ~ curve(x, g)", r"write curve\(x, by=g\)"),
        ("y ~ curve(x, x)", "two different numbers"),
        ("y ~ curve(x, z, period=3)", "no settings"),
        ("y ~ curve(x, by=z)", r"by=C\(g\)"),
        ("y ~ curve(g, by=b)", "one number and one factor"),
        ("y ~ curve(x, by=g:b)", "one number and one factor"),
        ("y ~ curve(x, by=g, monotone='increasing')", "monotone= or by="),
        ("y ~ curve(x, by=g) + random(g)", "cannot be a random term"),
        ("y ~ curve(x, by=g) + linear(x:g)", r"both curve\(by=...\) and linear"),
        ("y ~ curve(x, by=C(g, [[0], [1], [2]]))", "does not tell all its levels apart"),
        ("y ~ curve(x, y)", "'y' is on both sides"),
        ("y ~ curve(x, df=3)", "not df="),
        ("y ~ linear(x, period=3)", "no settings"),
        ("y ~ curve(x, monotone=True)", "'increasing' or 'decreasing'"),
        ("y ~ curve(x, monotone=increasing)", "settings in"),
        ("y ~ curve(x, period=0)", "positive"),
        ("y ~ curve(x, period=2, monotone='increasing')", "cannot be monotone"),
        ("y ~ x + linear(x)", "both unmarked and linear"),
        ("y ~ curve(x) + curve(x, monotone='increasing')", "both curve"),
        ("y ~ C(g) + random(g)", "both unmarked and random"),
        ("y ~ linear(x) * z", "not marked alike"),
        ("y ~ linear(curve(x))", "inside another"),
        ("y ~ np.log(linear(x))", "marks a whole term"),
        ("linear(y) ~ x", "on the right"),
        ("y ~ linear(y)", "both sides"),
        ("y ~ linear(x ** 2)", r"linear\(I\(x \*\* 2\)\)"),
        ("y ~ curve(x - z)", r"curve\(I\(x - z\)\)"),
        ("y ~ curve(x + 1)", "arithmetic"),
        ("y ~ x:random(g)", "random slope"),
        ("y ~ random(x:g)", "random slope"),
        ("y ~ random(I(x > 0))", "at least two groups"),
        ("y ~ x + (1 | g)", r"random\(g\)"),
    ],
)
def test_nonsense_is_refused(build, data, formula, message):
    with pytest.raises(ValueError, match=message):
        build(formula, data)


@pytest.mark.parametrize(
    "groups",
    [np.arange(60) + 2**60, np.arange(60) / 7, [f"{k} kg" for k in range(60)], pd.date_range("2020", periods=60)],
    ids=["integers", "floats", "text", "dates"],
)
def test_random_groups_of_any_dtype(build, data, groups):
    data["v"] = groups
    design, sample = pickle.loads(pickle.dumps(build("y ~ random(v) + x", data[:50])))
    term = design.terms[0]
    assert design.columns == ("v", "x") and design.variables["v"].grouping and not term.categorical
    assert [term.levels[int(code)] for code in sample.exog[:, 0]] == list(data.v[:50])
    assert_array_equal(design.matrix(sample.variables), sample.exog)
    assert_array_equal(design.read(data).exog[:, 0], np.append(sample.exog[:, 0], [-1] * 10))
    assert_array_equal(design.read({"v": None, "x": 1}).exog, [[-1, 1]])


@pytest.mark.parametrize(
    "right, expected",
    [
        ("curve(x, by=g)", "linear(g) + curve(x) + linear(x:g)"),
        ("C(g, Sum) + curve(x, by=g)", "linear(C(g, Sum)) + curve(x) + linear(x:C(g, Sum))"),
        ("curve(x, z) + linear(z)", "curve(x) + linear(x:z) + linear(z)"),
        (". + curve(np.log(x), z) - w - b - k", "g + curve(np.log(x)) + curve(z) + linear(np.log(x):z)"),
    ],
)
def test_a_curve_in_two_variables_brings_its_margins(build, data, right, expected):
    found, wanted = (build(f"y ~ {each}", data)[0] for each in (right, expected))
    assert found.columns == wanted.columns
    kinds = [term.kind.linear_counterpart() if term.margins else term.kind for term in found.terms]
    assert kinds == [term.kind for term in wanted.terms]


def test_nested_and_computed_groups(build, data):
    design, sample = build("y ~ k + random(g / b) + random(k) + random(k // 6)", data)
    assert design.columns == ("k", "g", "g:b", "k[random]", "k // 6")
    assert [design.terms[2].levels[int(code)] for code in sample.exog[:, 2]] == list(zip(data.g, data.b))
    new = design.read({"g": ["c", "new", "a"], "b": [True, True, None], "k": [5, 6, 20]})
    assert_array_equal(new.exog, [[5, 2, 5, 1, 0], [6, -1, -1, -1, 1], [20, 0, -1, -1, -1]])


def test_long_factors_are_pooled_when_the_size_is_chosen(build, make_data):
    data = make_data(600).assign(site=np.arange(600) % 101, few=np.arange(600) % 100, person=np.arange(600))
    design, sample = build("y ~ C(site) + C(few) - 1", data, hidden=None)
    assert design.terms[1] == Term("site", (99,), ("site",), False, Random(), levels=tuple(range(101)), automatic=True)
    assert design.intercept and design.read(data.assign(site=999)).exog[0, -1] == -1
    for formula, hidden in ("y ~ C(site)", (2,)), ("y ~ C(site) * b", None), ("y ~ linear(C(site))", None):
        assert len(build(formula, data, hidden=hidden)[0].columns) >= 100
    with pytest.raises(ValueError, match="identifier"):
        build("y ~ C(person)", data, hidden=None)


def test_marks_for_arrays(arrays, build, data):
    design, _ = arrays(data.y, data[list("xzkg")], marks={"linear": "g", "curve": {"z": {"period": 3}}, "random": [2]})
    assert design.terms == build("y ~ x + curve(z, period=3) + random(k) + linear(g)", data)[0].terms
    exog = np.c_[np.ones(60), data.x, data.k]
    design, sample = arrays(data.y, exog, marks={"linear": [1], "random": ["x2"], "curve": None})
    assert marks(design) == {"x1": "linear", "x2": "random"}
    assert_array_equal(design.read(exog).exog, sample.exog)
    for listed, message in [
        ({"linear": [0]}, "'const' is constant"),
        ({"linear": [3]}, "position 3"),
        ({"linear": ["age"]}, "no column 'age'"),
        ({"linear": [True, False, True]}, "by name or position"),
        ({"linear": [1], "curve": ["x1"]}, "both linear"),
    ]:
        with pytest.raises(ValueError, match=message):
            arrays(data.y, exog, marks=listed)


def test_missing_inputs_are_kept(build, data):
    row = np.arange(60)
    data = data.assign(x=data.x.mask(row < 5), g=data.g.mask(row % 7 == 0), y=data.y.mask(row == 59))
    design, sample = build("y ~ linear(np.log(x)) + C(g, Treatment(-1)) + z", data, missing="keep")
    kept, name = data[:59], "C(g, Treatment(-1))"
    assert design.columns == (f"{name}[T.a]", f"{name}[T.b]", f"{name}[T.missing]", "np.log(x)", "z", "x[missing]")
    assert design.terms[-1] == Term("x[missing]", (5,), ("x",), False, Linear(), indicator=True)
    filled = np.log(kept.x.fillna(kept.x.quantile(0.5, interpolation="lower")))
    assert_allclose(sample.exog, np.c_[kept.g == "a", kept.g == "b", kept.g.isna(), filled, kept.z, kept.x.isna()])
    assert sample.n_dropped == 1 and design.variables["g"].levels == ("c", "a", "b")
    assert_array_equal(sample.variables.isna(), kept[list("xgz")].isna())
    assert_allclose(design.read(data.assign(z=None)).exog[:, 4], kept.z.median())
    for change, message in ({"x": np.nan}, "'x' is missing in every row"), ({"x": np.inf}, "infinite"):
        with pytest.raises(ValueError, match=message):
            build("y ~ x", data.assign(**change), missing="keep")


def test_a_gap_without_events_is_named(data):
    data = data.assign(x=data.x.mask(data.k == 2), events=data.b * (data.k != 2))
    with pytest.warns(PerfectSeparationWarning, match=r"x\[missing\] is True"):
        NeuralNetRegression.from_formula("events ~ x", data, missing="keep", hidden=0).fit()


FACTORS = ["x", "center(z)", "bs(x, df=3)", "g", "C(g, Sum)", "I(g == 'a')", "b", "C(k)", "I(k & 1)", "x:g", "g:b"]


@given(st.lists(st.sampled_from([*FACTORS, "random(w)", "curve(w)"]), min_size=1, max_size=4), st.integers(0, 99))
def test_kept_rows_are_read_as_they_were_fitted(build, make_data, terms, seed):
    rng, data = np.random.default_rng(seed), make_data().convert_dtypes()
    for name in "xzgbkw":
        data[name] = data[name].mask(rng.random(60) < 0.15)
    design, sample = pickle.loads(pickle.dumps(build("y ~ " + " + ".join(terms), data, missing="keep")))
    assert len(sample.exog) == 60 and np.isfinite(sample.exog).all()
    for matrix in design.read(data).exog, design.matrix(sample.variables), relearn(design, sample)[1].exog:
        assert_allclose(matrix, sample.exog, atol=1e-12)


def test_a_declared_category_without_rows_counts_as_missing(build, data):
    data["g"] = pd.Categorical(data.g, ["a", "rare", "b", "c"])
    design, _ = build("y ~ g + x", data, missing="keep")
    rare, absent = design.read({"g": ["rare", None], "x": 1.0}).exog
    assert_array_equal(rare, absent)
    with pytest.raises(ValueError, match="'typo'"):
        design.read({"g": ["typo"], "x": 1.0})
    with pytest.raises(ValueError, match="'rare'"):
        build("y ~ g + x", data)[0].read({"g": ["rare"], "x": 1.0})
