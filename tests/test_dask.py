"""Rows on Dask give what the same rows do in memory, from a pilot that holds a small share of them."""

import contextlib
import copy
import datetime
import itertools
import logging
import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from nnstat import NeuralNetRegression, compare
from nnstat._util import blocks
from nnstat.data import partitioned
from nnstat.design.distributed import partitions, pilot

model = NeuralNetRegression.from_formula
ROWS = 6000


@pytest.fixture(autouse=True)
def small_pilot(monkeypatch):
    monkeypatch.setattr(pilot, "MOST_ROWS", 1000)
    monkeypatch.setattr(partitions, "_CHUNK_CELLS", 8000)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    """Sorted, with a rare level, a rare flag and gaps that only the last partition has."""
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"a": np.sort(rng.uniform(-3, 3, ROWS)), "b": rng.lognormal(size=ROWS), "flag": 0})
    d = d.assign(g=rng.choice(list("pq"), ROWS), site=rng.integers(0, 40, ROWS), w=rng.integers(0, 3, ROWS))
    d.loc[ROWS - 30 : ROWS - 25, "g"], d.loc[ROWS - 40 : ROWS - 38, "flag"] = "r", 1
    d["mean"] = np.sin(2 * d.a) + 0.5 * np.log(d.b) + (d.g == "q")
    d["y"] = d["mean"] + rng.normal(0, 0.3, 40)[d.site] + rng.normal(size=ROWS)
    d["count"] = rng.poisson(np.exp(d["mean"] / 2) * (1 + d.w))
    d["kind"] = np.array(list("uvw"))[np.digitize(d.y + rng.normal(size=ROWS), [-0.5, 1])]
    d.loc[ROWS - 10 :, "b"], d.loc[ROWS - 3 :, "g"] = np.nan, "lost"
    return d.assign(years=1.0 + d.w, late=d.a > -1).set_axis(np.arange(ROWS) * 2)


@pytest.fixture(scope="module")
def rows(data):
    return dd.from_pandas(data, npartitions=3)


@pytest.fixture(scope="module")
def fits(data, rows):
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(pilot, "MOST_ROWS", 1000)
        return [model("y ~ a + np.log(b) + g", each, hidden=0).fit() for each in (rows, data)]


def assert_same(there, here, rtol=1e-6):
    assert (there.nobs, there.model.n_dropped) == (here.nobs, here.model.n_dropped)
    assert list(there.params.index) == list(here.params.index)
    assert_allclose([there.params, there.bse], [here.params, here.bse], rtol=rtol, atol=1e-8)
    assert_allclose([there.llf, there.llnull], [here.llf, here.llnull], rtol=rtol)


@pytest.mark.parametrize(
    "formula, options, settings",
    [
        ("y ~ a * g + flag + np.log(b) + C(site // 39)", {}, {"cov_type": "HC3"}),
        ("y ~ a + b", {"freq_weights": "w", "subset": "late"}, {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}),
        ("y ~ a + C(g.str.upper()) - 1", {}, {}),
        ("count ~ a + I(w & 1)", {"family": "negative_binomial", "exposure": "years"}, {}),
        ("kind ~ a + b", {}, {}),
    ],
)
def test_linear_models_are_exact(data, rows, formula, options, settings):
    there, here = (model(formula, each, hidden=0, **options).fit(**settings) for each in (rows, data))
    assert len(there.analysis.pilot) < 1600
    assert_same(there, here, rtol=1e-5)


def test_kept_gaps(data):
    """The pilot's median fills them, which moves only the weight of their own column."""
    gaps = data.assign(g=data.g.mask(data.site == 3))
    there, here = (model("y ~ b + g", each, hidden=0, missing="keep").fit() for each in (dd.from_pandas(gaps, 3), gaps))
    assert there.nobs == ROWS
    assert_allclose(there.fittedvalues.compute(), here.fittedvalues, atol=1e-8)


@pytest.mark.filterwarnings("error")
def test_rare_events_are_not_taken_for_separation(data):
    row = np.arange(ROWS)
    rare = data.assign(event=np.isin(row, [700, 2100, 2500, 3900, 5200]), g=np.where(row % 100, "common", "rare"))
    rare.loc[rare.index[[1234, 4321]], "event"] = True
    assert_same(*(model("event ~ a + g", each, hidden=0).fit() for each in (dd.from_pandas(rare, 3), rare)), rtol=1e-5)


