"""The papers' claim: how long random starts, the MAXR start and the search take to reach an equal loss.

Usage: python examples/benchmarks/starts.py

For each problem and goal, a start's cost is its time to the first multiple of 10 steps at which the unpenalised RMSE is
within 5% of the goal. Random starts are restarted after 200 steps, so their cost is the total time over the successes.
The search cannot be stopped early, so its cost is always the whole fit.
"""

import time
import warnings

import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1

from nnstat import NeuralNetRegression

RESTARTS, STEPS, SLACK = 30, 200, 1.05


def problems():
    """Name, inputs, response and hidden units."""
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.linspace(-0.5, 0.5, 21)] * 2))
    yield "harmonic", np.c_[a, b], 42.659 * (0.1 + a * (0.05 + a**4 - 10 * a**2 * b**2 + 5 * b**4)), 8
    yield "Friedman 1", *make_friedman1(500, 5, noise=0.5, random_state=0), 6
    x = np.linspace(-3, 3, 150)
    yield "sinc", x[:, None], np.sinc(x) + np.random.default_rng(0).normal(0, 0.03, 150), 6
    yield "diabetes", *load_diabetes(return_X_y=True), 3


def timed_fit(model, **arguments):
    start = time.perf_counter()
    result = model.fit(**arguments)
    return time.perf_counter() - start, result.rmse


def to_goal(model, goal, **arguments):
    """The time to reach the goal, or to give up, and whether it was reached."""
    seconds, rmse = timed_fit(model, maxiter=STEPS, **arguments)
    if rmse > SLACK * goal:
        return seconds, False
    runs = (timed_fit(model, maxiter=steps, **arguments) for steps in range(0, STEPS + 1, 10))
    return next(seconds for seconds, rmse in runs if rmse <= SLACK * goal), True


def random_start(X, y, hidden, rng):
    """Weights uniform on (-0.7, 0.7) for standardised data, as in nnet, put into the data's units."""
    first, second = rng.uniform(-0.7, 0.7, (1 + X.shape[1], hidden)), rng.uniform(-0.7, 0.7, 1 + hidden) * y.std()
    first[1:] /= X.std(axis=0)[:, None]
    first[0] -= X.mean(axis=0) @ first[1:]
    second[0] += y.mean()
    return np.concatenate([first.ravel(), second])


def cost(runs):
    successes = sum(reached for _, reached in runs)
    return f"{1000 * sum(seconds for seconds, _ in runs) / successes:.0f} ms" if successes else "not reached"


def main():
    warnings.simplefilter("ignore")  # runs are cut short on purpose
    print("| Problem | Goal RMSE | Random successes | Random starts | MAXR | Search |\n|---|---|---|---|---|---|")
    for name, X, y, hidden in problems():
        model, rng = NeuralNetRegression(y, X, hidden=hidden, penalty=0), np.random.default_rng(0)
        starts = [random_start(X, y, hidden, rng) for _ in range(RESTARTS)]
        searched, best = min(timed_fit(model) for _ in range(3))
        for method, goal in [("MAXR", model.fit(start="maxr", maxiter=STEPS).rmse), ("search", best)]:
            random = [to_goal(model, goal, start_params=start) for start in starts]
            costs = [cost(random), cost([to_goal(model, goal, start="maxr")]), cost([(searched, best <= SLACK * goal)])]
            success = np.mean([reached for _, reached in random])
            print(f"| {name} | {method}'s, {goal:.3g} | {success:.0%} | {' | '.join(costs)} |")


if __name__ == "__main__":
    main()
