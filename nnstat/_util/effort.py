"""The few sample sizes, and the one cost, from which limits on effort are taken.

Every prefix of the rows' canonical order is a fair sample. The error of a mean over n rows is ``1 / sqrt(n)`` standard
deviations: about 2%, 0.7% and 0.2% for these sizes.
"""

SMALL_SAMPLE = 2000  # for moments, quantiles and screening
MEDIUM_SAMPLE = 20_000  # for design effects, tests and the size of a network
LARGE_SAMPLE = 250_000  # more rows change no choice, only the weights

CHEAP_WORK = 2e6  # multiplications that take about as long as Python's overhead in one step of the optimiser