def test_many_clusters_take_several_passes(data, rows, monkeypatch):
    monkeypatch.setattr(partitioned, "_CLUSTER_CELLS", 40)
    settings = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
    assert_same(*(model("y ~ a", each, hidden=0).fit(**settings) for each in (rows, data)))


def test_random_intercepts(data, rows):
    there, here = (model("y ~ a + random(site)", each, hidden=0).fit() for each in (rows, data))
    assert_allclose(there.random_variances["site"], here.random_variances["site"], rtol=0.01)
    assert_allclose([there.params, there.bse], [here.params, here.bse], rtol=0.01)


def test_a_network_is_finished_on_all_the_rows(data, rows):
    there, here = (model("y ~ a + b", each, hidden=3, penalty=0.1).fit() for each in (rows, data))
    assert there.converged and there.ssr < here.ssr * 1.005


def test_effects_and_summary(fits):
    there, here = fits
    for options in {}, {"by": "w"}, {"at": {"a": [0, 1]}, "method": "dyex"}:
        assert_allclose(*(fit.get_margeff(**options).summary_frame() for fit in fits), rtol=1e-5, atol=1e-9)
    assert_allclose(*(fit.partial_dependence("b", values=[1, 2]) for fit in fits), rtol=1e-6)
    assert str(there.summary()).split("matters")[0] == str(here.summary()).split("matters")[0]


def test_a_group_that_the_pilot_lacks(data):
    marked = data.assign(z=np.arange(ROWS) == 4000)
    there, here = (model("y ~ a * g", each, hidden=0).fit() for each in (dd.from_pandas(marked, 3), marked))
    assert_allclose(there.get_margeff(by="z").margeff, here.get_margeff(by="z").margeff, rtol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}])
def test_corrected_effects(data, rows, settings):
    there, here = (model("y ~ curve(a) + linear(w)", each, hidden=0).fit(**settings) for each in (rows, data))
    ours, theirs = there.get_margeff(), here.get_margeff()
    assert (abs(ours.margeff - theirs.margeff) < 0.3 * theirs.margeff_se).all()
    assert_allclose(ours.margeff_se, theirs.margeff_se, rtol=0.15)


def test_corrected_effects_complete_the_last_descent():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"a": rng.uniform(-3, 3, ROWS), "b": rng.lognormal(size=ROWS)})

    def mean(a):
        return np.exp(np.sin(2 * a) * np.tanh(np.log(d.b)) + 0.2 * a + 0.5)

    fit = model("c ~ a + b", dd.from_pandas(d.assign(c=rng.poisson(mean(d.a))), 2), family="poisson").fit()
    effects, truth = fit.get_margeff(), np.mean(mean(d.a + 1e-6) - mean(d.a)) / 1e-6
    assert effects.margeff["a"] == pytest.approx(truth, abs=3 * effects.margeff_se["a"])


def test_results_for_each_row_are_lazy(fits, data, rows):
    there, here = fits
    known = rows[rows.g != "lost"]
    for lazy, expected in [
        (there.fittedvalues, here.fittedvalues),
        (there.resid_pearson, here.resid_pearson),
        (there.get_prediction().summary_frame(), here.get_prediction().summary_frame()),
        (here.predict(known), here.predict(known.compute())),
        (
            there.get_prediction(known).conf_int().iloc[:, 0],
            here.get_prediction(known.compute()).summary_frame().iloc[:, 2],
        ),
    ]:
        assert isinstance(lazy, dd.Series | dd.DataFrame)
        found = lazy.compute()
        assert found.index.equals(expected.index)
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_a_saved_fit_leaves_the_rows_behind(fits, data):
    there, here = fits
    stored = pickle.loads(pickle.dumps(there))
    assert_allclose(stored.get_prediction(data[:5]).se, here.get_prediction(data[:5]).se, rtol=1e-6)
    with pytest.raises(ValueError, match="training data"):
        stored.predict()
    assert_allclose(copy.deepcopy(there).get_margeff().margeff, here.get_margeff().margeff, rtol=1e-6)


