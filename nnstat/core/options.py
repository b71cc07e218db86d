"""The options of a model and of a fit, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from nnstat.design import ROW_DATA
from nnstat.families import with_censored
from nnstat.inference.covariance.dependence import Dependence
from nnstat.inference.covariance.rules import ScaleRule
from nnstat.terms import MARKS

MOST_WEIGHTS = 12_000  # the covariance of this many takes 1.2 GB
_DEFAULTS = {
    "variance": "auto",
    "hidden": "auto",
    "family": None,
    "link": None,
    "censored": None,
    "penalty": "auto",
    "scale_responses": True,
    "skip": False,
    "average": True,
}
_ADVICE = {
    "weights": "Use freq_weights for counts of repeated rows, var_weights for precisions, as WLS's weights are, or "
    "sampling_weights for a survey.",
}
_SWITCHES = ("scale_responses", "skip", "average")


@dataclass(frozen=True)
class ModelOptions:
    """A model's options. `hidden` and `penalty` are None where they are to be chosen from the data."""

    hidden: tuple[int, ...] | None
    penalty: float | None
    scale_responses: bool
    skip: bool
    average: bool = True
    variance: str = "auto"

    def check_size(self, columns: int, widest_term: str, widest_width: int, outputs: int = 1) -> None:
        """Refuse a network that is too large to fit, saying what makes it so."""
        widths = (columns, *(self.hidden or ()), outputs)
        count = sum((1 + sources) * targets for sources, targets in zip(widths, widths[1:]))
        count += columns * outputs if self.skip and self.hidden else 0
        if count <= MOST_WEIGHTS:
            return
        causes = [f"{columns:,} input {'column' if columns == 1 else 'columns'}"]
        if widest_width > 1:
            causes[0] += f" ({widest_width:,} from {widest_term})"
        if self.hidden:
            causes.append(f"hidden={self.hidden}")
        if outputs > 1:
            causes.append(f"{outputs:,} outputs")
        raise ValueError(
            f"The network would have {count:,} weights, and the limit is {MOST_WEIGHTS:,}. It has "
            f"{' and '.join(causes)}: use fewer units, inputs or levels."
        )


@dataclass(frozen=True)
class FitOptions:
    """The checked arguments of `fit`, with which a refit repeats it."""

    start: Literal["search", "maxr"]
    maxiter: int | None
    dependence: Dependence
    dispersion: ScaleRule
    has_start_params: bool = False


def read_options(given: Mapping[str, Any]) -> tuple[ModelOptions, Any, Any, dict[str, Any]]:
    """Split a model's keywords into its options, the family, the link, and the row data, such as weights."""
    if unknown := [name for name in given if name not in (*_DEFAULTS, *ROW_DATA, *MARKS)]:
        known = [*_DEFAULTS, *ROW_DATA, *MARKS]
        close = get_close_matches(unknown[0], known, n=1)
        advice = _ADVICE.get(
            unknown[0], f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(known)}."
        )
        raise TypeError(f"Unknown option {unknown[0]!r}. {advice}")
    values = _DEFAULTS | dict(given)
    for name in _SWITCHES:
        if not isinstance(values[name], bool | np.bool_):
            raise ValueError(f"{name} must be True or False, not {values[name]!r}.")
    hidden = _hidden(values["hidden"])
    penalty = _penalty(values["penalty"])
    if hidden == () and penalty is None:
        penalty = 0.0
    switches = {name: bool(values[name]) for name in _SWITCHES}
    options = ModelOptions(hidden, penalty, variance=_variance(values["variance"]), **switches)
    family = with_censored(values["family"], values["censored"])
    return options, family, values["link"], {name: given.get(name) for name in ROW_DATA}


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """The value as an int, or a ValueError that names it."""
    if not _is_whole(value) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _variance(value: Any) -> str:
    if not isinstance(value, str) or value not in ("auto", "constant") and not value.strip().startswith("~"):
        raise ValueError(f"variance must be 'auto', 'constant' or a formula such as '~ x + z', not {value!r}.")
    return "constant" if value.replace(" ", "") == "~1" else value.strip()


def _hidden(value: Any) -> tuple[int, ...] | None:
    if isinstance(value, str) and value == "auto":
        return None
    widths = list(value) if isinstance(value, tuple | list) else [value]
    if not all(_is_whole(width) and width >= (len(widths) > 1) for width in widths):
        raise ValueError(f"hidden must be 'auto', a number of units, or a tuple of one a layer, not {value!r}.")
    return tuple(int(width) for width in widths if width)


def _penalty(value: Any) -> float | None:
    if isinstance(value, str) and value == "auto":
        return None
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < np.inf:
        raise ValueError(f"penalty must be 'auto' or a finite number of at least 0, not {value!r}.")
    return float(value)
