from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

CONTAINERS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "object with NA": lambda d: d.convert_dtypes().astype(object),
    "text": lambda d: d.assign(x=d.x.map(repr)),
    "decimal": lambda d: d.assign(x=d.x.map(Decimal)),
    "sparse": lambda d: d.astype({"x": "Sparse[float]"}),
    "small integers": lambda d: d.astype({"k": "uint8"}),
    "category": lambda d: d.assign(g=pd.Categorical(d.g, ["unused", "a", "b", "c"])),
    "repeated labels": lambda d: d.set_axis([0] * len(d)),
    "lists": lambda d: d.to_dict("list"),
    "series": lambda d: dict(d.items()) | {"x": d.x.sort_values()},
    "records": lambda d: d.to_dict("records"),
    "structured": lambda d: d.to_records(),
    "polars": pl.from_pandas,
    "polars categorical": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c"])}),
}


@pytest.mark.parametrize("change", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_agree(build, data, change):
    row = np.arange(len(data))
    data = data.assign(x=data.x.mask(row == 1), g=data.g.mask(row == 4), y=data.y.mask(row == 9))
    data["b"] = data.b.astype(object).mask(row == 6, None)
    formula = "y ~ center(x) + g + b + I(k ** 4)"
    (clean, expected), (design, sample) = build(formula, data), build(formula, change(data))
    assert design.columns == clean.columns and sample.n_dropped == 4
    assert_array_equal(sample.exog, expected.exog)
    assert_array_equal(sample.endog, expected.endog)
    new = clean.read(change(data))
    assert_array_equal(new.exog, clean.read(data).exog)
    assert list(np.flatnonzero(new.restore(new.exog[:, 0]).isna())) == [1, 4, 6]


@pytest.mark.parametrize(
    "values, message",
    [
        (["1.5", "2.5", "?"], r"holds '\?'"),
        ([1.5, 2.5, "n/a"], "'n/a'"),
        (["0"] * 19 + ["?"], r"'\?'"),
        (["1,5", "2,5"], "decimal"),
        ([1.0, np.inf], "infinite"),
        ([np.nan], "No row is complete"),
        ([None], "No row is complete"),
        ([1j, 2], "complex"),
        ([{"a": 1}], "containers"),
        (["2020-01-01", "2020-02-01"], "dates or times as text"),
        ([pd.Timestamp("2020"), 3], "should hold dates"),
        ([pd.Timestamp("2020"), pd.Timestamp("2021", tz="UTC")], "without a time zone"),
        ([f"p{i}" for i in range(60)], "identifier"),
    ],
)
def test_bad_columns(build, data, values, message):
    data["bad"] = list(values) * (len(data) // len(values))
    with pytest.raises(ValueError, match=message) as error:
        build("y ~ x + bad", data)
    assert "'bad'" in str(error.value)
    assert build("y ~ x", data)[1].n_dropped == 0


@pytest.mark.parametrize("labels", [["<18", "18-65", ">65"], ["1_1", "1_2", "2_1"], ["0", "low", "high"]])
def test_labels_that_resemble_numbers(build, data, labels):
    assert build("y ~ v", data.assign(v=labels * 20))[0].variables["v"].levels == tuple(sorted(labels))


def test_numerals_are_labels_when_asked(build, data):
    data["v"] = ["01", "2", "3+"] * 20
    for formula, frame in ("y ~ C(v)", data), ("y ~ v", data.astype({"v": "category"})):
        assert build(formula, frame)[0].variables["v"].levels == ("01", "2", "3+")


@given(st.integers(0, 10_000))
def test_one_mask_serves_everything(build, make_data, seed):
    rng, data = np.random.default_rng(seed), make_data()
    for name in "yxgw":
        data[name] = data[name].mask(rng.random(len(data)) < 0.1)
    before, chosen = data.copy(), data.z > -1
    row_data = {"var_weights": data.w.sample(frac=1, random_state=seed), "offset": data.z.to_numpy(), "exposure": "k"}
    _, sample = build("y ~ x + g", data, chosen.sort_index(), **row_data)
    kept = data[chosen].dropna()
    assert sample.index.equals(kept.index) and sample.n_dropped == chosen.sum() - len(kept)
    found = np.c_[sample.endog, sample.exog[:, -1], sample.var_weights, sample.offset, sample.exposure]
    assert_array_equal(found, kept[list("yxwzk")])
    for groups in "k", data.k.sort_values(), data.k.to_numpy(), list(kept.k):
        assert_array_equal(sample.align(groups, "groups"), kept.k)
    rows = rng.integers(len(kept), size=20)
    part = sample.take(rows)
    assert_array_equal(np.c_[part.offset, part.variables.x, part.align("k", "by")], kept.iloc[rows][list("zxk")])
    pd.testing.assert_frame_equal(data, before)


def test_rows_outside_the_subset_cannot_fail(build, data):
    data["x"] = data.x.astype(object).mask(data.g == "c", "?")
    design, sample = build("y ~ x + g", data, data.index[data.g != "c"])
    assert design.columns == ("g[T.b]", "x") and sample.n_dropped == 0


@pytest.mark.parametrize(
    "options, message",
    [
        (lambda d: {"freq_weights": -d.w}, "freq_weights must not be negative"),
        (lambda d: {"var_weights": 0 * d.w}, "zero weight in var_weights"),
        (lambda d: {"exposure": 0 * d.w}, "exposure must be positive"),
        (lambda d: {"offset": d.w / 0}, "'offset' holds infinite"),
        (lambda d: {"offset": "ww"}, "offset: .* 'ww'"),
        (lambda d: {"offset": "g"}, "'offset' should hold numbers"),
        (lambda d: {"offset": np.ones(5)}, "offset has shape"),
        (lambda d: {"offset": d.w.reset_index(drop=True)}, "index of offset"),
        (lambda d: {"offset": d.w.set_axis([100] * 60)}, "offset cannot be aligned"),
        (lambda d: {"offset": d.w.mask(d.b), "missing": "none"}, r"'offset' \(30 of 60"),
        (lambda d: {"missing": "omit"}, "missing must be"),
        (lambda d: {"subset": d.x < 0}, "subset chooses no rows"),
        (lambda d: {"subset": [True, False]}, "subset has shape"),
        (lambda d: {"subset": [1, 2]}, "subset must be"),
        (lambda d: {"subset": [100, 100]}, "subset repeats"),
    ],
)
def test_bad_options(build, data, options, message):
    with pytest.raises(ValueError, match=message):
        build("y ~ x", data, **options(data))


def test_bad_data(build, data):
    for frame, message in [
        (data.iloc[:0], "no rows"),
        (data.rename(columns={"z": "x"}), "several columns named 'x'"),
        (data.assign(y="p"), "'y' has only one class"),
        (data.to_numpy(), "must be a frame"),
        ({"y": [1, 2], "x": [1]}, "'x' has 1 values"),
    ]:
        with pytest.raises(ValueError, match=message):
            build("y ~ x", frame)
    with pytest.raises(ValueError, match="groups is missing in 30"):
        build("y ~ x", data)[1].align(data.g.mask(data.b), "groups")


def test_sample_is_one_matrix_of_its_own(build, data):
    data["g"] = data.g.astype("category")
    _, sample = build("y ~ x + g + np.exp(z)", data, offset="w")
    assert np.shares_memory(sample.variables.x.to_numpy(), sample.exog)
    before, groups = sample.take(np.arange(60)), data.k.to_numpy().copy()
    data.loc[:, list("yxzw")] = 0.0
    data.loc[:, "g"] = "a"
    data["k"] = 0
    pd.testing.assert_frame_equal(sample.variables, before.variables)
    assert_array_equal(np.c_[sample.endog, sample.offset], np.c_[before.endog, before.offset])
    assert_array_equal(sample.align("k", "groups"), groups)


def test_arrays(arrays, data):
    x = data[["x", "z"]].to_numpy()
    for exog in (
        x,
        x.tolist(),
        x.astype(object),
        np.c_[np.ones(60), x],
        np.c_[x, np.ones(60)],
        pl.DataFrame(x).to_numpy(),
    ):
        design, sample = arrays(data.y.to_numpy(), exog)
        assert design.columns == ("x1", "x2") and design.response.names == ("y",) and not sample.labelled
        assert_array_equal(sample.exog, x)
    assert arrays(x, x[:, 0])[0].response.names == ("y1", "y2")
    assert arrays(list(data.g), data.x)[0].response.levels == ("a", "b", "c")
    assert arrays(data.y, None)[1].exog.shape == (60, 0)
    assert arrays(data.y, np.ma.masked_less(x, 0), "drop")[1].n_dropped == (data.z < 0).sum()


def test_frames_without_a_formula(arrays, build, data):
    design, sample = arrays(data.y.sort_values(), data.drop(columns="y").assign(const=1.0), var_weights="w")
    dotted, expected = build("y ~ .", data, var_weights="w")
    assert design.columns == dotted.columns and sample.labelled
    assert_array_equal(np.c_[sample.endog, sample.exog], np.c_[expected.endog, expected.exog])


@pytest.mark.parametrize(
    "pair, message",
    [
        (lambda d: (d.y.reset_index(drop=True), d[["x"]]), "index of endog"),
        (lambda d: (d.y[:5], d[["x"]]), "endog has 5 rows, but exog has 60"),
        (lambda d: (d.y, np.zeros((60, 2, 2))), "exog must be"),
        (lambda d: (None, d.x), "endog must be"),
        (lambda d: ([1, 2], [[1, 2], [3]]), "'x1' holds lists"),
        (lambda d: (d.y, np.c_[np.ones(60), d.x.mask(d.b)]), r"'x1' \(30 of 60.*missing='drop'"),
    ],
)
def test_bad_arrays(arrays, data, pair, message):
    with pytest.raises(ValueError, match=message):
        arrays(*pair(data))
