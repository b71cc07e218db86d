"""The crossings themselves: they catch planted faults, follow the registries, and draw what the manual promises."""

import numpy as np
import pytest

import nnstat
from nnstat import NeuralNetRegression, NeuralNetResults
from nnstat.families import FAMILIES

from . import registry
from .data import FLAWS
from .draw import CONTAINERS, COVARIANCES, Crossing, draw
from .run import FITTING, Failure, run, shrink

PLAIN = Crossing(0, "gaussian", "real", ("x", "treated"), rows=60, hidden=0)
WEIGHTED = Crossing(0, "poisson", "count", rows=60, hidden=0, weights=("freq_weights",))
CLASSES = Crossing(0, "multinomial", "classes", hidden=0)
ON_DASK = Crossing(0, "gaussian", "real", rows=60, hidden=0, container="dask")


def spoil_result(monkeypatch, owner, name, spoil):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: spoil(original(*args, **options)))


def spoil_data(monkeypatch, spoil):
    original = NeuralNetRegression.from_formula
    monkeypatch.setattr(
        NeuralNetRegression,
        "from_formula",
        lambda formula, data, **options: original(formula, spoil(data), **options),
    )


def failed(crossing, invariant):
    return [failure.invariant for failure in run(crossing, [invariant]).failures]


DATA_FAULTS = [
    ("order_of_rows_changes_nothing", PLAIN, lambda data: data.assign(y=data.y + 0.1 * (np.arange(len(data)) == 0))),
    ("units_of_inputs_change_nothing", PLAIN, lambda data: data.assign(x=data.x.round(1))),
    ("frequency_weights_are_repeated_rows", WEIGHTED, lambda data: data.assign(repeats=data.repeats.clip(0, 2))),
    ("rows_of_no_weight_are_absent", WEIGHTED, lambda data: data.assign(repeats=data.repeats.clip(1))),
    ("dask_agrees_with_memory", ON_DASK, lambda data: data.partitions[0] if hasattr(data, "partitions") else data),
    ("the_linear_fit_is_statsmodels", PLAIN, lambda data: data.assign(y=1.01 * data.y)),
]
RESULT_FAULTS = [
    ("the_equation_is_predict", PLAIN, NeuralNetResults, "equation", lambda text: text + "\ny *= 1.0001"),
    ("a_fit_without_its_data_is_the_original", PLAIN, nnstat, "load", lambda fit: another_fit()),
    ("chances_are_chances", CLASSES, NeuralNetResults, "partial_dependence", lambda curve: 0.999 * curve),
    ("an_effect_is_its_contrast_and_its_curve", PLAIN, NeuralNetResults, "partial_dependence", lambda c: 1.01 * c),
    ("curves_are_sound", PLAIN, NeuralNetResults, "partial_dependence", lambda curve: curve.assign(mean_se=np.nan)),
    ("the_model_has_the_fits_likelihood", PLAIN, NeuralNetRegression, "score", lambda score: 1.05 * score),
]


def another_fit():
    return NeuralNetRegression.from_formula(PLAIN.formula, PLAIN.data().iloc[1:], hidden=0).fit()


@pytest.mark.parametrize("invariant, crossing, spoil", DATA_FAULTS, ids=[fault[0] for fault in DATA_FAULTS])
def test_a_fault_in_reading_the_data_is_caught(monkeypatch, invariant, crossing, spoil):
    assert failed(crossing, invariant) == []
    spoil_data(monkeypatch, spoil)
    assert failed(crossing, invariant) == [invariant]


@pytest.mark.parametrize("fault", RESULT_FAULTS, ids=lambda fault: fault[0])
def test_a_fault_in_a_result_is_caught(monkeypatch, fault):
    invariant, crossing, owner, name, spoil = fault
    assert failed(crossing, invariant) == []
    spoil_result(monkeypatch, owner, name, spoil)
    assert failed(crossing, invariant) == [invariant]


@pytest.mark.parametrize("accident", [lambda: np.ones(2) + np.ones(3), lambda: np.log(np.zeros(1))])
def test_a_librarys_error_or_warning_is_no_refusal(monkeypatch, accident):
    spoil_result(monkeypatch, NeuralNetRegression, "fit", lambda fit: (accident(), fit)[1])
    assert failed(Crossing(0, "gaussian", "real", flaws=("few rows",), hidden=0), FITTING) == [FITTING]


def test_only_degenerate_data_may_be_refused(monkeypatch):
    spoil_data(monkeypatch, lambda data: data.assign(y=1.0))
    assert failed(PLAIN, FITTING) == [FITTING]
    outcome = run(Crossing(0, "gaussian", "real", flaws=("few rows",)))
    assert not outcome.failures and not outcome.is_fitted and FITTING in outcome.refusals


def test_a_failure_shrinks_to_its_cause(monkeypatch):
    spoil_result(monkeypatch, NeuralNetResults, "equation", lambda text: text + "\ny += 1" * ("offset" in text))
    crossing = Crossing(0, "gaussian", "real", ("x", "z"), hidden=0, offsets=("offset",), covariance="HC1")
    least = shrink(crossing, Failure("the_equation_is_predict", "equation() is predict", ""))
    assert least == Crossing(0, "gaussian", "real", ("z",), hidden=0, offsets=("offset",))


def test_a_crossing_prints_as_a_script_that_repeats_its_fit():
    crossing = draw(0)
    names = {}
    exec(crossing.script().replace("from crossings.", f"from {__package__}."), names)
    assert eval(repr(crossing)) == crossing == draw(0)
    assert names["fit"].model.formula == crossing.formula
    assert names["data"].equals(crossing.data())


def test_a_new_family_joins_the_draw_by_being_registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "tally", FAMILIES["poisson"])
    crossing = draw(len(FAMILIES) - 1)
    assert crossing.family == "tally"
    assert "count" in registry.responses_of("tally") and "real" not in registry.responses_of("tally")
    assert run(crossing, []).is_fitted


def test_the_draw_reaches_every_choice():
    crossings = [draw(seed) for seed in range(400)]
    assert {crossing.container for crossing in crossings} == set(CONTAINERS)
    assert {crossing.covariance for crossing in crossings} == set(COVARIANCES)
    assert {flaw for crossing in crossings for flaw in crossing.flaws} == set(FLAWS)
    terms = {term for crossing in crossings for term in crossing.terms}
    assert terms >= {term for mark in registry.marks() for term in registry.terms_of(mark)}


# The draw leaves out what the product refuses, so a feature that came to be refused would go unnoticed without this.
@pytest.mark.parametrize("family", registry.families())
def test_the_product_takes_what_the_manual_promises(family):
    response = next(name for name in registry.responses_of(family) if registry.is_at_home(family, name))
    assert registry.accepts(family, response, freq_weights="repeats")
    assert registry.accepts(family, response, "x + linear(z) + curve(income) + random(school)")
    if family != "multinomial":  # limits.md, "Not provided"
        assert registry.accepts(family, response, "curve(x, monotone='increasing')", offset="shift")
    if family in ("gaussian", "student", "gamma", "beta"):
        assert registry.accepts(family, response, variance="~ z", var_weights="precision")
    if "poisson" in family or "negative_binomial" in family:
        assert registry.accepts(family, response, exposure="years")
