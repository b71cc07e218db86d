"""The one door for users' data: frames, formulas and arrays become clean arrays, and results get their rows back."""

from nnstat.design.build import from_arrays, from_formula, relearn
from nnstat.design.design import Design
from nnstat.design.formula import capture_environment
from nnstat.design.newdata import NewRows
from nnstat.design.partitions import Partitions
from nnstat.design.response import Response, Transform
from nnstat.design.sample import EXTRAS, Sample
from nnstat.design.terms import Term
from nnstat.design.variables import Variable

__all__ = [
    "EXTRAS",
    "Design",
    "NewRows",
    "Partitions",
    "Response",
    "Sample",
    "Term",
    "Transform",
    "Variable",
    "capture_environment",
    "from_arrays",
    "from_formula",
    "relearn",
]
