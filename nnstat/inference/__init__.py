"""How sure the fit is: covariances, fit statistics, intervals, effects, tests and influence."""
