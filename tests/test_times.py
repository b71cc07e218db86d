"""Dates, times and durations as inputs."""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nnstat
from nnstat import NeuralNetRegression
from nnstat.sklearn import NeuralNetRegressor

formula = NeuralNetRegression.from_formula
DAY = pd.Timedelta(days=1)
EPOCH = pd.Timestamp("1970")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"days": 18_262.0 + rng.permutation(730)[:300], "x": rng.normal(size=300)})
    rows["y"] = np.sin(rows.days / 100) + 0.5 * rows.x + rng.normal(0, 0.3, 300)
    return rows.assign(t=EPOCH + rows.days * DAY)


@pytest.fixture(scope="module")
def fits(data):
    return formula("y ~ x + t", data).fit(), formula("y ~ x + t", data.assign(t=data.days)).fit()


SPELLINGS = {
    "seconds": lambda t: t.astype("datetime64[s]"),
    "zoned": lambda t: t.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
    "dates": lambda t: t.dt.date,
    "periods": lambda t: t.dt.to_period("D"),
    "durations": lambda t: t - EPOCH,
    "Arrow dates": lambda t: t.astype("date32[pyarrow]"),
    "Arrow zoned": lambda t: t.dt.tz_localize("UTC").astype("timestamp[ms, tz=Asia/Tokyo][pyarrow]"),
    "Arrow durations": lambda t: (t - EPOCH).astype("duration[s][pyarrow]"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_kind_of_time_is_its_days(data, spell, tmp_path):
    rows = data.assign(t=spell(data.t.mask(data.index == 0)))
    fit = formula("y ~ x + t", rows, hidden=0).fit()
    counted = formula("y ~ x + days", data[1:], hidden=0).fit()
    assert_allclose(fit.params, counted.params)
    fit.save(tmp_path / "fit")
    assert_allclose(nnstat.load(tmp_path / "fit").predict(rows), np.r_[np.nan, counted.fittedvalues])
    curve = fit.partial_dependence("t")
    assert_allclose(fit.partial_dependence("t", values=curve.index), curve)
    assert_allclose(curve, counted.partial_dependence("days"))


def test_answers_are_those_of_days_and_are_given_in_dates(fits):
    dated, counted = fits
    for options in {}, {"at": "mean"}, {"at": "median"}, {"at": "zero"}:
        assert_allclose(dated.get_margeff(**options).margeff, counted.get_margeff(**options).margeff)
    curve = dated.partial_dependence("t", values=["2020-06-01", pd.Timestamp("2021")], reference="2020-06-01")
    assert curve.index.equals(pd.DatetimeIndex(["2020-06-01", "2021-01-01"]))
    assert_allclose(curve, counted.partial_dependence("t", values=[18_414, 18_628], reference=18_414))
    change = dated.contrast({"t": "2021-01-01"}, {"t": "2020-06-01"})
    assert change.margeff.iloc[0] == pytest.approx(curve["mean"].iloc[1], abs=0.01)
    quarters = dated.get_margeff(variables="x", by="t").margeff.index.get_level_values("t")
    assert len(quarters) == 4 and pd.Timestamp("2020-02-01") in quarters[0]
    assert np.isnan(dated.get_margeff(method="dyex").margeff["t"])
    assert "# t is in days since 1970-01-01" in dated.equation() and "per day" in str(dated.summary())


def test_axes_show_times(fits, data):
    axis = fits[0].plot_effects("t", residuals=True, reference="2020-06-01").axes[0]
    assert {"2021"} <= {tick.get_text() for tick in axis.get_xticklabels()}
    assert axis.convert_xunits(pd.Timestamp("2020-06-01")) == 18_414
    legend = fits[0].plot_effects("x", by="t", residuals=True).legends[0]
    assert legend.get_texts()[0].get_text().startswith("t = 2020-01-")
    clock = data.assign(t=(EPOCH + (data.days - 18_262) / 731 * DAY).dt.time)
    axis = formula("y ~ x + t", clock, hidden=0).fit().plot_surface("x", "t").axes[0]
    assert "12:00:00" in {tick.get_text() for tick in axis.get_yticklabels()}
    plt.close("all")


def test_time_zones(data):
    rows = data.assign(t=data.t.dt.tz_localize("Europe/Paris"))
    fit = formula("y ~ curve(t) + x", rows).fit()
    expected = fit.predict(rows)
    assert_allclose(fit.predict(rows.assign(t=rows.t.dt.tz_convert("Asia/Tokyo"))), expected)
    assert_allclose(fit.predict(rows.assign(t=data.t.astype(str))), expected)
    assert_allclose(fit.predict(pl.from_pandas(rows)), expected)
    assert str(fit.partial_dependence("t").index.tz) == "Europe/Paris"
    with pytest.raises(ValueError, match="'t' should hold dates with a time zone"):
        fit.predict(data)


@pytest.mark.parametrize(
    "value, message",
    [(2020, "It holds 2020"), ("03/04/2020", "year first"), (DAY, "should hold dates"), ("2020-13-45", "'t' should")],
)
def test_new_values_must_be_times(fits, value, message):
    with pytest.raises(ValueError, match=message):
        fits[0].predict({"x": [0], "t": [value]})
    with pytest.raises(ValueError, match=message):
        fits[0].get_margeff(at={"t": value})


def test_code_sees_days_where_it_computes_and_times_elsewhere(data):
    rows = data.assign(t=data.t.dt.tz_localize("Europe/Paris"))
    rows["end"] = rows.t + (np.exp(rows.x) * DAY).dt.round("s")
    text = "y ~ np.log(end - t) + I(t >= '2021-01-01') + t.dt.day_of_week + I(end - start)"
    start = pd.Timestamp("2020", tz="UTC")
    fit = formula(text, rows, hidden=0).fit()
    expected = np.c_[data.t >= "2021", rows.x, data.t.dt.day_of_week, (rows.end - start) / DAY]
    assert_allclose(fit.model.exog[:, 1:], expected, atol=1e-3)
    slope = (fit.params.iloc[2] / np.exp(rows.x)).mean() + fit.params.iloc[4]
    assert fit.get_margeff().margeff["end"] == pytest.approx(slope, rel=1e-2)
    months = formula("y ~ C(t.dt.quarter)", rows, hidden=0).fit()
    assert_allclose(months.get_margeff().margeff, months.params[1:])
    assert len(months.partial_dependence("t")) >= 4


def test_seasons_gaps_dask_and_scikit_learn(data, fits):
    seasons = formula("y ~ x + curve(t, period=628)", data).fit()
    assert_allclose(seasons.predict(data.assign(t=data.t + 628 * DAY)), seasons.fittedvalues, atol=1e-8)
    gappy = data.assign(t=data.t.mask(data.index < 20))
    assert "y:t[missing]" in formula("y ~ x + t", gappy, hidden=0, missing="keep").fit().params
    lazy = formula("y ~ x + t", dd.from_pandas(data, 3)).fit()
    assert_allclose(lazy.predict(dd.from_pandas(data, 2)).compute(), fits[0].fittedvalues, atol=1e-6)
    estimator = NeuralNetRegressor().fit(data[["x", "t"]], data.y)
    assert_allclose(estimator.predict(data[["x", "t"]]), fits[0].fittedvalues, atol=1e-6)


def test_a_cycle_beside_a_trend_is_no_part_of_its_slope(data):
    rows = data.assign(y=0.01 * data.days + (data.t.dt.day_of_week > 4) + data.x / 10)
    effects = formula("y ~ linear(t) + curve(t, period=7)", rows).fit().get_margeff()
    assert effects.margeff["t"] == pytest.approx(0.01, abs=1e-4)
    assert effects.margeff_se["t"] < 1e-4


def test_a_period_in_hours_is_refused(data):
    with pytest.raises(ValueError, match="period of a time is in days"):
        formula("y ~ curve(clock, period=24)", data.assign(clock=data.days % 24 * pd.Timedelta(hours=1)))


def test_the_summary_tells_of_held_factors_and_of_dates_out_of_order(data):
    def notes(rows):
        model = formula("y ~ t + C(t.dt.day_of_week)", rows, hidden=0)
        return " ".join(str(model.fit(cov_type="HAC", cov_kwds={"maxlags": 3}).summary()).split())

    assert "Sort by time" in notes(data)
    in_order = notes(data.sort_values("t"))
    assert "Sort by time" not in in_order
    assert "holds C(t.dt.day_of_week) fixed" in in_order


def test_too_many_groups_are_refused_before_any_work(fits, data):
    for ask in (fits[1].plot_effects, fits[1].partial_dependence):
        with pytest.raises(ValueError, match="makes 300 curves"):
            ask("x", by="t")
