"""Feed-forward neural networks as ordinary statistical models."""

from nnstat.comparison import compare
from nnstat.model import NeuralNetRegression
from nnstat.pooling import pool
from nnstat.results import NeuralNetResults
from nnstat.starts.basis import logistic_basis
from nnstat.starts.maxr import maxr
from nnstat.storage import load

__version__ = "0.3.0"
__all__ = ["NeuralNetRegression", "NeuralNetResults", "compare", "load", "logistic_basis", "maxr", "pool"]
