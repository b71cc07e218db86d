"""Row blocks on threads, over one-thread BLAS.

numpy and scipy each load a BLAS with its own thread pool, and the two pools fight when calls alternate. So BLAS is
held to one thread, and the threads that it was allowed work on blocks of rows instead. Blocks depend on the data
alone and are summed in order, so results do not depend on the number of threads.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, reduce
from operator import iadd
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)
from scipy import sparse
from threadpoolctl import ThreadpoolController

from nnstat._util.arrays import Floats, Integers

Item = TypeVar("Item")
Value = TypeVar("Value")

PASS_ROWS = 16_384  # long enough for a numpy call to outlast a hand-over of the interpreter lock
_JACOBIAN_CELLS = 2**20  # a block of the Jacobian that stays in cache


class _Threads:
    """The BLAS limit and the worker pool, shared by the computations that are running at once."""

    lock = threading.Lock()
    users = 0
    count = 1
    pool: ThreadPoolExecutor
    cleanup = ExitStack()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def computing() -> Iterator[None]:
    """Hand BLAS's threads to `map_blocks`, and give them back afterwards. Also a decorator.

    numpy's floating-point warnings are off inside: a trial step may overflow, and is then rejected.
    """
    with _Threads.lock:
        if not _Threads.users:
            _Threads.count = min((library.num_threads for library in _blas().lib_controllers), default=1)
            _Threads.cleanup.enter_context(_blas().limit(limits=1))
            _Threads.pool = _Threads.cleanup.enter_context(ThreadPoolExecutor(_Threads.count))
        _Threads.users += 1
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _Threads.lock:
            _Threads.users -= 1
            if not _Threads.users:
                _Threads.cleanup.close()
                _Threads.count = 1


def row_blocks(n_rows: int, size: int | None = None) -> list[slice]:
    """Cut rows into equal blocks of at most about `size`, by default `PASS_ROWS`: one, or an even number."""
    size = size or PASS_ROWS
    count = 1 if n_rows <= size else 2 * -(-n_rows // (2 * size))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def jacobian_blocks(n_rows: int, cells_per_row: int) -> list[slice]:
    """Cut rows into blocks whose Jacobian is small, yet long enough for BLAS to run at speed."""
    return row_blocks(n_rows, min(PASS_ROWS, max(_JACOBIAN_CELLS // cells_per_row, 256)))


def map_blocks(function: Callable[[Item], Value], blocks: Sequence[Item]) -> Iterator[Value]:
    """Yield `function` of each block in order, on threads inside `computing`. Calls must not nest."""
    if len(blocks) == 1 or _Threads.count == 1:
        yield from map(function, blocks)
        return

    def task(block: Item) -> Value:
        with np.errstate(all="ignore"):
            return function(block)

    # A short queue bounds the memory held by waiting results, and lets Ctrl-C stop promptly.
    waiting: deque[Future[Value]] = deque()
    for block in blocks:
        try:
            waiting.append(_Threads.pool.submit(task, block))
        except RuntimeError:  # pools take no work once the main thread has ended
            waiting.append(Future())
            waiting[-1].set_result(task(block))
        if len(waiting) > _Threads.count + 1:
            yield waiting.popleft().result()
    for future in waiting:
        yield future.result()


def sum_blocks(function: Callable[[Item], Any], blocks: Sequence[Item]) -> Any:
    """Add up `function` of each block."""
    return added(map_blocks(function, blocks))


def added(parts: Iterator[Any]) -> Any:
    """The sum in double precision of arrays, or of tuples of them."""
    first = next(parts)
    if isinstance(first, tuple):
        return reduce(lambda total, part: tuple(map(iadd, total, part)), parts, tuple(map(_double, first)))
    return reduce(iadd, parts, _double(first))


def _double(values: Any) -> Any:
    return values.astype(float) if sparse.issparse(values) else np.asarray(values, dtype=float)


def group_sums(function: Callable[[Integers], Floats], groups: Integers, cells_per_row: int) -> Iterator[Floats]:
    """Sum `function` (k, rows) of the rows within each group, yielding a few groups (k, groups) at a time."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    blocks = jacobian_blocks(len(groups), cells_per_row)

    def on_block(block: slice) -> Floats:
        return np.add.reduceat(function(order[block]), np.flatnonzero(np.diff(ordered[block], prepend=-1)), axis=1)

    unfinished: Floats | int = 0
    for block, sums in zip(blocks, map_blocks(on_block, blocks)):
        sums[:, 0] += unfinished
        continues = block.stop < len(ordered) and ordered[block.stop] == ordered[block.stop - 1]
        unfinished = sums[:, -1] if continues else 0
        if sums.shape[1] > continues:
            yield sums[:, : sums.shape[1] - continues]
