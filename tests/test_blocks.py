"""Row blocks, and the threads that work on them."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from nnstat import NeuralNetRegression
from nnstat._util.blocks import computing, group_sums, map_blocks, row_blocks, sum_blocks


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no threads to control")
        yield


def model(rows, **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    return NeuralNetRegression(np.sin(2 * x[:, 0]) + x[:, 1] + 0.5 * rng.normal(size=rows), x, **options)


@given(st.integers(0, 3000), st.integers(2, 500))
def test_blocks_are_even_and_hold_each_row_once(rows, size):
    blocks = [np.arange(rows)[block] for block in row_blocks(rows, size)]
    assert_array_equal(np.concatenate(blocks), np.arange(rows))
    assert max(map(len, blocks)) <= min(size, min(map(len, blocks)) + 1)


@given(st.integers(1, 2000), st.sampled_from([1, 2, 7, 5000]))
def test_group_sums_join_the_groups_that_span_blocks(rows, n_groups):
    rng = np.random.default_rng(rows)
    groups, values = rng.integers(n_groups, size=rows), rng.normal(size=(2, rows))
    sums = np.hstack(list(group_sums(lambda which: values[:, which], groups, cells_per_row=10**6)))
    assert_allclose(sums, [np.bincount(groups, each)[np.unique(groups)] for each in values], atol=1e-10)


def test_single_precision_blocks_are_summed_in_double():
    assert sum_blocks(lambda value: np.array([value], "float32"), [2.0**30, 1, 1]) == 2**30 + 2


def test_blocks_run_on_the_threads_that_blas_had(two_threads):
    meeting = threading.Barrier(2, timeout=10)

    def meet(block):
        meeting.wait()
        return block

    with computing():
        assert blas_threads() == {1}
        assert list(map_blocks(meet, range(10))) == list(range(10))
    assert blas_threads() == {2}


def test_threads_come_back_after_an_error_in_a_block(two_threads):
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError), computing(), computing():
        sum_blocks(lambda block: 1 / (block - 5), range(20))
    assert blas_threads() == {2} and threading.active_count() == before


def test_results_are_identical_under_one_thread_and_two(two_threads):
    two = model(18_000, hidden=4).fit()
    assert blas_threads() == {2}
    with threadpool_limits(1, "blas"):
        one = model(18_000, hidden=4).fit()
        assert_array_equal(one.params, two.params)
        errors = one.bse
    assert_array_equal(errors, two.bse)


def test_fits_at_once_on_the_callers_threads(two_threads):
    shared = model(9000, hidden=2)
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: shared.fit().params, range(3)))
    assert_array_equal(fits, [shared.fit().params] * 3)
    assert blas_threads() == {2}


def test_a_fit_in_a_thread_that_outlives_the_script():
    script = """
import threading, numpy, nnstat, threadpoolctl
def work():
    threading.main_thread().join()
    x = numpy.random.default_rng(0).normal(size=(2, 70_000))
    with threadpoolctl.threadpool_limits(2):
        print(nnstat.NeuralNetRegression(*x, hidden=0).fit().nobs)
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout.startswith("70000"), done.stderr
