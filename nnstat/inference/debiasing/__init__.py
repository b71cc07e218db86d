"""The one-step estimator, which removes the bias of shrinkage from an estimand."""
