"""The analyses, in one module for each kind of model. A new module is listed here."""

from . import amounts, classes, counts, curves, least_squares, lifetimes, mixed

GROUPS = {
    "least squares": least_squares.ANALYSES,
    "classes": classes.ANALYSES,
    "counts": counts.ANALYSES,
    "amounts": amounts.ANALYSES,
    "lifetimes": lifetimes.ANALYSES,
    "mixed": mixed.ANALYSES,
    "curves": curves.ANALYSES,
}
ANALYSES = [analysis for group in GROUPS.values() for analysis in group]
