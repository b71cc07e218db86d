"""Summaries, equations and plots."""
