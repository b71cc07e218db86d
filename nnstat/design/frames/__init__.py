"""Data frames as columns of numbers and of level codes."""
