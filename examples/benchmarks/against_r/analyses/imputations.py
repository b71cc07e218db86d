"""Fits to imputed copies, beside mice's `pool`. Both programs get the same copies."""

from ..declaration import ImputedAnalysis

ANALYSES = [
    ImputedAnalysis(
        name="airquality, imputed",
        source="van Buuren",
        data="datasets/airquality",
        columns={"Solar": lambda d: d["Solar.R"]},
        formula="Ozone ~ Wind + Temp + Solar",
        r="pooled(function(copy) lm(Ozone ~ Wind + Temp + Solar, copy))",
    ),
    ImputedAnalysis(
        name="Pima, imputed",
        source="Venables and Ripley",
        data="MASS/Pima.tr2",
        formula="type ~ glu + bp + skin + bmi",
        r="pooled(function(copy) glm(type ~ glu + bp + skin + bmi, binomial, copy))",
    ),
]
