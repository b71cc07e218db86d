"""Clocks, generated data and the table's rows."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits


def timed(function: Callable[[], Any], repeats: int = 1, clock: Any = time.perf_counter) -> tuple[float, Any]:
    """The least wall time of some calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = function()
        seconds.append(clock() - start)
    return min(seconds), result


def cpu_timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """As `timed`, by the processor's time on one thread, which other programs disturb far less."""
    with threadpool_limits(1):
        return timed(function, repeats, time.process_time)


def row(case: str, ours: float, theirs: float, peer: str, aim: float, unit: str = " s", digits: int = 3) -> str:
    """One line of the table, with the ratio in bold if it misses its aim."""
    ratio = ours / theirs
    shown = f"{ratio:.{digits}g}" if ratio <= aim else f"**{ratio:.{digits}g}**"
    return f"| {case} | {ours:.{digits}g}{unit} | {theirs:.{digits}g}{unit}, {peer} | {shown} | ≤ {aim:g} |"


def friedman(X: np.ndarray) -> np.ndarray:
    """Friedman's (1991) first function, of the first five columns."""
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def friedman_sample(rows: int, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Ten uniform inputs, and Friedman's function with unit noise."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 10))
    return X, friedman(X) + rng.normal(size=rows)


def rmse(predicted: Any, actual: Any) -> float:
    """The root mean squared error."""
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2)))
