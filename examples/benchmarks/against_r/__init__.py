"""Textbook analyses of real data, fitted by nnstat and by R."""
