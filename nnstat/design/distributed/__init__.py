"""Designs and samples of Dask DataFrames."""
