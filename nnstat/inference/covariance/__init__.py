"""The covariance of the estimates: the Laplace approximation, the sandwich and the delta method."""
