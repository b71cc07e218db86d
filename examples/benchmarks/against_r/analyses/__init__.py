"""The analyses, in one module for each kind of model. A new module is listed here."""

from . import amounts, classes, counts, curves, imputations, least_squares, lifetimes, mixed, surveys

GROUPS = {
    "least squares": least_squares.ANALYSES,
    "classes": classes.ANALYSES,
    "counts": counts.ANALYSES,
    "amounts": amounts.ANALYSES,
    "lifetimes": lifetimes.ANALYSES,
    "mixed": mixed.ANALYSES,
    "curves": curves.ANALYSES,
    "surveys": surveys.ANALYSES,
    "imputations": imputations.ANALYSES,
}
ANALYSES = [analysis for group in GROUPS.values() for analysis in group]
