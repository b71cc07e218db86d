"""curve() beside mgcv's smooths."""

from ..declaration import Allowance, Analysis

SMOOTHERS = Allowance(
    "The two smoothers have different bases and penalties.",
    {
        "coefficients": None,
        "errors": None,
        "effects": 1.5,
        "errors of effects": 1,
        "predictions": 1.5,
        "errors of predictions": 0.5,
        "dispersion": 0.1,
    },
)

ANALYSES = [
    Analysis(
        name="GAGurine",
        source="Venables and Ripley",
        data="MASS/GAGurine",
        formula="np.log(GAG) ~ curve(Age)",
        r="gam(log(GAG) ~ s(Age, k = 20), data = d, method = 'REML')",
        allowance=SMOOTHERS,
    ),
    Analysis(
        name="wtloss",
        source="Venables and Ripley",
        data="MASS/wtloss",
        formula="Weight ~ curve(Days)",
        r="gam(Weight ~ s(Days), data = d, method = 'REML')",
        allowance=SMOOTHERS,
    ),
    Analysis(
        name="rock",
        source="Venables and Ripley",
        data="datasets/rock",
        formula="np.log(perm) ~ curve(area) + curve(peri) + curve(shape)",
        r="gam(log(perm) ~ s(area) + s(peri) + s(shape), data = d, method = 'REML')",
        allowance=SMOOTHERS,
    ),
    Analysis(
        name="kyphosis",
        source="Hastie and Tibshirani",
        data="rpart/kyphosis",
        formula="Kyphosis ~ curve(Age) + curve(Start) + linear(Number)",
        r="gam(Kyphosis ~ s(Age) + s(Start) + Number, binomial, d, method = 'REML')",
        allowance=SMOOTHERS,
    ),
    Analysis(
        name="nottem",
        source="Venables and Ripley",
        data="datasets/nottem",
        columns={"month": lambda d: d.index % 12},
        formula="value ~ curve(month, period=12) + linear(time)",
        r="gam(value ~ s(month, bs = 'cc', k = 12) + time, data = d, knots = list(month = c(0, 12)), method = 'REML')",
        conventions={"inputs": "'time'"},
        allowance=SMOOTHERS,
    ),
]
