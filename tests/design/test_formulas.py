import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nnstat.design import Term, Variable, capture_environment, relearn

FACTORS = [
    *[
        "x",
        "z",
        "g",
        "b",
        "k",
        "C(k)",
        "np.log(x)",
        "center(z)",
        "standardize(x)",
        "I(z>0)",
        "I(x*z)",
        "C(g,Sum)",
        "C(k,Poly)",
        "C(g,Helmert)",
    ],
    "C(g, Treatment('b'))",
    "C(g, levels=['c', 'a', 'b'])",
    "C(g, [[1, 0], [2, 1], [0, 5]])",
    "C(np.sign(z))",
    "I(g == 'a')",
    "standardize(z, ddof=1, center=False)",
    "bs(x, df=4)",
    "bs(center(z), 5, None, 2, True)",
    "cr(x, df=3, constraints='center')",
    "cc(z, df=3)",
    "te(cr(x, df=3), cr(z, df=4), constraints='center')",
]


@given(st.lists(st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3), min_size=1, max_size=4), st.integers(0, 99))
def test_random_formulas_equal_patsy(build, make_data, terms, seed):
    check_against_patsy(build, make_data(seed=seed), " + ".join(map(":".join, terms)))


@pytest.mark.parametrize("right", [*FACTORS, "k + C(k)", "g * b * x", "(x + z + g) ** 2 - x:z", "g / x", "g:b", "1"])
def test_formulas_equal_patsy(build, data, right):
    check_against_patsy(build, data, right)


def check_against_patsy(build, data, right):
    expected = patsy.dmatrix(right, data.astype({"g": object}))
    design, sample = build(f"y ~ {right}", data)
    assert list(design.columns) == expected.design_info.column_names[1:]
    assert [term.name for term in design.terms] == expected.design_info.term_names[1:]
    stored, stored_sample = pickle.loads(pickle.dumps((design, sample)))
    for matrix in sample.exog, stored.matrix(stored_sample.variables), relearn(stored, stored_sample)[1].exog:
        assert_allclose(matrix, expected[:, 1:], atol=1e-10)
    assert_allclose(stored.read(data.iloc[7:2:-1]).exog, expected[7:2:-1, 1:], atol=1e-10)


def test_terms_and_variables(build, data):
    design, sample = build("y ~ x + np.log(x) + C(g, Treatment('b')):z + C(k) + b + d", data.assign(d=data.b * 3))
    assert design.terms[0] == Term("C(k)", (0, 1, 2), ("k",), True)
    assert design.terms[4] == Term("C(g, Treatment('b')):z", (6, 7, 8), ("g", "z"), False)
    assert list(design.variables.values()) == [
        Variable("x", None, False),
        Variable("g", ("b", "a", "c"), True),
        Variable("z", None, False),
        Variable("k", (2, 5, 7, 9), True),
        Variable("b", (False, True), True),
        Variable("d", (0, 3), False),
    ]
    assert list(sample.variables.g) == list(data.g) and list(sample.variables.g.cat.categories) == ["b", "a", "c"]


@pytest.mark.parametrize("right", ["g + x - 1", "0 + g:b", "cr(x, df=3) - 1", "I(b * 1) + I(1 - b) - 1"])
def test_columns_that_span_a_constant(build, data, right):
    linear, sample = build(f"y ~ {right}", data)
    assert (linear.intercept, linear.k_constant) == (False, 1) and not any(term.categorical for term in linear.terms)
    assert_allclose(linear.with_constant(sample.exog), patsy.dmatrix(right, data.astype({"g": object})), atol=1e-12)
    for hidden in None, (2,):
        network, _ = build(f"y ~ {right}", data, hidden=hidden)
        assert network.intercept and network.columns == build(f"y ~ {right} + 1", data)[0].columns


@pytest.mark.parametrize("hidden", [(), None])
def test_columns_that_do_not(build, data, hidden):
    assert build("y ~ x + x:g - 1", data, hidden=hidden)[0].k_constant == 0
    assert build("y ~ x + one - 1", data.assign(one=1), hidden=hidden)[0].intercept


