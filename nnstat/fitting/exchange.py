"""Exchange units at a given size."""

import numpy as np

from nnstat.fitting.state import State


def exchanged(state: State, rng: np.random.Generator) -> State:
    return state