@pytest.mark.parametrize(
    "action, name",
    [
        (lambda fit: fit.bootstrap(), "bootstrap"),
        (lambda fit: fit.get_influence(), "get_influence"),
        (lambda fit: compare({"fit": fit}), "compare"),
        (lambda fit: fit.model.exog, "exog"),
        (lambda fit: fit.model.score_obs(fit.params), "score_obs"),
        (lambda fit: fit.model.fit(cov_type="HAC", cov_kwds={"maxlags": 2}), "HAC"),
        (lambda fit: fit.model.fit(cov_type="cluster", cov_kwds={"groups": ["site", "w"]}), "Two-way"),
        (lambda fit: fit.model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(ROWS)}), "groups must be"),
        (lambda fit: pickle.dumps(NeuralNetRegression.around(fit.analysis.specification)), "before it is fitted"),
    ],
)
def test_what_needs_every_row_is_refused_by_name(fits, action, name):
    with pytest.raises(ValueError, match=name) as error:
        action(fits[0])
    assert "Dask" in str(error.value)


@pytest.mark.parametrize(
    "change, options, message",
    [
        ({"a": np.inf}, {}, "'a' holds infinite"),
        ({"b": -1.0}, {}, r"np.log\(b\) is missing"),
        ({"g": "P"}, {}, "both 'P' and 'p'"),
        ({"w": -1}, {"var_weights": "w"}, "must not be negative"),
        ({}, {"missing": "raise"}, r"'b' \(10 of 6000"),
        ({}, {"offset": np.zeros(ROWS)}, "offset must be a column's name"),
        ({}, {"subset": "w"}, "booleans"),
    ],
)
def test_one_bad_row_is_found(data, change, options, message):
    bad = data.copy()
    for name, value in change.items():
        bad.loc[bad.index[4321], name] = value
    with pytest.raises(ValueError, match=message):
        model("y ~ a + np.log(b) + g", dd.from_pandas(bad, npartitions=3), **options)


@pytest.mark.parametrize("left", ["won + lost", "won + I(tried - won)"])
def test_a_level_without_trials_is_left_out(data, left):
    trials = data.assign(won=data.w * data.late, lost=data.w * (data.b > 1), side=np.where(data.site < 20, "p", "q"))
    trials.loc[(trials.w == 0) & (trials.site == 3), "side"] = "empty"
    trials["tried"] = trials.won + trials.lost
    there, here = (
        model(f"{left} ~ a + side", each, family="binomial", hidden=0).fit()
        for each in (dd.from_pandas(trials, npartitions=3), trials)
    )
    assert list(there.params.index) == ["won:Intercept", "won:side[T.q]", "won:a"] and there.nobs == here.nobs
    assert_allclose(there.params, here.params, rtol=1e-5)


def test_parquet_with_empty_partitions_and_categories_of_their_own(data, tmp_path):
    for place, part in enumerate([data[:3000], data[3000:]]):
        part.astype({"g": "category"}).to_parquet(tmp_path / f"{place}.parquet")
    rows = dd.read_parquet(tmp_path)
    for kept in rows, rows[rows.a > 0.5]:
        assert_same(*(model("y ~ b + g", each, hidden=0).fit() for each in (kept, kept.compute())))


def test_a_lost_worker_costs_time_and_not_the_result(data, rows, tmp_path):
    driver, armed = os.getpid(), tmp_path / "armed"

    def fragile(values):
        """Ends the first worker that calls it, in the middle of a pass."""
        if os.getpid() != driver:
            with contextlib.suppress(FileNotFoundError):
                armed.unlink()
                os._exit(1)
        return 2 * values

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with dask.config.set(scheduler=None), Client(n_workers=1, threads_per_worker=1, **local):
        unfitted = model("y ~ fragile(a) + g", rows, hidden=0)
        armed.touch()
        assert_same(unfitted.fit(), model("y ~ fragile(a) + g", data, hidden=0).fit())
    assert not armed.exists()


BY_SITE = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
_ORDERS = itertools.count()


def reordered(partition):
    """Another order in every pass, as a shuffle gives."""
    return partition.sample(frac=1, random_state=next(_ORDERS))


