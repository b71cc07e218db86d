"""Minimise the loss of a network of a given shape, and the record of a fit. Arrays only."""
