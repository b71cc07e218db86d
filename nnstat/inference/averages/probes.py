"""Other names for what is in `counterfactuals`."""

from nnstat.inference.averages.counterfactuals import Averager
from nnstat.inference.averages.counterfactuals import predictions as at_values

__all__ = ["Averager", "at_values"]
