"""The column of a survival response that says how each row's time ended."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.design.frames.containers import some
from nnstat.families.outcome import Outcome

_MOST_CAUSES = 10


@dataclass(frozen=True, eq=False)
class Events:
    """How the column is coded.

    Attributes
    ----------
    causes
        The labels of the C causes.
    values : (1 + C,)
        What the response holds for a censored time, and then for each cause.
    """

    causes: tuple[Any, ...] = (1,)
    values: tuple[float, ...] = (0.0, 1.0)

    @classmethod
    def read(cls, response: Outcome, censored: Any) -> "Events":
        """The coding of a response's second column. Without a `censored` label it must hold 0 and 1."""
        name = response.names[1]
        values = np.unique(response.values[1]).tolist()
        if response.last_levels:
            labels = [response.last_levels[int(value)] for value in values]
        else:
            labels = [int(value) if value.is_integer() else value for value in values]
        if censored is None:
            if response.last_levels or not set(values) <= {0, 1}:
                raise ValueError(
                    "family='survival' needs a time, and then an event that is 1 where it was seen and 0 where the "
                    f"time is censored, but {name!r} has {some(labels)}. Name the censored one with censored=."
                )
            return cls()
        if not isinstance(censored, str | Real | np.bool_):
            raise ValueError(f"censored must be one label of {name!r}, not {censored!r}.")
        matches = [place for place, label in enumerate(labels) if label == censored or str(label) == str(censored)]
        if not matches:
            raise ValueError(f"censored={censored!r} does not occur in {name!r}, which has {some(labels)}.")
        if not 1 < len(labels) <= _MOST_CAUSES + 1:
            raise ValueError(
                f"family='survival' needs 1 to {_MOST_CAUSES} kinds of event, but {name!r} has {len(labels) - 1}."
            )
        labels.pop(matches[0])
        return cls(tuple(labels), (values.pop(matches[0]), *values))

    def codes(self, response: Outcome) -> Floats:
        """0 for a censored time, and else the cause's number from 1."""
        matches = response.values[1] == np.array(self.values)[:, None]
        if not (is_known := matches.any(axis=0)).all():
            raise ValueError(
                f"{response.names[1]!r} has {response.values[1][~is_known][0]:g}, which is neither the censored label "
                f"nor among the events that the model knows, {some(self.causes)}."
            )
        return matches.argmax(axis=0).astype(float)
