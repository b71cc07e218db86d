"""The step from a sample to all the rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nnstat import NeuralNetRegression
from nnstat.fitting.evaluation import Evaluation
from nnstat.fitting.objective import Objective
from nnstat.fitting.optimiser import minimise
from nnstat.predictor.layout import Predictor


def frame(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc")), rng


def test_a_far_out_row_beyond_the_sample_does_not_spoil_a_count_model():
    data, rng = frame(60_000)
    mean = np.exp(-1 + np.tanh(data.a * data.c) + 0.3 * data.b)
    data["y"] = rng.poisson(mean)
    data.loc[0, ["b", "y"]] = 100, 0
    fit = NeuralNetRegression.from_formula("y ~ .", data, family="poisson").fit()
    assert (fit.fittedvalues - mean)[1:].std() < 0.06


def test_steps_shaped_by_a_sample_end_at_the_minimum_for_all_the_rows():
    data, rng = frame(300_000)
    data["y"] = np.tanh(data.a * data.b) + np.abs(data.c) + 0.5 * rng.normal(size=len(data))
    fit = NeuralNetRegression.from_formula("y ~ .", data).fit()
    network = fit.analysis.network
    part = network.evaluate(fit.analysis.specification.data)
    downhill = part.gradient() - network.penalty * network.params
    left = downhill @ np.linalg.solve(part.gram(part.root) + np.diag(network.penalty + 1e-6), downhill)
    assert fit.converged and left / fit.analysis.posterior.scale < 0.5 * len(network.params)


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_a_linear_predictor_that_reuses_its_curvature_finds_the_same_minimum(name):
    data, rng = frame(2000)
    model = NeuralNetRegression(rng.poisson(np.exp(0.4 * data.a)), data, family=name, hidden=0)
    network = model.fit().analysis.network
    rows = model.specification.data.standardised(network.scaling, network.family)
    objective, predictor = Objective(network.family, rows), Predictor.plain(3, (), 1)
    start = Evaluation(replace(objective, rows=rows.astype("float32")), predictor, np.zeros((1, 4)))
    found = minimise(start, np.zeros(4), 50, 1e-4).evaluation
    assert_allclose(found.params[0], network.params, atol=1e-3)
    assert found.curvature is found.moved(found.params + 1e-4).curvature
    assert (found.curvature is found.moved(found.params + 0.5).curvature) == (name == "gaussian")
