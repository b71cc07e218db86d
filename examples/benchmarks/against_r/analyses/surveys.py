"""Sampling weights, strata and sampling units. Only the first two have their own study's weights."""

from typing import Any

import numpy as np

from ..declaration import Analysis
from .lifetimes import COX


def _design(**keywords: str) -> dict[str, Any]:
    return {"cov_type": "survey", "cov_kwds": keywords}


# Schools are the units, in strata of about 40 by their number. One school is a stratum of its own.
_SCHOOLS = {
    "stratum": lambda d: np.where(d.School == 1224, -1, d.School // 2500),
    "weight": lambda d: np.where(d.Minority == "Yes", 1, 3) * (1 + d.School % 4),
}

ANALYSES = [
    Analysis(
        name="CES11",
        source="Fox and Weisberg",
        data="carData/CES11",
        formula="abortion ~ importance + gender + education + urban",
        options={"sampling_weights": "weight"},
        fit_options=_design(strata="province"),
        r="svyglm(abortion ~ importance + gender + education + urban, "
        "svydesign(~1, strata = ~province, weights = ~weight, data = d), family = quasibinomial)",
    ),
    Analysis(
        name="nwtco, case-cohort",
        source="?survival::cch",
        data="survival/nwtco",
        columns={
            "weight": lambda d: np.where(d.rel == 1, 1, d["in.subcohort"] * (d.rel == 0).sum() / 583),
            "years": lambda d: d.age / 12,
        },
        formula="edrel + rel ~ C(stage) + C(histol) + years",
        options={"family": "survival", "sampling_weights": "weight"},
        fit_options=_design(strata="rel"),
        r="svycoxph(Surv(edrel, rel) ~ factor(stage) + factor(histol) + years, "
        "svydesign(~1, strata = ~rel, weights = ~weight, data = d[d$weight > 0, ]))",
        allowance=COX,
        unexplained=("years",),
    ),
    Analysis(
        name="Chile, a domain",
        source="Fox and Weisberg",
        data="carData/Chile",
        columns={
            "weight": lambda d: np.sqrt(d.population),
            "statusquo": lambda d: d.statusquo.mask(d.population < 10_000),
        },
        formula="statusquo ~ sex + age + income",
        options={"sampling_weights": "weight"},
        fit_options=_design(strata="region", groups="population"),
        r="svyglm(statusquo ~ sex + age + income, "
        "svydesign(~population, strata = ~region, weights = ~weight, nest = TRUE, data = d))",
    ),
    Analysis(
        name="MathAchieve, a survey",
        source="Raudenbush and Bryk",
        data="nlme/MathAchieve",
        columns=_SCHOOLS,
        formula="MathAch ~ SES + Sex + Minority",
        options={"sampling_weights": "weight"},
        fit_options=_design(strata="stratum", groups="School"),
        r="svyglm(MathAch ~ SES + Sex + Minority, svydesign(~School, strata = ~stratum, weights = ~weight, data = d))",
    ),
]
