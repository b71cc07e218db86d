"""Survival times with late entry and ties, beside Cox's model and Kaplan and Meier's curve."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import nnstat

N = 1500


def fit(data, **options):
    options = {"family": "survival", "hidden": 0, "entry": "start"} | options
    return nnstat.NeuralNetRegression.from_formula("time + event ~ drug + dose", data, **options).fit()


def patients(recorded=lambda life: life, start=0.0, limit=4.0):
    """Lives from entry, as they are recorded, censored at a limit."""
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"drug": rng.integers(0, 2, N), "dose": rng.normal(size=N), "start": start})
    life = recorded(rng.exponential(3 * np.exp(-0.6 * data.drug - 0.3 * data.dose)))
    return data.assign(time=start + np.minimum(life, limit), event=1 * (life <= limit))


def split(data):
    """Each row as (start, stop] rows of unit length."""
    parts = [data[data.time > start].assign(start=float(start)) for start in range(4)]
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(event=rows.event * (rows.time <= rows.start + 1), time=np.minimum(rows.time, rows.start + 1))


SHARES = np.random.default_rng(6).random(N)
AGES = patients(start=60 + 3 * SHARES)
CASES = {
    "ages": AGES,
    "one early entry": AGES.assign(start=AGES.start.mask(AGES.index == 0, 0)),
    "a gap": patients(start=0.2 * SHARES + 50 * (np.arange(N) % 2), limit=1.0),
    "events at entry": AGES.assign(time=AGES.time.mask(AGES.index % 10 == 0, AGES.start)),
    "visits": patients(np.ceil),
    "censored between visits": patients(np.ceil, limit=6 * SHARES),
    "heaped and exact": patients(lambda life: np.where(SHARES < 0.5, np.ceil(life), life)),
    "a heap at zero": patients(lambda life: np.maximum(life - 1, 0)),
    "calendar years": patients(np.ceil, start=np.floor(1990 + 10 * SHARES)),
    "start and stop": split(patients(np.ceil)),
}


@pytest.mark.parametrize("name", CASES)
def test_ratios_are_coxs_and_chances_are_kaplan_and_meiers(name):
    results = fit(data := CASES[name])
    # Both peers are made to have a row at risk just after its entry, or from time 0 on.
    data = data.assign(start=np.where(data.start == 0, -1, data.start + 1e-9)).query("start < time") + [0, 0, 1, 1, 0]
    cox = sm.PHReg(data.time, data[["drug", "dose"]], status=data.event, entry=data.start, ties="efron").fit()
    assert_allclose(results.params.iloc[:2], cox.params, atol=0.02)
    assert_allclose(results.bse.iloc[:2], cox.bse, rtol=0.03)
    steps, events = np.unique(data.time[data.event == 1], return_counts=True)
    curve = np.cumprod(1 - events / [((data.start < step) & (data.time >= step)).sum() for step in steps])
    for place in np.linspace(0, len(steps) - 1, 7).astype(int):
        chance = results.predict(which=("survival", steps[place] - 1))
        assert chance[CASES[name].start < 1 if name == "start and stop" else slice(None)].mean() == pytest.approx(
            curve[place], abs=0.05
        )


@pytest.mark.parametrize("name", ["ages", "a heap at zero"])
@pytest.mark.parametrize("shift", [-100.3, 1.7e6])
def test_the_origin_of_time_changes_only_labels(name, shift):
    data = CASES[name]
    here = fit(data)
    there = fit(data.assign(start=data.start + shift, time=data.time + shift))
    assert_allclose(there.params, here.params, atol=1e-5)
    expected = here.get_prediction(data[:5]).summary_frame() + np.array([1, 0, 1, 1, 1, 1]) * shift
    assert_allclose(there.get_prediction(data[:5]).summary_frame(), expected, atol=1e-4, rtol=0)
    assert "the first entry" in " ".join(str(there.summary()).split())


def test_times_that_differ_by_rounding_are_tied():
    data = patients(lambda life: np.ceil(life) / 10, limit=0.4)
    years = 2000 + 20 * SHARES
    blurred = data.assign(time=np.where(SHARES < 0.3, data.time.astype("float32"), years + data.time - years))
    assert_allclose(fit(blurred).params, fit(data).params, atol=1e-5)
    assert_allclose(fit(blurred).predict(which=("survival", 0.3)), fit(data).predict(which=("survival", 0.3)), 1e-5)


def test_splitting_and_counting_rows_change_nothing():
    data = CASES["visits"].assign(dose=lambda rows: rows.dose.round())
    counted = data.value_counts().rename("copies").reset_index()
    assert_allclose(fit(split(data)).params, fit(data).params, atol=1e-4)
    assert_allclose(fit(counted, freq_weights="copies").params, fit(data).params, atol=1e-4)


def test_events_at_a_late_entry_are_left_out_and_noted():
    results = fit(data := CASES["events at entry"])
    assert_allclose(results.params, fit(data.query("start < time")).params, atol=1e-4)
    assert "left out" in " ".join(str(results.summary()).split())


@pytest.mark.parametrize("name", ["a gap", "heaped and exact", "a heap at zero", "calendar years"])
def test_the_distribution_agrees_with_itself_and_the_mean(name):
    results = fit(data := CASES[name])
    law = results.get_distribution(data[:3])
    chances = (np.arange(20_000)[:, None] + 0.5) / 20_000
    times = law.ppf(chances)
    assert (law.cdf(times) > chances - 1e-5).all() and (law.cdf(times - 1e-4) < chances + 1e-5).all()
    assert_allclose(times.mean(axis=0), law.mean(), rtol=2e-3)
    assert_allclose(times.var(axis=0), law.var(), rtol=0.02)
    assert_allclose(np.minimum(times, data.time.max()).mean(axis=0), results.predict(data[:3]), rtol=0.01)
    assert results.resid_quantile.std() == pytest.approx(1, abs=0.06)


def test_a_visit_has_a_chance_of_its_own_and_survives_saving():
    file = io.BytesIO()
    (results := fit(CASES["visits"])).save(file, remove_data=True)
    file.seek(0)
    new = CASES["visits"][:4]
    law = nnstat.load(file).get_distribution(new)
    assert_allclose(law.pmf(2), law.sf(1) - law.sf(2), atol=1e-4)
    assert_allclose(law.sf(2.5), results.get_distribution(new).sf(2), atol=1e-4)


def test_the_plot_starts_at_the_first_entry():
    axis = fit(AGES).plot_survival().axes[0]
    assert axis.get_xlim()[0] == pytest.approx(AGES.start.min()) and "if alive at 60" in axis.get_ylabel()
    assert_allclose([line.get_xydata()[0] for line in axis.lines], [[AGES.start.min(), 1]] * 2)


def test_rows_that_all_end_as_they_enter_are_refused():
    data = CASES["visits"].assign(time=lambda rows: 1.0 * (rows.index == 0), start=lambda rows: rows.time)
    with pytest.raises(ValueError, match="none after entry"):
        fit(data)
