"""Formulas as terms, factors and the code in them."""
