"""Columns of polars, Arrow and plain lists are read as in pandas, and other libraries get the rows that they expect."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

from nnstat import NeuralNetRegression
from nnstat.design.frames.contents import label_hashes

model = NeuralNetRegression.from_formula
ROWS = 240
GRADES = ["low", "mid", "high"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    d = pd.DataFrame({"x": rng.normal(size=ROWS), "herd": rng.integers(0, 12, ROWS)})
    d["y"] = d.x + rng.normal(size=12)[d.herd] + rng.normal(size=ROWS)
    return d.assign(grade=pd.Categorical.from_codes(np.digitize(d.y, [-1, 1]), GRADES, ordered=True))


CONTAINERS = {
    "polars": lambda columns: pl.DataFrame(columns),
    "polars UInt64": lambda columns: pl.DataFrame(columns, schema_overrides={"id": pl.UInt64}),
    "polars Int128": lambda columns: pl.DataFrame(columns, schema_overrides={"id": pl.Int128}),
    "Int64": lambda columns: columns | {"id": pd.array(columns["id"], "Int64")},
    "UInt64": lambda columns: columns | {"id": pd.array(columns["id"], "UInt64")},
    "Arrow in pandas": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow array": lambda columns: columns | {"id": pa.array(columns["id"])},
    "Arrow dictionary": lambda columns: columns | {"id": pa.array(columns["id"]).dictionary_encode()},
    "list with NaN": lambda columns: columns | {"id": [np.nan if each is None else each for each in columns["id"]]},
    "records": lambda columns: [dict(zip(columns, row)) for row in zip(*columns.values())],
}


@pytest.mark.parametrize("term", ["C(id)", "random(id)"])
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_long_ids_survive_a_gap(data, container, term):
    ids = [2**62 + herd for herd in data.herd.tolist()]
    columns = {"x": data.x.tolist(), "y": data.y.tolist(), "id": [None, *ids[1:]]}
    complete = data.assign(id=ids)[1:]
    expected = model(f"y ~ x + {term}", complete, hidden=0).fit().fittedvalues
    fit = model(f"y ~ x + {term}", container(columns), hidden=0).fit()
    assert_allclose(fit.predict(complete), expected, atol=1e-6)
    assert_allclose(np.asarray(fit.predict(container(columns)))[1:], expected, atol=1e-6)


@pytest.mark.parametrize("formula", ["grade ~ x", "y ~ grade", "y ~ I(grade > 'low')"])
@pytest.mark.parametrize("library", ["Arrow", "polars"])
def test_a_declared_order_is_kept(data, library, formula):
    if library == "Arrow":
        frame = pa.table(data).to_pandas(types_mapper=pd.ArrowDtype)
    else:
        frame = pl.DataFrame(data.to_dict("list"), schema_overrides={"grade": pl.Enum(GRADES)})
    assert_series_equal(*(model(formula, each, hidden=0).fit().params for each in (frame, data)))


def test_a_dictionary_without_an_order_is_sorted(data):
    labels = data.grade.astype(str)
    fit = model("y ~ grade", {"y": data.y, "grade": pa.array(labels.tolist()).dictionary_encode()}, hidden=0).fit()
    assert list(fit.params.index) == ["y:Intercept", "y:grade[T.low]", "y:grade[T.mid]"]


def test_chunks_that_disagree_on_the_order_are_refused():
    chunks = [pa.DictionaryArray.from_arrays([0, 1, 0], order, ordered=True) for order in (["a", "b"], ["b", "a"])]
    with pytest.raises(ValueError, match="categories disagree"):
        model("y ~ grade", {"y": np.arange(6.0), "grade": pa.chunked_array(chunks)})


@pytest.mark.parametrize("dtype", ["uint64", "float64", "Int64", "int64[pyarrow]", "category", "str", "object"])
def test_a_label_has_one_hash_in_every_dtype(dtype):
    labels = pd.Series([0, 7, 2**53, 2**60 + 2048])
    assert (label_hashes(labels.astype(dtype), "id") == label_hashes(labels, "id")).all()


def test_other_labels_have_other_hashes():
    labels = [7, "07", "7.0", 1.1, "1.10", 2**62, 2**62 + 1, -1, 2**64 - 1, 2**100 + 1, 2**100 + 4097, "", None]
    assert len(set(label_hashes(np.array(labels, object), "id"))) == len(labels)


@pytest.mark.parametrize("plot", [sm.graphics.plot_leverage_resid2, sm.graphics.influence_plot])
@pytest.mark.parametrize("option", ["var_weights", "freq_weights"])
def test_plots_of_influence_leave_out_rows_of_no_weight(data, plot, option):
    weighted = data.assign(w=1.0 * (data.herd > 3))
    drawn = []
    for frame in weighted, weighted[weighted.w > 0]:
        axis = Figure().subplots()
        plot(model("y ~ x", frame, hidden=0, **{option: "w"}).fit(), ax=axis)
        drawn.append({text.get_text(): text.xy for text in axis.texts})
    assert drawn[0].keys() == drawn[1].keys() and len(drawn[0]) > 3
    assert_allclose(list(drawn[0].values()), list(drawn[1].values()), rtol=1e-5)
