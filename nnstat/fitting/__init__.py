"""From standardised data to a fitted network: the optimiser, the penalty and the search. Arrays only."""
