"""The linear model, and whether the data can support it without a penalty."""

from dataclasses import replace

import numpy as np
from statsmodels.genmod import families as glm

from nnstat.fitting.optimiser import Solver
from nnstat.fitting.point import Point, Problem
from nnstat.fitting.start import null_point
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family, Logit, Multinomial

_OBSERVATIONS_PER_WEIGHT = 5  # with fewer, least squares adds a quarter to the error of a prediction
_SEPARATION_STEP = 0.1
_NO_GAIN = 1e-11
_MOST_STEPS, _MOST_HALVINGS = 100, 30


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
    linear, family, rows = architecture.resized(()), problem.family, replace(problem.rows, offset=None)
    if type(family) is Family:  # separation is a property of the data, and other links hide or mimic it
        family = Logit(glm.Binomial(), np.zeros(1), np.ones(1), np.ones(1))
        rows = replace(rows, y=family.encode(rows.y))
    enough = max(2000, 10 * linear.n_params)
    samples = [rows[:enough]] * (len(rows) > 2 * enough) + [rows]  # if a sample is not separated, neither is the whole
    return all(_diverges(null_point(Problem(family, sample), linear)) for sample in samples)


def _diverges(point: Point) -> bool:
    """Take Newton steps until they vanish, or until they gain nothing. Much later, rounding would stop them too."""
    information, free = point.problem.information, np.zeros(point.params.size)
    for _ in range(_MOST_STEPS):
        step = Solver().velocity(point, free[None] + 1e-14 * information, point.gradient)
        move = max(np.abs(point.patch(rows).forward.tangents(step)[-1]).max() for rows in point.problem.blocks)
        if move < _SEPARATION_STEP:
            return False
        if np.vdot(step, point.gradient) < _NO_GAIN * information:
            break
        for halvings in range(_MOST_HALVINGS):
            if (trial := point.moved(point.params + step / 2**halvings)).deviance[0] <= point.deviance[0]:
                break
        point = trial
    return True


def needs_penalty(problem: Problem, architecture: Architecture) -> bool:
    """Whether there are too few observations, or too few outside the commonest class, for so many weights."""
    rows, outputs = problem.rows, architecture.n_outputs
    observations = rows.nobs * outputs
    if has_classes(problem):
        totals = rows.y @ rows.weights if isinstance(problem.family, Multinomial) else rows.y[:1] @ rows.weights
        total = rows.weights.sum()
        observations = 2 * (total - max(totals.max(), total - totals.sum()))
    return observations < _OBSERVATIONS_PER_WEIGHT * architecture.n_inputs * outputs
