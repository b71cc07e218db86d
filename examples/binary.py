"""Does seeing a candidate as more conservative win him votes or lose them, and for whom?

A logit gives that perception one sign for all voters. The network lets it depend on the voter's own position.
Positions run from 1 (extremely liberal) to 7 (extremely conservative).

Data: 944 respondents to the American National Election Studies of 1996, as statsmodels ships them.
"""

import statsmodels.api as sm
import statsmodels.formula.api as smf

from nnstat import NeuralNetRegression, compare

voters = sm.datasets.anes96.load_pandas().data
voters = voters.rename(columns={"vote": "votes_dole", "selfLR": "own", "ClinLR": "clinton", "DoleLR": "dole"})

formula = "votes_dole ~ own + clinton + dole + income"
logit = smf.logit(formula, voters).fit(disp=False)
net = NeuralNetRegression.from_formula(formula, voters).fit()
print(net.summary(weights=False))

print("\nChange in the chance of voting for Dole when he is seen as one point more conservative:")
for own in [2, 4, 6]:
    effects = {name: fit.get_margeff(at={"own": own}) for name, fit in [("network", net), ("logit", net.linear)]}
    texts = [f"{name} {e.margeff['dole']:+.3f} (std err {e.margeff_se['dole']:.3f})" for name, e in effects.items()]
    print(f"  own position {own}:", ", ".join(texts))

print("\nWhich predicts other voters better?")
print(compare({"logit": logit, "network": net}, cv=10).drop(columns=["nobs", "llf", "bic"]).round(3).to_string())
