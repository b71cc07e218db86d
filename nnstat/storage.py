"""Open saved fits. Files and pickles name `nnstat.storage.restore`, so that name must stay."""

from typing import Any

from nnstat import saving
from nnstat.model import NeuralNetRegression
from nnstat.pooling import PooledResults
from nnstat.results import NeuralNetResults


def load(path: Any) -> Any:
    """Read a fit that `NeuralNetResults.save` wrote, in this release or an earlier one.

    Loading runs code, as any pickle does: load only files that you trust.

    Parameters
    ----------
    path : str, path or binary file

    Returns
    -------
    NeuralNetResults, or PooledResults if those were saved

    Raises
    ------
    ValueError
        If the file is damaged, of another kind or of a later format, or holds code from another version of Python.
    """
    return _results(saving.load(path))


def restore(stored: Any) -> NeuralNetResults | PooledResults | NeuralNetRegression:
    """The results or the model that a pickle holds."""
    kind, content = saving.read(stored)
    return NeuralNetRegression.around(content) if kind == "model" else _results(content)


def _results(content: Any) -> NeuralNetResults | PooledResults:
    return (
        PooledResults(list(map(NeuralNetResults, content))) if isinstance(content, list) else NeuralNetResults(content)
    )
