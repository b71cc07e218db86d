"""The earlier name of terms/assembly.py."""

from typing import Any

from nnstat.predictor.layout import Predictor
from nnstat.terms import assembly

unmarked_predictor = assembly.unmarked_predictor


def with_marks(*arguments: Any) -> Predictor:
    predictor, terms, scaling, x, weights, rising = arguments
    return assembly.with_marks(predictor, terms, scaling, x, weights, lambda: rising)
