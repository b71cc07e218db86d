"""Counts: Poisson, negative binomial and zero-inflated."""

from ..declaration import ITERATED, Analysis, Departure, clustered

NO_OVERDISPERSION = {"scale": 1}

ANALYSES = [
    Analysis(
        name="breslow",
        source="Davison and Hinkley",
        data="boot/breslow",
        formula="y ~ C(age) + smoke",
        options={"family": "poisson", "exposure": "n"},
        book_options=NO_OVERDISPERSION,
        r="glm(y ~ factor(age) + smoke + offset(log(n)), poisson, d)",
    ),
    Analysis(
        name="warpbreaks",
        source="?datasets::warpbreaks",
        data="datasets/warpbreaks",
        formula="breaks ~ wool * tension",
        options={"family": "poisson"},
        fit_options={"scale": "X2"},
        r="glm(breaks ~ wool * tension, quasipoisson, d)",
    ),
    Analysis(
        name="crime1",
        source="Wooldridge",
        data="wooldridge/crime1",
        formula="narr86 ~ pcnv + avgsen + tottime + ptime86 + qemp86 + inc86 + black + hispan + born60",
        options={"family": "poisson"},
        fit_options={"cov_type": "HC0"},
        book_options=NO_OVERDISPERSION,
        r="glm(narr86 ~ pcnv + avgsen + tottime + ptime86 + qemp86 + inc86 + black + hispan + born60, poisson, d)",
        conventions={"covariance": "sandwich(fit)"},
        departure=Departure(
            "Most men have 0 in several inputs, where the curves are steep.",
            "gam(narr86 ~ s(pcnv) + s(avgsen) + s(tottime) + s(ptime86) + s(qemp86) + s(inc86) + black"
            " + hispan + born60, data = d, poisson, method = 'REML')",
        ),
        unexplained=("pcnv", "ptime86", "inc86"),
    ),
    Analysis(
        name="epil",
        source="Venables and Ripley",
        data="MASS/epil",
        formula="y ~ lbase * trt + lage + V4",
        options={"family": "poisson"},
        fit_options=clustered("subject"),
        book_options=NO_OVERDISPERSION,
        r="glm(y ~ lbase * trt + lage + V4, poisson, d)",
        conventions={"covariance": "vcovCL(fit, ~subject, type = 'HC1')"},
    ),
    Analysis(
        name="quine",
        source="Venables and Ripley",
        data="MASS/quine",
        formula="Days ~ Eth + Sex + Age + Lrn",
        options={"family": "negative_binomial"},
        r="glm.nb(Days ~ Eth + Sex + Age + Lrn, d)",
        conventions={"covariance": "negbin_covariance(fit)"},
        allowance=ITERATED,
    ),
    Analysis(
        name="fishing",
        source="Hilbe",
        data="COUNT/fishing",
        formula="totabund ~ meandepth * period",
        options={"family": "negative_binomial", "exposure": "sweptarea"},
        r="glm.nb(totabund ~ meandepth * period + offset(log(sweptarea)), d)",
        conventions={"covariance": "negbin_covariance(fit)"},
        allowance=ITERATED,
    ),
    Analysis(
        name="RecreationDemand",
        source="Kleiber and Zeileis",
        data="AER/RecreationDemand",
        formula="trips ~ .",
        options={"family": "negative_binomial"},
        r="glm.nb(trips ~ ., d)",
        conventions={"covariance": "negbin_covariance(fit)"},
        departure=Departure(
            "A quality of 0 means no rating, and nearly always no trip.",
            "gam(trips ~ s(quality, k = 6) + ski + income + userfee + s(costC) + s(costS)"
            " + s(costH), data = d, nb, method = 'REML')",
        ),
        allowance=ITERATED,
        unexplained=("quality", "ski[T.yes]", "income", "costC", "costS", "costH"),
    ),
    Analysis(
        name="bioChemists, Poisson",
        source="?pscl::zeroinfl",
        data="pscl/bioChemists",
        formula="art ~ .",
        options={"family": "zero_inflated_poisson"},
        book_options=NO_OVERDISPERSION,
        r="zeroinfl(art ~ . | ., d)",
        departure=Departure(
            "The mentor's articles have a falling return.", "zeroinfl(art ~ fem + mar + kid5 + phd + log1p(ment), d)"
        ),
        allowance=ITERATED,
        unexplained=("ment",),
    ),
    Analysis(
        name="bioChemists, negative binomial",
        source="?pscl::zeroinfl",
        data="pscl/bioChemists",
        formula="art ~ .",
        options={"family": "zero_inflated_negative_binomial"},
        r="zeroinfl(art ~ . | ., d, dist = 'negbin')",
        allowance=ITERATED,
    ),
]
