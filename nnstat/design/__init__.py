"""The one door for users' data: frames, formulas and arrays become clean arrays, and results get their rows back."""

from nnstat.design.build import from_arrays, from_formula, relearn
from nnstat.design.design import Design
from nnstat.design.distributed.partitions import Partitions
from nnstat.design.formulas.parser import capture_environment
from nnstat.design.frames.newdata import NewRows
from nnstat.design.frames.sample import ROW_DATA, Sample
from nnstat.design.frames.variables import Variable
from nnstat.design.response import Response
from nnstat.terms.term import Term

__all__ = [
    "ROW_DATA",
    "Design",
    "NewRows",
    "Partitions",
    "Response",
    "Sample",
    "Term",
    "Variable",
    "capture_environment",
    "from_arrays",
    "from_formula",
    "relearn",
]
