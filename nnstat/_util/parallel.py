"""What cross-validation and the bootstrap share: refits through joblib, and their random numbers."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from nnstat._util.progress import progress_bar

Value = TypeVar("Value")


def run_jobs(
    function: Callable[..., Value],
    arguments: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    disp: bool | None,
    **bar: Any,
) -> list[Value]:
    """`function` of each tuple of arguments, in order, from joblib's current backend."""
    from joblib import Parallel, delayed  # imported late, since it is slow to import

    # The bar counts jobs as they are handed out, since not every backend can yield them as they finish.
    return Parallel(n_jobs)(delayed(function)(*each) for each in progress_bar(disp, iterable=arguments, **bar))


def generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, another generator or None. The global state is never used."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be a whole number of at least 0, a numpy Generator or None, not {random_state!r}."
        ) from None