def test_dot(build, data):
    data = data.rename(columns={"z": "a b", "g": "class", "k": "C", "b": "ｘ１"}).assign(when=pd.Timestamp("2020"))
    design, _ = build("np.exp(y) ~ . - when - Q('a b')", data, var_weights="w")
    assert design.columns == ("class[T.b]", "class[T.c]", "ｘ１[T.True]", "x", "C")
    assert build("y ~ C(C)", data)[0].columns[0] == "C(C)[T.5]"
    assert build("y ~ . ** 2", data[["y", "x", "w"]])[0].columns == ("x", "w", "x:w")


def test_dot_does_not_repeat_a_column_that_c_adds(build, data):
    data = data[["y", "x", "k"]]
    for right in ". + C(k)", "C(k) + .", ". - k + C(k)":
        assert build(f"y ~ {right}", data)[0].columns == build("y ~ x + C(k)", data)[0].columns
    assert "k" in build("y ~ . + C(k):x", data)[0].columns


def test_names_are_unique(build, data):
    design, _ = build("y ~ . + np.log(x)", data[["y", "x"]].assign(**{"np.log(x)": data.z, "Intercept": data.w}))
    assert design.columns == ("x", "np.log(x)", "Intercept.1", "np.log(x).1")


def test_long_sums(build):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 601))).add_prefix("v")
    for right in ".", " + ".join(data.columns[1:]):
        assert_array_equal(build(f"v0 ~ {right}", data)[1].exog, data.iloc[:, 1:])


def test_responses(build, data):
    design, sample = build("g ~ x", data.assign(g=pd.Categorical(data.g, ["c", "unused", "b", "a"])))
    assert design.response.levels == ("c", "b", "a")
    assert list(np.take(design.response.levels, sample.endog[:, 0].astype(int))) == list(data.g)
    assert build("I(y > 0) ~ x", data)[0].response.levels == (False, True)
    assert build("C(k) ~ x", data)[0].response.levels == (2, 5, 7, 9)
    design, sample = build("I(y - y.mean()) + b ~ x", data)
    assert design.response.levels is None and design.response.names == ("I(y - y.mean())", "b")
    assert_allclose(sample.endog, np.c_[data.y - data.y.mean(), data.b])


def test_a_factor_with_one_level_is_a_constant_column(build, data):
    design, sample = build("y ~ g + standardize(c)", data.assign(g="a", c=0.1))
    assert design.columns == ("g[a]", "standardize(c)") and not np.ptp(sample.exog, axis=0).any()


def test_code_sees_labels_and_order(build, data):
    data["o"] = pd.Categorical(data.g, ["c", "b", "a"], ordered=True)
    formula = "y ~ C(o, Treatment('a')) + I(o > 'c') + g.map(score) + pd.cut(x, [0, 2, 4])"
    design, sample = build(formula, data, names={"score": {"a": 1, "b": 4, "c": 9}})
    expected = np.c_[data.g == "c", data.g == "b", data.g != "c", data.x > 2, data.g.map({"a": 1, "b": 4, "c": 9})]
    assert_array_equal(sample.exog, expected)
    assert_array_equal(design.read(data.astype({"o": str})).exog, expected)


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y ~ x + zz", "no column 'zz'"),
        ("y ~ x + id", "no column 'id'"),
        ("y ~ . - zz", "no column 'zz'"),
        ("y ~ x + outside", "'outside' is not a column"),
        ("I(y * outside) ~ x", "'outside' is not a column"),
        ("y ~ x + y", "'y' is on both sides"),
        ("x + z", "needs a response"),
        ("y:z ~ x", "must list the responses"),
        ("g + y ~ x", "'g' is categorical"),
        ("y ~ x +", "Cannot read"),
        ("y ~ np.log(x", "Cannot read"),
        ("y ~ x$z", "formula"),
        ("y ~ s(x)", "y ~ x"),
        ("cbind(y, z) ~ x", "successes"),
        ("y ~ x + offset(z)", "offset="),
        ("y ~ log(x)", r"np\.log"),
        ("y ~ as.factor(k)", r"C\(x\)"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ I(round(x).astype(int)^2)", "exclusive or"),
        ("y ~ (x | x)", "a random slope as random"),
        ("Surv(y) ~ x", r"time \+ event"),
        ("y ~ np.log(z)", r"np\.log\(z\) is missing or infinite .* z = -"),
        ("y ~ center(np.log(z))", r"center\(np\.log\(z\)\).*NaN"),
        ("np.log(y) ~ x", r"np\.log\(y\) is missing"),
        ("y ~ I(x * 1e200):I(z * 1e200)", "overflows"),
        ("y ~ x.fillna(0)", "dropped first"),
        ("y ~ C(g, Treatment('q'))", "reference 'q'"),
        ("y ~ C(g, levels=['a', 'b'])", "holds 'c'"),
        ("y ~ C(g, [[1], [2]])", "2 rows"),
        ("y ~ C(g, 'Sum')", "contrast"),
        ("y ~ bs(x, df=10**6)", "at most"),
        ("y ~ C(x)", "identifier"),
        ("y ~ x.mean()", "one value for each"),
        ("y ~ x.sort_values()", "reorders"),
    ],
)
def test_mistakes(build, data, formula, message):
    with pytest.raises(ValueError, match=message):
        build(formula, data, names={"outside": data.w})


