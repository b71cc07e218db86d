"""What goes with good mathematics results in a school district, and is a straight line enough to describe it?

Data: 303 districts in California's 1998 STAR tests, from Jeff Gill's "Generalized Linear Models: A Unified Approach",
as statsmodels ships them.

Usage: python examples/quickstart.py [path of an image to save the effect curves in]
"""

import sys

import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

from nnstat import NeuralNetRegression, compare

star = sm.datasets.star98.load_pandas().data
districts = pd.DataFrame(
    {
        "above_median": 100 * star.NABOVE / (star.NABOVE + star.NBELOW),  # % of pupils above the national median
        "low_income": star.LOWINC,  # % of pupils
        "college_prep": star.PCTAF,  # % of pupils who take university preparation courses
        "salary": star.AVSALK,  # per teacher, in $1,000
    }
)

formula = "above_median ~ low_income + college_prep + salary"
ols = smf.ols(formula, districts).fit()
net = NeuralNetRegression.from_formula(formula, districts).fit()

print(net.summary(weights=False))
print("\nThe network beside OLS, with 10-fold cross-validation:")
print(compare({"ols": ols, "network": net}, cv=10).drop(columns=["nobs", "llf", "bic"]).round(1).to_string())

if len(sys.argv) > 1:
    net.plot_effects().savefig(sys.argv[1], dpi=110)
