"""Fitted models side by side: information criteria, and paired cross-validation."""

from nnstat.comparison.table import compare

__all__ = ["compare"]