@pytest.mark.parametrize(
    "code",
    [
        "I(x-x.mean())",
        "I(x/x.max())",
        "I(x>x.median())",
        "I(x>=x.median())",
        "x.rank()",
        "x.shift()",
        "x.cumsum()",
        "pd.qcut(x,3)",
        "np.minimum(x,x.quantile(.9))",
        "x.groupby(g).transform('mean')",
        "I(x/x.std())",
        "pd.get_dummies(g)",
    ],
)
def test_what_is_not_row_wise_is_refused(build, data, code):
    with pytest.raises(ValueError, match=r"row by row.*center"):
        build(f"y ~ {code}", data)


@pytest.mark.parametrize("name", ["a b", "Sepal.Length", "class", "体重（kg）", "ｘ１", "2020", "a-b", "rate%"])
def test_awkward_names_need_quoting(build, data, name):
    data = data.assign(**{name: data.x, "x1": data.z})
    with pytest.raises(ValueError) as error:
        build(f"y ~ z + {name}", data)
    assert f'Q("{name}")' in str(error.value)
    assert_array_equal(build(f'y ~ Q("{name}")', data)[1].exog[:, 0], data.x)


def test_size_is_checked_with_the_widest_term(build, data):
    calls = []
    build("y ~ x + g * C(k)", data, check_size=lambda *call: calls.append(call))
    assert calls == [(12, "g:C(k)", 6)]


@pytest.mark.parametrize("right", ["C(site, Sum)", ". ** 9"])
def test_size_is_checked_before_anything_large_is_made(build, right):
    def refuse(n_columns, term, width):
        raise OverflowError(n_columns)

    n = 120_000 if "site" in right else 5
    data = {f"v{j}": np.arange(n) for j in range(60)} | {"site": np.arange(n) // 2}
    with pytest.raises(OverflowError):
        build(f"v0 ~ {right}", data, check_size=refuse)


def test_environment_is_that_of_the_public_functions_caller():
    def public(eval_env=0):
        return capture_environment(eval_env).namespace

    def wrapper():
        return public(1)

    marker = object()
    assert public()["marker"] is marker and wrapper()["marker"] is marker and "marker" not in public(-1)
    assert public(patsy.EvalEnvironment([{"a": 1}]))["a"] == 1


def test_relearn_uses_the_fold_alone(build, data):
    design, sample = build("y ~ g + center(x) + bs(z, df=5) + bs(center(w), df=4)", data)
    fold = np.flatnonzero((data.z.abs() < 1) & (data.g != "c") & (data.w < 1.5))
    again, part = relearn(design, sample.take(fold))
    assert again.columns == design.columns and abs(part.exog[:, 2].mean()) < 1e-12
    expected = patsy.bs(data.z.to_numpy()[fold], df=5, lower_bound=data.z.min(), upper_bound=data.z.max())
    assert_allclose(part.exog[:, 3:8], expected, atol=1e-12)
    assert np.isfinite(again.read(data).exog).all()
    assert_array_equal(design.matrix(sample.variables), sample.exog)
