"""What makes a voter a Republican, and are straight lines enough to describe it?

Data: 944 respondents to the American National Election Studies of 1996, as statsmodels ships them.

Usage: python examples/quickstart.py [path of an image to save the effect curves in]
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

from nnstat import NeuralNetRegression, compare

survey = sm.datasets.anes96.load_pandas().data
voters = pd.DataFrame(
    {
        "party": survey.PID,  # from 0 (strong Democrat) to 6 (strong Republican)
        "own": survey.selfLR,  # the voter's position, from 1 (extremely liberal) to 7 (extremely conservative)
        "dole": survey.DoleLR,  # where the voter places Dole, the Republican candidate, on that scale
        "income": survey.income,  # the household's bracket, from 1 to 24
    }
)

formula = "party ~ own + dole + income"
ols = smf.ols(formula, voters).fit()
net = NeuralNetRegression.from_formula(formula, voters).fit()
print(net.summary())

print("\nThe effect of placing Dole at 6 and not at 3, by the voter's own position:")
for own in [2, 6]:
    moved = {"own": own, "dole": 6}, {"own": own, "dole": 3}
    found, straight = net.contrast(*moved).summary_frame().iloc[0], 3 * ols.params["dole"]
    print(f"  at {own}: {found.effect:+.2f} ({found.ci_lower:+.2f} to {found.ci_upper:+.2f}); OLS says {straight:+.2f}")

print("\nThe error on other voters, by 10-fold cross-validation:")
print(compare({"ols": ols, "network": net}, cv=10)[["cv_loss", "cv_diff", "cv_diff_se"]].round(2))

if len(sys.argv) > 1:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    net.plot_effects("own", ax=left)
    net.plot_effects("dole", at={"own": [2, 6]}, ax=right)
    left.set(xlabel="own position, from liberal to conservative", ylabel="party, from Democrat to Republican")
    right.set(xlabel="where the voter places Dole", ylabel="")
    figure.savefig(sys.argv[1], dpi=100)
