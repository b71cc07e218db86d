"""Who calls themselves an independent, and who a Democrat or a Republican?

Positions run from 1 (extremely liberal) to 7 (extremely conservative). Independents include those who lean to a party.

Data: 944 respondents to the American National Election Studies of 1996, as statsmodels ships them.
"""

import pandas as pd
import statsmodels.api as sm

from nnstat import NeuralNetRegression, compare

voters = sm.datasets.anes96.load_pandas().data.rename(columns={"selfLR": "own", "ClinLR": "clinton", "DoleLR": "dole"})
voters["party"] = pd.cut(voters.PID, [-1, 1, 4, 6], labels=["Democrat", "independent", "Republican"])

formula = "party ~ own + clinton + dole + age"
ordinal = NeuralNetRegression.from_formula(formula, voters).fit()  # the default, since pd.cut orders its labels
mnlogit = NeuralNetRegression.from_formula(formula, voters, family="multinomial", hidden=0).fit()
net = NeuralNetRegression.from_formula(formula, voters, family="multinomial").fit()
print(net.summary())

print("\nThe average probability of each answer, by the voter's own position:")
shares = net.partial_dependence("own", values=range(1, 8)).xs("mean", axis=1, level=1)
print(shares.round(2).to_string())
print(f"Independents are likeliest at position {shares['independent'].idxmax():g}.")

print("\nWhich predicts other voters better, and does it help to take the answers as ordered?")
fits = {"multinomial logit": mnlogit, "network": net, "ordinal network": ordinal}
print(compare(fits, cv=5)[["df", "cv_loss", "cv_diff", "cv_diff_se"]].round(3))
