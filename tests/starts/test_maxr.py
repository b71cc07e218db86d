"""MAXR's rank-one updates against refits and brute force."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nnstat import maxr

COLUMNS = 7
directions = st.sampled_from(["forward", "backward"])
sizes = st.integers(1, COLUMNS)


def correlated(seed, responses=2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, COLUMNS)) @ rng.normal(size=(COLUMNS, COLUMNS))
    return x, x @ rng.normal(size=(COLUMNS, responses)) + 3 * rng.normal(size=(30, responses))


problems = st.builds(correlated, st.integers(0, 10**6), st.integers(1, 3))


def refit(x, y, columns):
    design = np.column_stack([np.ones(len(x)), x[:, list(columns)]])
    return np.sum((y - design @ np.linalg.lstsq(design, y, rcond=None)[0]) ** 2)


@given(problems, sizes, directions)
def test_the_path_equals_refits_and_no_exchange_helps(problem, size, direction):
    x, y = problem
    result = maxr(x, y, size, direction)
    assert list(result.path.index) == list(range(1, 1 + (size if direction == "forward" else COLUMNS)))
    assert result.selected == result.path.variables[size]
    for count, (chosen, rss, rsquared) in result.path.iterrows():
        assert len(set(chosen)) == count
        assert_allclose([rss, rsquared], [refit(x, y, chosen), 1 - rss / refit(x, y, [])], rtol=1e-6)
    chosen = set(result.selected)
    for swapped in (chosen - {old} | {new} for old in chosen for new in set(range(COLUMNS)) - chosen):
        assert refit(x, y, swapped) >= result.path.rss[size] * (1 - 1e-6)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_it_usually_finds_the_best_of_all_subsets(direction):
    found = 0
    for x, y in map(correlated, range(20)):
        best = min(combinations(range(COLUMNS), 3), key=lambda columns: refit(x, y, columns))
        found += maxr(x, y, 3, direction).selected == list(best)
    assert found >= 17


@given(problems, sizes, directions, st.sampled_from([1e8, 1e200]))
def test_the_units_of_the_candidates_do_not_matter(problem, size, direction, reach):
    x, y = problem
    plain, scaled = (maxr(each, y, size, direction) for each in (x, (x + 1e4) * np.geomspace(1 / reach, reach, 7)))
    assert scaled.selected == plain.selected
    assert_allclose(scaled.path.rss, plain.path.rss, rtol=1e-6)


@given(problems, directions)
def test_dependent_and_constant_candidates_add_nothing(problem, direction):
    x, y = problem
    padded = np.column_stack([np.full(len(x), 0.1), x, x[:, 0], x[:, 1] - 2 * x[:, 2] + 5, np.zeros(len(x))])
    path = maxr(padded, y, COLUMNS, direction).path
    assert_allclose(path.rss, [refit(padded, y, chosen) for chosen in path.variables], rtol=1e-6)
    assert_allclose(path.rss[COLUMNS], refit(x, y, range(COLUMNS)), rtol=1e-6)
    with pytest.raises(ValueError, match="only 7 linearly independent"):
        maxr(padded, y, COLUMNS + 1, direction)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_more_candidates_than_rows(direction):
    x = np.random.default_rng(0).normal(size=(25, 60))
    result = maxr(x, x[:, 3] - 2 * x[:, 41], 2, direction)
    assert result.selected == [3, 41]
    assert result.path.rsquared[2] == pytest.approx(1)


def test_a_frame_gives_names():
    x, y = correlated(0)
    frame = pd.DataFrame(x, columns=list("abcdefg"))
    assert maxr(frame, pd.DataFrame(y), 3).selected == list(frame.columns[maxr(x, y, 3).selected])
    with pytest.raises(ValueError, match="different indexes"):
        maxr(frame, pd.DataFrame(y)[::-1], 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 0}, "size must be"),
        ({"size": 8}, "size must be"),
        ({"size": 2.0}, "size must be"),
        ({"size": True}, "size must be"),
        ({"direction": "both"}, "direction must be"),
        ({"Y": np.arange(29)}, "30 rows but Y has 29"),
        ({"Y": np.full(30, 0.1)}, "Y is constant"),
        ({"Y": np.full(30, np.nan)}, "Y has a NaN"),
        ({"X": [["a"]]}, "X must hold numbers"),
    ],
)
def test_bad_arguments_are_named(change, message):
    x, y = correlated(0)
    with pytest.raises(ValueError, match=message):
        maxr(**{"X": x, "Y": y, "size": 2} | change)
