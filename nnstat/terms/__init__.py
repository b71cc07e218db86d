"""The kinds of term: one class each, as mgcv has one constructor for each kind of smooth."""

from nnstat.terms.curve import Curve
from nnstat.terms.curve_by_level import CurveByLevel
from nnstat.terms.kind import Kind
from nnstat.terms.linear import Linear
from nnstat.terms.random import Random, RandomSlope
from nnstat.terms.strata import Stratum
from nnstat.terms.surface import Surface
from nnstat.terms.unmarked import Unmarked

# By the names under which they are stored.
KINDS: dict[str, type[Kind]] = {
    "linear": Linear,
    "curve": Curve,
    "curve by level": CurveByLevel,
    "surface": Surface,
    "random slope": RandomSlope,
    "random": Random,
    "strata": Stratum,
}
# What each mark means with one argument.
MARKS = {kind.mark: kind for kind in KINDS.values() if kind.mark and not kind.arguments}

__all__ = ["KINDS", "MARKS", "Curve", "CurveByLevel", "Kind", "Linear", "Random", "RandomSlope", "Surface", "Unmarked"]
