"""Data in a standard scale and a canonical order, and the way back to its own units. Arrays only."""
