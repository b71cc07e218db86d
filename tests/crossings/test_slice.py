"""A seeded slice of the crossings. `python tests/crossings --count 2000 --jobs 2` runs many more."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from . import registry
from .checks import INVARIANTS
from .draw import draw
from .run import run

SEEDS = range(3 * len(registry.families()))


@cache
def outcome_of(seed):
    return run(draw(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_crossing_keeps_its_invariants(seed):
    outcome = outcome_of(seed)
    assert not outcome.failures, outcome.report()


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.integers(1000, 2**32), st.lists(st.sampled_from(list(INVARIANTS)), min_size=3, max_size=3, unique=True))
def test_any_crossing_keeps_any_invariant(seed, invariants):
    outcome = run(draw(seed), invariants)
    assert not outcome.failures, outcome.report()


def test_the_slice_fits_every_family_and_mark():
    fitted = [outcome.crossing for outcome in map(outcome_of, SEEDS) if outcome.is_fitted]
    assert {crossing.family for crossing in fitted} == set(registry.families())
    assert {mark for crossing in fitted for mark in crossing.marks} == set(registry.marks())
    assert len(fitted) >= 0.9 * len(SEEDS)
