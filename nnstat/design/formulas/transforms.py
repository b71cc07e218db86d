"""Stateful transforms, with their learnt state as plain data that holds no training rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import patsy

from nnstat._util.arrays import Floats

State = dict[str, Any]

_MAX_DF = 1000
_KINDS = {  # by class, since a worker process holds copies of the functions
    getattr(patsy, kind).__patsy_stateful_transform__: kind
    for kind in ("center", "standardize", "bs", "cr", "cc", "te")
}


def is_stateful(function: Any) -> bool:
    return hasattr(function, "__patsy_stateful_transform__")


def learn(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> State:
    """What one call of a stateful transform learns from its arguments."""
    kind = _KINDS.get(function.__patsy_stateful_transform__)
    if kind is None:
        return {"kind": "custom", "transform": _memorise(function, args, kwargs)}
    x = np.asarray(args[0] if args else kwargs["x"], dtype=float)
    if not np.isfinite(x).all():
        raise ValueError(f"the argument of {kind}() is NaN or infinite in some rows")
    if kind == "center":
        return {"kind": "affine", "shift": x.mean(axis=0), "scale": 1.0}
    if kind == "standardize":
        return _standardize(*args, **kwargs)
    if (kwargs.get("df") or 0) > _MAX_DF:  # the basis is built before the size of the network is known
        raise ValueError(f"df may be at most {_MAX_DF}")
    learnt = _memorise(function, args, kwargs)
    if kind == "bs":
        # One row's width tells whether the first basis function is kept, however the arguments were spelt.
        rest = {name: value for name, value in kwargs.items() if name != "x"}
        width = learnt.transform(x[:1], *args[1:], **rest).shape[1]
        return {"kind": kind, "knots": learnt._all_knots, "degree": int(learnt._degree), "width": width, "open": False}
    knots = {} if kind == "te" else {"knots": learnt._all_knots}
    return {"kind": kind, "constraints": learnt._constraints} | knots


def learn_again(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], old: State) -> State:
    """Learn from a part of the first sample, so that the rest of it can still be transformed."""
    if old["kind"] == "bs" and len(args) <= 5:
        kwargs = kwargs | {"lower_bound": old["knots"][0], "upper_bound": old["knots"][-1]}
    try:
        new = learn(function, args, kwargs)
    except ValueError:  # too few distinct values for the knots
        new = old
    return new | {"open": True} if new["kind"] == "bs" else new  # an inner transform may move rows past the bounds


def apply(state: State, args: tuple[Any, ...], kwargs: dict[str, Any], strict: bool) -> Any:
    """Transform by a learnt state. Unless `strict`, B-splines extend past their bounds, as derivatives there need."""
    kind = state["kind"]
    if kind == "custom":
        return state["transform"].transform(*args, **kwargs)
    if kind == "te":
        return patsy.te(*args, constraints=state["constraints"])
    x = args[0] if args else kwargs["x"]
    if kind == "affine":
        return ((x if isinstance(x, pd.Series) else np.asarray(x)) - state["shift"]) / state["scale"]
    x = np.asarray(x, dtype=float).ravel()
    if kind == "bs":
        return _b_spline(x, state, strict and not state["open"])
    lower, *inner, upper = state["knots"]
    return getattr(patsy, kind)(x, knots=inner, lower_bound=lower, upper_bound=upper, constraints=state["constraints"])


def _memorise(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    transform = function.__patsy_stateful_transform__()
    transform.memorize_chunk(*args, **kwargs)
    transform.memorize_finish()
    return transform


def _standardize(x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> State:
    """patsy's own version loops over the rows, and turns a constant into NaN."""
    x = np.asarray(x, dtype=float)
    sd = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0, ddof=ddof), 1.0)[()]
    return {"kind": "affine", "shift": x.mean(axis=0) if center else 0.0, "scale": sd if rescale else 1.0}


def _b_spline(x: Floats, state: State, strict: bool) -> Floats:
    from scipy.interpolate import splev  # slow to import, and seldom needed

    knots = state["knots"]
    degree = state["degree"]
    outside = x[(x < knots[0]) | (x > knots[-1])]
    if strict and len(outside):
        raise ValueError(
            f"{outside[0]:g} is outside the spline's range, {knots[0]:g} to {knots[-1]:g}. "
            "Fit with a wider lower_bound and upper_bound, or with cr(), which extends linearly"
        )
    units = np.eye(len(knots) - degree - 1)[-state["width"] :]
    return np.array([splev(x, (knots, unit, degree)) for unit in units]).T
