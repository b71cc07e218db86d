"""The kernel, threads, and growth with the number of rows."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from against_peers import fit
from measure import friedman_sample, row, timed
from threadpoolctl import threadpool_limits

from nnstat import NeuralNetRegression
from nnstat._util.blocks import computing
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.predictor.layout import Predictor


def kernel(rows: int = 100_000) -> Iterator[str]:
    """J'J in double precision for 10 inputs and 20 units, from the weights, against the bare product."""
    X, y = friedman_sample(rows)
    model, predictor, rng = NeuralNetRegression(y, X), Predictor.plain(10, (20,), 1), np.random.default_rng(0)
    standard = model.specification.standardiser
    problem = Objective(standard.family, standard.rows(standard.order.distinct(model.specification.data)))
    point = Evaluation(problem, predictor, rng.normal(0, 0.3, (1, predictor.n_params)))
    with computing():
        ours = timed(partial(point.gram, problem.rows, 1), 10)[0]
    jacobian = rng.normal(size=(predictor.n_params, rows))
    yield row("J'J at 100,000 rows", ours, timed(lambda: jacobian @ jacobian.T, 10)[0], "`J @ J.T`", 1.5)


def threads() -> Iterator[str]:
    """The default fit under default threads, against one thread."""
    for rows in (200, 2000, 20_000, 100_000):
        run, default, single = partial(fit, *friedman_sample(rows)), [], []
        for _ in range(9 if rows < 10_000 else 2):
            default.append(timed(run)[0])
            with threadpool_limits(1):
                single.append(timed(run)[0])
        yield row(f"Threads, {rows:,} rows", min(default), min(single), "one thread", 1.1)


def growth(rows: int = 2_000_000) -> Iterator[str]:
    """Time at a fixed size for ten times the rows, and the peak memory of a whole analysis."""
    seconds = {size: timed(partial(fit, *friedman_sample(size), hidden=12))[0] for size in rows // 10 ** np.arange(4)}
    for size in sorted(seconds)[1:]:
        yield row(f"12 units, {size:,} rows", seconds[size], seconds[size // 10], "a tenth of the rows", 10)
    X, y = friedman_sample(rows)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    tracemalloc.start()
    result = NeuralNetRegression.from_formula("y ~ .", frame).fit(disp=False)
    result.summary()
    result.get_prediction(frame).summary_frame()
    result.get_margeff()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield row(f"Peak memory, {rows:,} rows", peak / 1e6, 3 * X.nbytes / 1e6 + 300, "3 designs + 300 MB", 1, " MB")
