"""Do we get the figures of the paper that defines the starting values, and how far does fitting go beyond them?

The example is from section 3 of Shin-ichi Mayekawa's paper on starting values for layered neural network models
(階層型ニューラルネットワークモデルの初期値の導出): a harmonic function at 441 points, taken here as a 21 x 21 grid.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm

from nnstat import NeuralNetRegression, logistic_basis

x1, x2 = np.mgrid[-0.5:0.5:21j, -0.5:0.5:21j].reshape(2, -1)
grid = pd.DataFrame({"x1": x1, "x2": x2, "y": 42.659 * (0.1 + x1 * (0.05 + x1**4 - 10 * x1**2 * x2**2 + 5 * x2**4))})

candidates = sm.add_constant(np.asarray(logistic_basis(grid[["x1", "x2"]]).values))
residuals = grid.y - candidates @ np.linalg.lstsq(candidates, grid.y, rcond=None)[0]
model = NeuralNetRegression.from_formula("y ~ x1 + x2", grid, hidden=8, penalty=0)

rows = {
    "regression on all the candidate units": (0.60435, np.sqrt(np.mean(residuals**2))),
    "8 units chosen by MAXR: the paper's start": (0.61667, model.fit(start="maxr", maxiter=0).rmse),
    "8 units after the search": (np.nan, model.fit().rmse),
}
table = pd.DataFrame(rows, ["paper's RMSE", "our RMSE"]).T
print(table.to_string(float_format="{:.5f}".format, na_rep=""))
