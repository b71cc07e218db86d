"""Choose the units, the decay and the size: from standardised rows to a fit. Arrays only."""
