"""The kinds of term: one class each, as mgcv has one constructor for each kind of smooth."""

from nnstat.terms.curve import Curve
from nnstat.terms.kind import Kind
from nnstat.terms.linear import Linear
from nnstat.terms.random import Random
from nnstat.terms.unmarked import Unmarked

MARKS: dict[str, type[Kind]] = {
    "linear": Linear,
    "curve": Curve,
    "random": Random,
}

__all__ = ["MARKS", "Curve", "Kind", "Linear", "Random", "Unmarked"]
