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
print(net.summary())

print("\nChange in the probability of voting for Dole when he is placed at 6 and not at 4:")
for own in [2, 4, 6]:
    moved = {"own": own, "dole": 6}, {"own": own, "dole": 4}
    rows = {
        name: fit.contrast(*moved).summary_frame().iloc[0] for name, fit in [("network", net), ("logit", net.linear)]
    }
    texts = [f"{name} {row.effect:+.3f} (std err {row.se:.3f})" for name, row in rows.items()]
    print(f"  own position {own}:", ", ".join(texts))

print("\nWhich predicts other voters better?")
print(compare({"logit": logit, "network": net}, cv=5)[["df", "cv_loss", "cv_diff", "cv_diff_se"]].round(3))
