"""Regression kriging: a predictor that adds to a fit what the residuals of nearby rows say."""

from nnstat.kriging.predictor import Kriging

__all__ = ["Kriging"]
