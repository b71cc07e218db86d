import copy
import pickle
import runpy
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_array_equal

from nnstat.design import Design, Sample

FORMULA = "y ~ bs(x, knots=knots) + te(cr(x, df=3), cc(z, df=3)) + standardize(z) + np.log(w) + C(g, Sum) + b"


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def test_records_are_plain_and_hold_no_rows(build, make_data):
    data = make_data(300).assign(secret="confidential")
    design, sample = build(FORMULA, data, names={"knots": [2.0], "x": "confidential", "bs": patsy.bs})
    plain = str | int | float | np.ndarray | np.generic | None
    assert all(isinstance(leaf, plain) for leaf in leaves([design.to_record(), sample.to_record()]))
    assert b"confidential" not in pickle.dumps((design, sample))
    stored = pickle.dumps(design.to_record())
    assert sum(value.tobytes() in stored for value in data[list("yxzw")].to_numpy().ravel()) < 10


def test_new_process(build, data, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "own_inner.py").write_text("def double(v): return 2 * v")
    (tmp_path / "code" / "own_outer.py").write_text("import own_inner\ndef bend(v): return own_inner.double(v) ** 2")
    monkeypatch.syspath_prepend(tmp_path / "code")
    names = {"knots": [2.0], "bend": __import__("own_outer").bend, "shift": lambda v: v + 1}
    names["xml"] = __import__("xml.sax.saxutils")
    design, sample = build(FORMULA + " + bend(x) + shift(z) + g.map(xml.sax.saxutils.escape)", data, names=names)
    names["knots"][0] = 2.5
    (tmp_path / "saved").write_bytes(pickle.dumps((design.to_record(), data, sample.exog)))
    script = (
        "import pickle; from nnstat.design import Design; record, data, exog = pickle.load(open('saved', 'rb'));"
        "assert (Design.from_record(record).read(data).exog == exog).all()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "body, message",
    [
        ("v + frame.x.iloc[0]", "DataFrame of 60 rows"),
        ("v + column[0]", "ndarray of 60 rows"),
        ("v + longer.max()", "Series of 120 rows"),
        ("v + lock.locked()", "lock"),
    ],
)
def test_functions_that_cannot_be_stored(build, data, tmp_path, body, message):
    (tmp_path / "script.py").write_text(f"def tweak(v): return {body}")
    script = {"frame": data, "column": data.x.to_numpy(), "longer": data.x.repeat(2), "lock": threading.Lock()}
    names = runpy.run_path(str(tmp_path / "script.py"), script)
    design, sample = build("y ~ tweak(x)", data, names={"tweak": names["tweak"]})
    assert_array_equal(copy.deepcopy(design).read(data).exog, sample.exog)
    with pytest.raises(ValueError, match=f"Cannot store 'tweak'.*{message}"):
        design.to_record()


def test_users_stateful_transform(build, data):
    class FromLowest:
        def memorize_chunk(self, v):
            self.low = v.min()

        def memorize_finish(self):
            pass

        def transform(self, v):
            return v - self.low

    design, _ = build("y ~ above(x)", data, names={"above": patsy.stateful_transform(FromLowest)})
    assert Design.from_record(design.to_record()).read({"x": 5}).exog == 5 - data.x.min()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60, name="row"),
        pd.Index([f"r{i}" for i in range(60)]),
        pd.date_range("2020", periods=60, tz="UTC"),
        pd.period_range("2020", periods=60),
        pd.MultiIndex.from_product([range(30), ["a", "b"]], names=["i", "j"]),
    ],
)
def test_sample_round_trip(build, data, index):
    data = data.set_axis(index).assign(x=lambda d: d.x.mask(d.k == 2))
    _, sample = build("y ~ x + g + b + np.exp(z)", data, freq_weights="w")
    stored = Sample.from_record(sample.to_record())
    assert stored.index.equals(sample.index) and stored.index.names == index.names and stored.n_dropped == 15
    pd.testing.assert_frame_equal(stored.variables, sample.variables)
    assert_array_equal(stored.freq_weights, sample.freq_weights)
    assert_array_equal(stored.align(data.k[::-1], "by"), copy.deepcopy(sample).align("k", "by"))
    assert_array_equal(stored.align("g", "by"), sample.align("g", "by"))
    with pytest.raises(ValueError, match="by='k'"):
        stored.align("k", "by")