def restless(frame, count=3):
    return dd.from_pandas(frame, count).map_partitions(reordered, meta=frame[:0])


def of_parts(*parts):
    """Partitions that keep their own dtypes, as files may."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0][:0], verify_meta=False)


def pilot_of(formula, rows):
    sample = model(formula, rows, hidden=0).specification.sample
    return sorted(map(tuple, np.hstack([sample.exog, sample.endog])))


def test_the_same_rows_give_the_same_pilot(data):
    frames = [dd.from_pandas(data, 1), dd.from_pandas(data[::-1].reset_index(), 11), restless(data)]
    first, *others = (pilot_of("y ~ a + flag + g", each) for each in frames)
    assert others == [first, first]


@pytest.mark.parametrize("copies", [30, 1500])
def test_equal_rows_are_sampled_one_by_one(data, copies):
    tiled = pd.concat([data[: ROWS // copies]] * copies, ignore_index=True)
    counts = pd.Series(pilot_of("y ~ a", dd.from_pandas(tiled, 30))).value_counts()
    assert len(counts) > 0.95 * ROWS / copies and 850 < counts.sum() < 1300


def test_other_columns_follow_their_rows(data):
    sample = model("y ~ a + g", restless(data), hidden=0).specification.sample
    assert (sample.align("site", "groups") == data.set_index("y").site[sample.endog[:, 0]]).all()


def test_other_columns_of_equal_rows_stay_together(data):
    few = data[::8].assign(twice=2 * data.site)
    sample = model("late ~ g", restless(few), hidden=0).specification.sample
    sites = sample.align("site", "groups")
    assert sorted(zip(sample.endog[:, 0], sites)) == sorted(zip(few.late, few.site))
    assert (sample.align("twice", "by") == 2 * sites).all()


def test_groups_on_files_that_are_fused(data, tmp_path):
    dd.from_pandas(data[:900], 9).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    rows = rows[rows.b > 0.5]
    there, here = (model("y ~ a * b", each, hidden=0).fit(**BY_SITE) for each in (rows, rows.compute()))
    assert_same(there, here)
    assert_allclose(there.get_margeff(by="g").margeff, here.get_margeff(by="g").margeff, rtol=1e-6)
    assert there.linearity_test().pvalue == pytest.approx(here.linearity_test().pvalue, rel=1e-4)
    assert len(there.resid_quantile.compute()) == here.nobs


@pytest.mark.parametrize(
    "start, dtype",
    [(0, "float64"), (0, "str"), (0, "category"), (0, "Int64"), (0, "object"), (2**62, "uint64"), (2**62, "str")],
)
def test_a_label_is_one_whatever_its_dtype(data, start, dtype):
    whole = data[:900].assign(site=data.site[:900] % 12 + start)
    rows = of_parts(whole[:300], whole[300:600].astype({"site": dtype}), whole[600:])
    there, here = (model("y ~ a * g", each, hidden=0).fit(**BY_SITE) for each in (rows, whole))
    assert_same(there, here)
    assert_allclose(there.get_margeff(by="site").margeff, here.get_margeff(by="site").margeff, rtol=1e-6)
    assert_allclose(*(model("y ~ a + C(site)", each, hidden=0).fit().params for each in (rows, whole)), rtol=1e-6)
    assert_same(*(model("y ~ a + random(site)", each, hidden=0).fit() for each in (rows, whole)), rtol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d[:200],
        lambda d: d.assign(y=np.nan),
        lambda d: d.assign(y=d.y.to_numpy()[::-1]),
        lambda d: d.assign(a=d.a.mask(d.index == 10, 0)),
        lambda d: d.assign(site=d.site.to_numpy()[::-1]),
    ],
)
def test_files_that_have_changed_are_refused(data, tmp_path, change):
    dd.from_pandas(data, 2).to_parquet(tmp_path)
    fit = model("y ~ a", dd.read_parquet(tmp_path), hidden=0).fit(**BY_SITE)
    dd.from_pandas(change(data), 2).to_parquet(tmp_path)
    for action in lambda: fit.llf, lambda: fit.resid, lambda: fit.get_margeff(by="w"):
        with pytest.raises(ValueError, match="files have changed"):
            action()


def test_rounding_that_varies_by_pass_is_no_change(data):
    def jittered(partition):
        return partition.assign(a=partition.a * (1 + next(_ORDERS) % 3 * 2e-16))

    rows = dd.from_pandas(data, 2).map_partitions(jittered, meta=data[:0])
    assert_same(*(model("y ~ a", each, hidden=0).fit(**BY_SITE) for each in (rows, data)))


@pytest.mark.parametrize("formula, family", [("y ~ a + kind", None), ("kind ~ a", None), ("w ~ a", "ordinal")])
def test_unknown_categories_are_sorted(data, formula, family):
    name = "w" if family else "kind"
    falling = data.sort_values(name, ascending=False, ignore_index=True)
    frames = (each.astype({name: "category"}) for each in (dd.from_pandas(falling, 7), falling))
    assert_same(*(model(formula, each, hidden=0, family=family).fit() for each in frames), rtol=1e-4)


def test_categories_that_files_declare_are_kept(data, tmp_path):
    declared = data.astype({"kind": pd.CategoricalDtype(list("wuv"))}).sort_values("kind", ignore_index=True)
    dd.from_pandas(declared, 4).to_parquet(tmp_path)
    assert_same(*(model("y ~ kind", each, hidden=0).fit() for each in (dd.read_parquet(tmp_path), declared)))


@pytest.mark.parametrize(
    "levels",
    [
        ["no", "yes"],
        [False, True],
        [3, 2**60 + 1],
        [0.5, 1.5],
        [datetime.date(2020, 1, day) for day in (1, 2)],
        pd.date_range("2020", periods=2),
    ],
)
def test_lazy_classes_go_to_parquet(data, tmp_path, levels):
    classes = data[["a", "b"]].assign(kind=pd.Categorical.from_codes((data.y > 0).astype(int), levels))
    classes.iloc[:2000, 1] = np.nan
    rows = dd.from_pandas(classes, 3)
    fit = model("kind ~ a + b", rows, hidden=0).fit()
    for place, lazy in enumerate([fit.predict(rows, which="class"), fit.predict(which="class")]):
        assert lazy.compute().dtype == lazy.dtype
        lazy.to_frame("kind").to_parquet(tmp_path / str(place))
        found = pd.read_parquet(tmp_path / str(place)).kind
        assert found.dropna().tolist() == fit.predict(classes, which="class").dropna().tolist()


@pytest.mark.parametrize("formula, option", [("y ~ a", "weights"), ("late ~ b", "trials")])
def test_lazy_predictions_read_a_column_that_the_model_did_not(data, formula, option):
    there, here = (model(formula, each, hidden=0).fit() for each in (restless(data), data))
    found, expected = (fit.get_prediction(**{option: "years"}).summary_frame() for fit in (there, here))
    assert_allclose(found.compute().sort_index(), expected, rtol=1e-5)


@pytest.mark.parametrize("place", ["memory", "divided", "copies"])
def test_quantile_residuals_of_equal_rows_are_independent(monkeypatch, place):
    monkeypatch.setattr(blocks, "PASS_ROWS", 4000)
    tiled = pd.DataFrame({"x": np.tile([0, 0, 1, 1], 4000), "events": np.tile([0, 1, 0, 0, 0, 0, 0, 1], 2000)})
    rows = {"memory": tiled, "divided": dd.from_pandas(tiled, 2), "copies": of_parts(*[tiled[:4000]] * 4)}[place]
    fit = model("events ~ x", rows, hidden=0, family="poisson").fit()
    first, again = (np.asarray(fit.resid_quantile) for _ in range(2))
    assert (first == again).all() and len(np.unique(first)) == len(tiled)
    stretches = first[tiled.events == 0].reshape(4, -1)
    assert np.abs(np.corrcoef(stretches) - np.eye(4)).max() < 0.07


def test_quantile_residuals_follow_their_rows(data):
    fit = model("count ~ a", restless(data), hidden=0, family="poisson").fit()
    first, again = (fit.resid_quantile.compute().sort_index() for _ in range(2))
    assert first.equals(again)
    last = fit.resid_quantile.partitions[2].compute()
    assert last.equals(first[last.index])
