"""Predictive distributions of new observations."""
