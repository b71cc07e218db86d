"""The linear model, and whether the data can support it without a penalty."""

from dataclasses import replace

import numpy as np
from statsmodels.genmod import families as glm

from nnstat.fitting.optimiser import Solver
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.start import fit_linear
from nnstat.network.architecture import Architecture
from nnstat.network.families import Logit, Multinomial

_OBSERVATIONS_PER_WEIGHT = 5  # with fewer, least squares adds a quarter to the error of a prediction
_SEPARATION_STEP = 0.25


def has_classes(problem: Problem) -> bool:
    """Whether the response is binomial or multinomial."""
    return isinstance(problem.family.base, glm.Binomial)


def is_separated(problem: Problem, architecture: Architecture) -> bool:
    """Whether maximum likelihood sends some weights of the linear model to infinity.

    At a finite maximum Newton's step vanishes. Along a separating direction the deviance dies away exponentially, and
    every step moves the linear predictor by about 1.
    """
    if not has_classes(problem):
        return False
    family = problem.family
    if not isinstance(family, Logit | Multinomial):  # separation is in the data, and is plainest under the logit link
        family = Logit(glm.Binomial(), np.zeros(1), np.ones(1), np.ones(1))
        problem = Problem(family, replace(problem.rows, y=family.encode(problem.rows.y), offset=None))
    linear = architecture.resized(())
    enough = max(2000, 10 * linear.n_params)
    for rows in [problem.rows[:enough]] * (len(problem.rows) > 2 * enough) + [problem.rows]:
        sample = Problem(problem.family, rows)
        point = fit_linear(sample, linear, np.zeros(linear.n_params), 1e-7).point
        if _newton_move(point) < _SEPARATION_STEP:
            return False  # if a sample is not separated, neither is the whole
    return True


def _newton_move(point: Point) -> float:
    ridge = np.full_like(point.params, 1e-14 * point.problem.information)
    step = Solver().velocity(point, ridge, point.gradient)
    patches = map(point.patch, point.problem.blocks)
    move = max(np.abs(patch.forward.tangents(step)[-1]).max() for patch in patches)
    return np.inf if point.deviance[0] < 1e-6 and point.problem.rows.y[0].var() > 0 and _is_binary(point) else move


def _is_binary(point: Point) -> bool:
    return bool(np.isin(point.problem.rows.y[0], (0, 1)).all())


def needs_penalty(problem: Problem, architecture: Architecture) -> bool:
    """Whether there are too few observations, or too few outside the commonest class, for so many weights."""
    rows, outputs = problem.rows, architecture.n_outputs
    observations = rows.nobs * outputs
    if has_classes(problem):
        totals = rows.y @ rows.weights if isinstance(problem.family, Multinomial) else rows.y[:1] @ rows.weights
        total = rows.weights.sum()
        observations = 2 * (total - max(totals.max(), total - totals.sum()))
    return observations < _OBSERVATIONS_PER_WEIGHT * architecture.n_inputs * outputs
