"""The mathematics: parameter layout, the forward pass and its derivatives, and the families. Arrays only."""
