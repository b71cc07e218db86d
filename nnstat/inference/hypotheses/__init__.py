"""Wald and score tests: of weights, of terms, of shapes and of linearity."""
