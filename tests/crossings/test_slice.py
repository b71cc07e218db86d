"""A seeded slice of the crossings. `python tests/crossings --count 2000 --jobs 2` runs many more."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from . import registry
from .checks import INVARIANTS
from .draw import Crossing, draw
from .once_broken import ONCE_BROKEN
from .run import run

SEEDS = range(2 * len(registry.families()))

# Between them these are subject to every invariant, so that none depends on the luck of the draw.
STAPLES = (
    Crossing(1, "gaussian", "positive", ("x", "treated", "linear(z)"), hidden=0, missing="drop", container="dask"),
    Crossing(2, "poisson", "count", hidden=0, weights=("freq_weights",), offsets=("exposure",), container="polars"),
    Crossing(3, "multinomial", "classes", ("x", "treated"), rows=100, hidden=1),
    Crossing(4, "survival", "time and cause", ("x", "treated"), hidden=0, has_strata=True),
    Crossing(5, "gaussian", "real", ("x", "visits"), hidden=0, weights=("sampling_weights",), covariance="survey"),
)


@cache
def outcome_of(seed):
    return run(draw(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_crossing_keeps_its_invariants(seed):
    outcome = outcome_of(seed)
    assert not outcome.failures, outcome.report()


def test_the_slice_fits_every_family_and_mark():
    fitted = [outcome.crossing for outcome in map(outcome_of, SEEDS) if outcome.is_fitted]
    assert {crossing.family for crossing in fitted} == set(registry.families())
    assert {mark for crossing in fitted for mark in crossing.marks} == set(registry.marks())
    assert len(fitted) >= 0.9 * len(SEEDS)


@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(st.integers(1000, 2**32), st.lists(st.sampled_from(list(INVARIANTS)), min_size=3, max_size=3, unique=True))
def test_any_crossing_keeps_any_invariant(seed, invariants):
    outcome = run(draw(seed), invariants)
    assert not outcome.failures, outcome.report()


@pytest.mark.parametrize("invariant", INVARIANTS)
def test_every_invariant_is_checked(invariant):
    for crossing in STAPLES:
        outcome = run(crossing, [invariant])
        assert not outcome.failures, outcome.report()
        if invariant in outcome.checked:
            return
    pytest.fail(f"{invariant} applies to none of STAPLES: add a crossing to which it does")


@pytest.mark.parametrize("fault", ONCE_BROKEN)
def test_what_once_broke_holds(fault):
    invariant, crossing = ONCE_BROKEN[fault]
    outcome = run(crossing, [invariant])
    assert not outcome.failures, outcome.report()
    assert invariant in outcome.checked
