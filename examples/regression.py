"""How much of an extra franc of income goes on food, and is it the same for poor and rich households?

OLS must give one answer for every income; the network need not. Spending varies more among the rich, so both use
robust (HC3) errors.

Data: Ernst Engel's 235 Belgian working-class households of 1857, from Koenker and Bassett (1982), as statsmodels ships
them.
"""

import statsmodels.api as sm
import statsmodels.formula.api as smf

from nnstat import NeuralNetRegression, compare

households = sm.datasets.engel.load_pandas().data
ols = smf.ols("foodexp ~ income", households).fit(cov_type="HC3")
net = NeuralNetRegression.from_formula("foodexp ~ income", households).fit(cov_type="HC3")

print(net.summary())
print("\nThe fitted function:")
print(net.equation())

incomes = households.income.quantile([0.1, 0.5, 0.9]).round()
print("\nFood spending per extra franc, at the 10th, 50th and 90th percentiles of income:")
print(net.get_margeff(at={"income": incomes.tolist()}).summary_frame().round(3).to_string())
print(f"OLS, at every income: {ols.params['income']:.3f} (std err {ols.bse['income']:.3f})")

print("\nWhich predicts other households better?")
print(compare({"ols": ols, "network": net}, cv=10).drop(columns=["nobs", "llf", "bic"]).round(1).to_string())
