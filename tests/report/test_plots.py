import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.collections import PathCollection, PolyCollection
from numpy.testing import assert_allclose
from scipy import stats

from nnstat.report.plots import plot_forest

PLOTS = {
    "effects": lambda results, **options: results.plot_effects(**options),
    "surface": lambda results, **options: results.plot_surface(*list(results.model.design.shared)[-2:], **options),
    "shares": lambda results, **options: results.plot_shares(**options),
    "margeff": lambda results, **options: results.plot_margeff(**options),
    "network": lambda results, **options: results.plot_network(**options),
    "diagnostics": lambda results, **options: results.plot_diagnostics(**options),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_effects_draw_the_partial_dependence(any_fit):
    axis = any_fit.plot_effects("dose").axes[0]
    x, y = axis.lines[0].get_xydata().T
    expected, linear = (results.partial_dependence("dose", values=x[::9]) for results in [any_fit, any_fit.linear])
    if expected.columns.nlevels > 1:
        expected, linear = (table[table.columns[0][0]] for table in [expected, linear])
    assert np.diff(x).max() < np.ptp(x) / 100
    close = {"atol": 0.003 * np.ptp(y), "rtol": 0}
    assert_allclose(y[::9], expected["mean"], **close)
    band = pd.DataFrame(axis.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    assert_allclose(band[::9], expected[["mean_ci_lower", "mean_ci_upper"]], atol=0.015 * np.ptp(y))
    if any_fit.hidden:
        assert_allclose(axis.lines[1].get_ydata()[::9], linear["mean"], **close)


def test_a_factor_is_points_with_intervals(fitted):
    axis, expected = fitted("binary").plot_effects("soil").axes[0], fitted("binary").partial_dependence("soil")
    assert [label.get_text() for label in axis.get_xticklabels()] == ["clay", "loam", "sand"]
    intervals = np.array(axis.collections[0].get_segments())[:, :, 1]
    assert_allclose(intervals, expected[["mean_ci_lower", "mean_ci_upper"]])


def test_effects_by_group(fitted):
    results = fitted("multinomial")
    figure = results.plot_effects(by="soil", linear=False)
    assert [axis.get_xlabel() for axis in figure.axes] == ["dose", "heat"] * 3
    assert [text.get_text() for text in figure.legends[0].texts] == ["soil = clay", "soil = loam", "soil = sand"]
    x, y = figure.axes[3].lines[1].get_xydata()[::20].T
    assert_allclose(y, results.partial_dependence("heat", "soil", values=x).loc["loam", ("red", "mean")], atol=1e-3)


def test_a_legend_of_long_names_stays_inside_the_figure(fitted, data):
    figure = fitted("multinomial").plot_effects("dose", by=data.copies.rename("political.knowledge"))
    figure.canvas.draw()
    box = figure.legends[0].get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1


@pytest.mark.parametrize("unit", [1500, 1e-5])
def test_long_numbers_on_an_axis_do_not_collide(fit, data, unit):
    figure = fit("growth ~ dose + heat", data.assign(dose=data.dose * unit), hidden=0).plot_effects()
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert all(left.x1 + 5 < right.x0 for left, right in zip(boxes, boxes[1:]))


@pytest.mark.parametrize("sharey, scales", [(True, 1), (False, 3)])
def test_panels_may_have_their_own_scales(fitted, sharey, scales):
    assert len({axis.get_ylim() for axis in fitted("gaussian").plot_effects(sharey=sharey).axes}) == scales


def test_many_classes_each_get_a_labelled_panel(fit, data):
    banded = data.assign(band=pd.qcut(data.growth, 7, labels=list("abcdefg")))
    figure = fit("band ~ dose", banded, hidden=0).plot_effects()
    assert [axis.get_ylabel() for axis in figure.axes] == [f"P(band = {level})" for level in "abcdefg"]


def test_a_curve_that_is_not_identified_says_so(fit, data):
    figure = fit("growth ~ dose + heat + twin", data.assign(twin=2 * data.dose), hidden=0).plot_effects()
    assert [len(axis.texts) for axis in figure.axes] == [1, 0, 1]


def test_the_surface_is_the_partial_dependence(any_fit):
    axis = any_fit.plot_surface("dose", "heat", too_far=None).axes[0]
    contours = axis.collections[1]
    level, path = max(zip(contours.levels, contours.get_paths()), key=lambda pair: len(pair[1]))
    dose, heat = path.vertices[len(path) // 2]
    expected = any_fit.partial_dependence("dose", values=[dose], at={"heat": heat}, debias=False).iloc[0, 0]
    assert level == pytest.approx(expected, abs=0.1 * np.diff(contours.levels)[0])


def test_the_surface_is_blank_away_from_the_data(fit, data):
    results = fit("growth ~ dose + heat", data.assign(heat=data.dose + data.heat))

    def is_drawn(point, **options):
        filled = results.plot_surface("dose", "heat", **options).axes[0].collections[0]
        return any(path.contains_point(point) for path in filled.get_paths() if len(path))

    assert is_drawn((60, 80)) and not is_drawn((110, 50)) and is_drawn((110, 50), too_far=None)


def test_the_network_has_a_line_for_each_weight_but_the_biases(any_fit):
    axis = any_fit.plot_network().axes[0]
    lines = sum(len(part.get_segments()) for part in axis.collections if hasattr(part, "get_segments"))
    assert lines == sum(":" in name and not name.endswith(":Intercept") for name in any_fit.params.index)


def test_the_network_does_not_depend_on_units(fit, data):
    rescaled = data.assign(dose=data.dose * 1e6, growth=data.growth / 1e3)
    first, second = (fit("growth ~ dose + heat", frame).plot_network().axes[0] for frame in [data, rescaled])
    assert_allclose(first.collections[0].get_linewidths(), second.collections[0].get_linewidths(), rtol=1e-3)


def test_diagnostics_suit_the_family(any_fit):
    titles, outcome = [axis.get_title() for axis in any_fit.plot_diagnostics().axes], any_fit.analysis.family
    assert titles.count("Calibration") == bool(outcome.levels)
    assert titles.count("Normal Q-Q") == (0 if outcome.levels else len(outcome.responses))


@pytest.mark.parametrize("kind", ["gaussian", "grouped", "poisson", "negative binomial", "gamma"])
def test_residuals_of_a_sound_fit_are_standard_normal(fitted, kind):
    residuals = fitted(kind).plot_diagnostics().axes[1].collections[0].get_offsets()[:, 1]
    assert stats.kstest(np.asarray(residuals), "norm").statistic < 0.12 and 0.8 < residuals.std() < 1.25


def test_calibration_averages_to_the_observed_share(fitted, data):
    points = fitted("binary").plot_diagnostics().axes[0].lines[0].get_xydata()
    assert_allclose(points.mean(axis=0), data.flowers.mean(), atol=0.01)


@pytest.mark.parametrize("plot", PLOTS)
def test_existing_axes_are_used(fitted, plot):
    figure, axes = plt.subplots(2, 2)
    assert PLOTS[plot](fitted("gaussian"), ax=axes) is figure
    assert axes[0, 0].has_data() and plt.get_fignums() == [figure.number]


@pytest.mark.filterwarnings("ignore:Glyph")  # whether there is a Japanese font is the machine's affair
@pytest.mark.parametrize("plot", PLOTS)
def test_names_are_not_typeset_as_mathematics(fit, data, plot):
    odd = pd.DataFrame({"y": data.colour + r"$\oops$", "_g": data.soil + "$^$", "$_$": data.dose, "体重": data.heat})
    results = fit("y ~ .", odd)
    figure = results.plot_surface("$_$", "体重") if plot == "surface" else PLOTS[plot](results)
    figure.canvas.draw()
    assert any(r"\$" in text.get_text() for text in figure.findobj(plt.Text))


def test_many_inputs_and_rows(fit):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(4000, 45))).add_prefix("x")
    results = fit("y ~ .", wide.assign(y=wide.x44 + rng.normal(size=4000)), hidden=0)
    labels = [axis.get_xlabel() for axis in results.plot_effects().axes]
    assert len(labels) == 36 and "x44" in labels
    names = [text.get_text() for text in results.plot_network().axes[0].texts]
    assert len(names) == 40 + 1 and "x44" in names
    assert isinstance(results.plot_diagnostics().axes[0].collections[0], PolyCollection)


@pytest.mark.parametrize(
    "call, named",
    [
        (lambda results: results.plot_effects("rain"), "rain"),
        (lambda results: results.plot_effects(output="height"), "output"),
        (lambda results: results.plot_effects(which="class"), "which"),
        (lambda results: results.plot_effects(by="weeds"), "weeds"),
        (lambda results: results.plot_effects(ax=plt.gca()), "3 panels"),
        (lambda results: results.plot_effects(exp=True), "which='linear'"),
        (lambda results: results.plot_effects(reference=3), "dict"),
        (lambda results: results.plot_margeff(per={"rain": 2}), "rain"),
        (lambda results: results.plot_survival(), "family='survival'"),
        (lambda results: plot_forest(results), "get_margeff"),
        (lambda results: results.plot_surface("dose", "soil"), "by='soil'"),
        (lambda results: results.plot_surface("dose", "dose"), "different"),
        (lambda results: results.plot_surface("dose", "heat", too_far=-1), "too_far"),
    ],
)
def test_refusals(fitted, call, named):
    with pytest.raises(ValueError, match=named):
        call(fitted("gaussian"))


def test_only_plots_need_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import nnstat;"
        "fit = nnstat.NeuralNetRegression([1, 3, 2, 5, 4, 7], [1, 2, 3, 4, 5, 6], hidden=0).fit();"
        "print(fit.summary(), fit.equation()); fit.plot_network()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "y:x1" in run.stdout and "plots need matplotlib" in run.stderr


def test_with_one_input_partial_residuals_are_the_data(fit, data):
    axis = fit("growth ~ dose").plot_effects(residuals=True, debias=False).axes[0]
    assert_allclose(axis.collections[1].get_offsets(), data[["dose", "growth"]], atol=0.02)


def test_partial_residuals_of_a_glm_are_statsmodels(fit, data):
    options = {"family": sm.families.Poisson(), "exposure": data.area}
    ours, theirs = (
        fit("pests ~ dose + heat", hidden=0, **options),
        smf.glm("pests ~ dose + heat", data, **options).fit(),
    )
    points = ours.plot_effects("dose", which="linear", residuals=True).axes[0].collections[1].get_offsets()
    assert np.ptp(np.asarray(points[:, 1]) - theirs.params["dose"] * data.dose - theirs.resid_working) < 1e-5


@pytest.mark.parametrize("by", ["soil", "heat"])
def test_each_row_is_drawn_once_among_the_groups(fitted, data, by):
    clouds = fitted("gaussian").plot_effects("dose", by, residuals=True).axes[0].findobj(PathCollection)
    assert len(clouds) >= 3 and sorted(np.concatenate([each.get_offsets()[:, 0] for each in clouds])) == sorted(
        data.dose
    )


def test_a_ratio_curve_is_labelled_with_ratios(fit, data):
    results = fit("flowers ~ dose + soil", hidden=0)
    figure = results.plot_effects(which="linear", exp=True, reference={"dose": 50})
    figure.canvas.draw()
    axis = figure.axes[0]
    x, y = axis.lines[0].get_xydata().T
    assert_allclose(y, results.params["flowers:dose"] * (x - 50), atol=1e-8)
    assert_allclose([float(label.get_text()) for label in axis.get_yticklabels()], np.exp(axis.get_yticks()))
    assert axis.get_ylabel() == "odds ratio" and figure.axes[1].get_xlabel() == "soil\n(against clay)"


def test_a_band_does_not_bulge_between_a_few_values(fit, data):
    results = fit("growth ~ step", data.assign(step=data.dose // 40 / 2), hidden=3)
    band, known = results.plot_effects().axes[0].collections[0].get_paths()[0].vertices[:, 1], [0, 0.5, 1, 1.5]
    limits = results.partial_dependence("step", values=known)[["mean_ci_lower", "mean_ci_upper"]].to_numpy()
    assert_allclose([band.min(), band.max()], [limits.min(), limits.max()])


def test_at_and_values(fitted):
    results, at = fitted("gaussian"), {"heat": [15, 25], "soil": "loam"}
    figure = results.plot_effects(at=at, values=[40, 60, 80], linear=False)
    assert [text.get_text() for text in figure.legends[0].texts] == ["heat = 15", "heat = 25"]
    expected = results.partial_dependence("dose", values=[40, 60, 80], at=at).loc[25, "mean"]
    assert_allclose(figure.axes[0].lines[1].get_xydata(), expected.reset_index())


def test_the_rug_of_whole_numbers_shows_how_common_each_is(fit, data):
    spikes = np.array(fit("growth ~ copies", hidden=0).plot_effects().axes[0].collections[-1].get_segments())[:, 1]
    counts = data.copies.value_counts().sort_index()
    assert_allclose(spikes[:, 0], counts.index)
    assert np.corrcoef(spikes[:, 1], counts)[0, 1] == pytest.approx(1)


def test_long_levels_leave_the_panel_its_room(fit, data):
    names = np.array([f"{k} years of full-time education or of training" for k in range(8)])
    figure = fit("growth ~ dose + school", data.assign(school=np.resize(names, 240)), hidden=0).plot_effects()
    figure.canvas.draw()
    assert figure.axes[1].get_position().height > 0.55
    assert len({label.get_text() for label in figure.axes[1].get_xticklabels()}) == 8


def test_a_forest_holds_the_effects(fitted):
    results = fitted("binary")
    axis = results.plot_margeff(exp=True, per={"dose": 10}).axes[0]
    expected = results.get_margeff(which="linear").summary_frame()[["effect", "ci_lower", "ci_upper"]]
    expected.loc["dose"] *= 10
    assert_allclose(axis.lines[0].get_xdata(), expected.effect)
    assert_allclose(np.array(axis.collections[0].get_segments())[:, :, 0], expected.iloc[:, 1:])
    assert [label.get_text() for label in axis.get_yticklabels()] == [
        "dose (per 10)",
        "heat",
        "soil: loam",
        "soil: sand",
    ]
    printed = [float(label.get_text().split()[0]) for label in axis.child_axes[0].get_yticklabels()]
    assert_allclose(printed, np.exp(expected.effect), atol=0.005)


def test_a_forest_of_groups_and_contrasts(fitted):
    effects = fitted("multinomial").get_margeff(variables="dose", by="soil")
    labels = plot_forest(effects).axes[0].get_yticklabels()
    assert len(labels) == 9 and labels[0].get_text() == "blue, dose, soil = clay"
    contrast = fitted("gaussian").contrast({"dose": 80}, {"dose": 40})
    assert_allclose(plot_forest({"a": contrast, "b": contrast}).axes[0].lines[1].get_xdata(), contrast.margeff)


def test_shares_are_those_of_a_known_function(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd")).assign(g=rng.choice(["u", "v"], 3000))
    frame["y"] = frame.a + frame.b + frame.b**2 + frame.c * frame.d + 2 * (frame.g == "v") + rng.normal(0, 0.01, 3000)
    results = fit("y ~ a + b + I(b**2) + c:d + g", frame, hidden=0)
    expected = pd.DataFrame([[1, 0, 0], [1, 2, 0], [0, 0, 1], [0, 0, 1], [1, 0, 0]], list("abcdg")) / 7
    assert_allclose(results.variance_shares().loc[expected.index], expected, atol=0.035)
    assert sum(bar.get_width() for bar in results.plot_shares().axes[0].patches) == pytest.approx(1)


def test_a_fit_of_several_parts_is_drawn_as_those(fit):
    figure = fit("growth ~ curve(dose) + linear(area) + heat + random(soil)").plot_network()
    assert {"network\n2 units", "random\neffects", "dose"} <= {text.get_text() for text in figure.axes[0].texts}
    assert {"curved", "random", "through hidden units"} <= {text.get_text() for text in figure.legends[0].texts}


def test_survival_curves(fit, data):
    results = fit("cost + flowers ~ dose + soil", family="survival", hidden=0)
    fitted, steps = results.plot_survival(by="soil").axes[0].lines[2:4]
    loam = data[data.soil == "loam"]
    for time, chance in fitted.get_xydata()[10::60]:
        assert chance == pytest.approx(results.predict(loam, ("survival", time)).mean(), abs=0.01)
    assert_allclose(steps.get_ydata()[1:-1], sm.SurvfuncRight(loam.cost, loam.flowers).surv_prob)
    time, chance = results.plot_survival("dose", values=[40]).axes[0].lines[0].get_xydata()[80]
    assert chance == pytest.approx(results.predict(data.assign(dose=40), ("survival", time)).mean(), abs=0.01)


OTHERS = {
    "ordinal": ("copies ~ dose + heat + soil", {"family": "ordinal"}, "linear"),
    "student": ("growth ~ dose + heat + soil", {"family": "student"}, "linear"),
    "beta": ("I(area / 6) ~ dose + heat + soil", {"family": "beta"}, "linear"),
    "tweedie": ("I(cost * flowers) ~ dose + heat + soil", {"family": "tweedie"}, "linear"),
    "inflated": ("I(pests * flowers) ~ dose + heat + soil", {"family": "zero_inflated_poisson"}, "prob-zero"),
    "survival": ("cost + flowers ~ dose + heat + soil", {"family": "survival"}, ("survival", 1)),
    "logged": ("np.log(cost) ~ dose + heat + soil", {}, "response"),
    "gaps": ("growth ~ dose + heat + soil", {"missing": "keep"}, "mean"),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_every_report_of_other_families(fit, data, kind):
    formula, options, which = OTHERS[kind]
    rows = data.assign(dose=data.dose.mask(data.index < 20), soil=data.soil.mask(data.index > 225))
    results = fit(formula, rows if kind == "gaps" else data, **options)
    x, y = results.plot_effects(which=which).axes[1].lines[0].get_xydata()[::50].T
    assert_allclose(y, results.partial_dependence("heat", values=x, which=which)["mean"], rtol=2e-3, atol=2e-3)
    figures = [results.plot_surface("dose", "heat", which=which), results.plot_margeff(), results.plot_diagnostics()]
    for figure in [*figures, results.plot_network(), results.plot_shares()]:
        drawn = [line.get_xydata() for axis in figure.axes for line in axis.lines]
        assert figure.axes[0].has_data() and all(np.isfinite(each).all() for each in drawn)
    assert "nan" not in str(results.summary(weights=False)).split()
