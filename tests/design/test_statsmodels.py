"""A formula means what it means in statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nnstat import NeuralNetRegression
from nnstat.sklearn import NeuralNetClassifier

# For each variable, its dtypes and its factors. A formula takes one factor from each, so that it has full rank.
CHOICES = {
    "x": (["float64", "Float64", "double[pyarrow]"], ["x", "np.log(x)", "center(x)", "I(x > 2)", "bs(x, df=3)"]),
    "k": (
        ["int64", "uint8", "int16", "Int64", "int32[pyarrow]", "object"],
        [
            "k",
            "C(k)",
            "I(k ** 5)",
            "I(k & 1)",
            "I(k % 2 & k // 2)",
            "I(k.astype(str) == '1')",
            "k.astype(str)",
            "C(np.minimum(k, 2))",
            "C(k // 2)",
            "I(np.log1p(k) * (k.astype(str) != '1'))",
        ],
    ),
    "g": (["object", "string", "category"], ["g", "C(g, Sum)", "C(g, Treatment('b'))", "I(g == 'a')", "g.str.upper()"]),
    "code": (["object", "string", "category"], ["code", "I(code == '02')", "code.str[0]", "code.isin(['01', '11'])"]),
    "digit": (["object", "string"], ["I(digit == '2')", "C(digit)", "digit.astype(int)", "digit.map(SCORES)"]),
    "grade": ([None], ["grade", "grade.cat.codes", "I(grade >= 'high')"]),
    "b": (["bool", "boolean", "object"], ["b", "I(~b)", "I(b * 2)"]),
}
SCORES = {"1": 5.0, "2": 1.0, "3": 2.0}


def make_rows(seed=0, n=400):
    rng = np.random.default_rng(seed)
    columns = {
        "y": rng.normal(5, 1, n),
        "x": rng.uniform(1, 3, n),
        "k": rng.integers(0, 4, n),
        "g": pd.Series(rng.choice(list("abc"), n), dtype=object),
        "code": pd.Series(rng.choice(["01", "02", "10", "11"], n), dtype=object),
        "digit": pd.Series(rng.choice(list("123"), n), dtype=object),
        "grade": pd.Categorical.from_codes(rng.choice([0, 1, 3], n), ["low", "mid", "high", "top"], ordered=True),
        "b": rng.random(n) < 0.5,
    }
    return pd.DataFrame(columns)


@st.composite
def cases(draw):
    names = draw(st.lists(st.sampled_from(list(CHOICES)), min_size=1, max_size=3, unique=True))
    dtypes = {name: draw(st.sampled_from(CHOICES[name][0])) for name in names}
    factors = [draw(st.sampled_from(CHOICES[name][1])) for name in names]
    right = draw(st.sampled_from([" + ", " * ", ":", " / "])).join(factors[:2])
    right = " + ".join([right, *factors[2:]]) + draw(st.sampled_from(["", " - 1"]))
    return right, {name: dtype for name, dtype in dtypes.items() if dtype}


def check_against_ols(right, dtypes, rows):
    formula = f"y ~ {right}"
    if right.count("grade") > right.count("grade.") + right.count("grade >"):  # patsy gives an unused level a column
        rows = rows.assign(grade=rows.grade.cat.remove_unused_categories())
    ols = smf.ols(formula, rows).fit()
    typed = rows.astype(dtypes)
    fit = NeuralNetRegression.from_formula(formula, typed, hidden=0).fit()
    assert [name.removeprefix("y:") for name in fit.params.index] == list(ols.params.index)
    assert_allclose(fit.fittedvalues, ols.fittedvalues, rtol=1e-6)
    assert fit.model.k_constant == ols.k_constant
    assert_allclose([fit.rsquared, fit.df_model], [ols.rsquared, ols.df_model], rtol=1e-5, atol=1e-9)
    design = pickle.loads(pickle.dumps(fit.model.design))
    assert design.exog_names == ols.model.exog_names
    assert_allclose(design.with_constant(design.read(typed[:3]).exog), ols.model.exog[:3], atol=1e-10)


@settings(max_examples=60)
@given(cases(), st.integers(0, 9))
def test_the_linear_model_is_ols(case, seed):
    check_against_ols(*case, make_rows(seed))


@pytest.mark.parametrize("right", [factor for _, factors in CHOICES.values() for factor in factors])
def test_each_factor(right):
    check_against_ols(right, {}, make_rows())


@pytest.mark.parametrize(
    "code, expected",
    [
        ("I(big ** 3)", lambda big, k: big**3),
        ("np.log(big * big * big)", lambda big, k: 3 * np.log(big)),
        ("I(np.power(big, 3) > 1e23)", lambda big, k: big**3 > 1e23),
        ("big.pow(3)", lambda big, k: big**3),
        ("I((k * 3) & 1 > 0)", lambda big, k: k % 2),
        ("cube(big)", lambda big, k: big**3),
        ("I((k & 1) * big ** 3)", lambda big, k: k % 2 * big**3),
        ("I(big ** -1)", lambda big, k: 1 / big),
        ("I((big + 10000000000).astype(str).str[-1] == '1')", lambda big, k: big % 10 == 1),
    ],
)
def test_integers_do_not_overflow(build, code, expected):
    rows = make_rows().assign(big=np.random.default_rng(0).integers(10**6, 10**8, 400))
    _, sample = build(f"y ~ {code}", rows, names={"cube": lambda v: np.asarray(v) ** 3})
    assert_allclose(sample.exog[:, 0], expected(rows.big.astype(float), rows.k))


def test_integers_beyond_floats_are_refused_where_they_matter(build):
    rows = make_rows().assign(stamp=2**60 + np.arange(400) * 10**12 + np.arange(400) % 2)
    assert_allclose(build("y ~ I(stamp / 1e9)", rows)[1].exog[:, 0], rows.stamp / 1e9)
    with pytest.raises(ValueError, match="'stamp' holds integers too long"):
        build("y ~ I(stamp % 2)", rows)


def test_code_sees_what_it_compares(build):
    rows = make_rows().assign(dose=np.resize(np.float32([0.1, 0.2, 0.3]), 400), text=lambda d: d.x.map(repr))
    rows["size"] = rows.k.astype("category")
    design, sample = build("y ~ I(dose == 0.1) + I(text * (digit == '2')) + np.sqrt(size)", rows)
    assert_allclose(sample.exog, np.c_[np.arange(400) % 3 == 0, rows.x * (rows.digit == "2"), np.sqrt(rows.k)])
    assert design.variables["digit"].categorical and not design.variables["text"].categorical
    assert not build("y ~ text.astype(float)", rows)[0].variables["text"].categorical
    assert_array_equal(build("I(digit == '2') ~ x", rows)[1].endog[:, 0], rows.digit == "2")


def test_the_constant_stands_where_the_caller_had_it(arrays):
    rows = make_rows()
    x = rows[["x", "k"]]
    for exog in (
        sm.add_constant(x),
        sm.add_constant(x, prepend=False).rename(columns={"const": "one"}),
        sm.add_constant(x.to_numpy(), prepend=False),
    ):
        design, sample = arrays(rows.y, exog)
        ols = sm.OLS(rows.y, exog)
        assert design.exog_names == ols.exog_names
        assert_array_equal(design.with_constant(sample.exog), ols.exog)
        for matrix in ols.exog, sample.exog:
            assert_array_equal(design.without_constant(matrix), sample.exog)
    assert arrays(rows.y, x)[0].exog_names == ["const", "x", "k"]
    with pytest.raises(ValueError, match="has 1 columns"):
        design.without_constant(np.ones((2, 1)))


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + C(g.str.upper()) - 1", "y ~ x:g", "g ~ x"])
@pytest.mark.parametrize("option", ["freq_weights", "var_weights"])
def test_a_level_without_weight_is_absent(build, formula, option):
    rows = make_rows().assign(w=lambda d: (d.g != "a") * d.k)
    (design, sample), (expected, kept) = (build(formula, data, **{option: "w"}) for data in (rows, rows[rows.g != "a"]))
    assert (design.columns, design.variables) == (expected.columns, expected.variables)
    assert design.response.levels == expected.response.levels
    assert sample.index.equals(kept.index) and sample.n_dropped == 0


def test_a_level_without_trials_is_absent():
    rows = make_rows().assign(won=lambda d: d.k * (d.g != "a"), lost=lambda d: d.b * (d.g != "a"))
    ours, expected = (
        NeuralNetRegression.from_formula("won + lost ~ g + x", data, family="binomial", hidden=0).fit().params
        for data in (rows, rows[rows.g != "a"])
    )
    pd.testing.assert_series_equal(ours, expected)


def test_a_class_without_weight_keeps_its_column_in_scikit_learn():
    rows = make_rows()
    x, used = rows[["x"]], rows.g != "a"
    chances = NeuralNetClassifier(0).fit(x, rows.g, sample_weight=used * 1).predict_proba(x)
    expected = NeuralNetClassifier(0).fit(x[used], rows.g[used]).predict_proba(x)
    assert_allclose(chances, np.c_[np.zeros(400), expected], atol=1e-8)
