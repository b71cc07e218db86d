"""Fits to imputed copies of one data set, combined into one answer."""

from nnstat.pooling.results import PooledResults, pool

__all__ = ["PooledResults", "pool"]
