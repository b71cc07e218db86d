"""Rational starting values: the logistic basis, MAXR and the layer-by-layer choice of units. Arrays only."""
