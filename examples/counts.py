"""Is breast cancer commoner, per head, in large counties than in small ones?

The population is both the exposure, which turns counts into rates, and an input, on which the rate may depend.
The network is free to choose the plain Poisson regression, and to allow for overdispersion.

Data: 301 counties, from John Rice's "Mathematical Statistics and Data Analysis", as statsmodels ships them.
"""

import numpy as np  # noqa: F401 (the formula uses it)
import statsmodels.api as sm
import statsmodels.formula.api as smf

from nnstat import NeuralNetRegression

counties = sm.datasets.cancer.load_pandas().data

formula = "cancer ~ np.log(population)"
glm = smf.glm(formula, counties, family=sm.families.Poisson(), exposure=counties.population).fit()
net = NeuralNetRegression.from_formula(formula, counties, family="poisson", exposure="population").fit()
print(net.summary())

print("\nCases per 100,000, by the county's population:")
rates = net.partial_dependence("population", values=[1_000, 10_000, 50_000])
print((100_000 * rates[["mean", "mean_ci_lower", "mean_ci_upper"]]).round().to_string())

print("\nThe rate's elasticity by population, with its 95% interval:")
elasticity, slope = net.get_margeff(method="eyex"), "np.log(population)"
line = "  {:<40}{:+.3f} ({:+.3f} to {:+.3f})"
print(line.format("network", elasticity.margeff["population"], *elasticity.conf_int().loc["population"]))
print(line.format("Poisson GLM, ignoring overdispersion", glm.params[slope], *glm.conf_int().loc[slope]))
