"""The classes whose stored form is not just their fields."""

from typing import Any

from nnstat.design.formulas.user_code import submodules
from nnstat.design.frames.containers import unlabelled
from nnstat.design.frames.variables import variables_frame
from nnstat.terms import KINDS, Unmarked
from nnstat.terms.kind import Margin

Values = dict[str, Any]


def pack_sample(values: Values) -> Values:
    """Leave out the variables that are columns of the design matrix."""
    frame = values["variables"]
    shared = values["shared"]
    columns = {name: None if name in shared else unlabelled(frame[name]) for name in frame}
    return values | {"variables": columns}


def unpack_sample(values: Values) -> Values:
    """The inverse of `pack_sample`."""
    return values | {"variables": variables_frame(values["variables"], values["exog"], values["shared"])}


def pack_term(values: Values) -> Values:
    """A term's kind is stored as its name in the registry and its settings, so a new kind needs no line of its own."""
    kind = values.pop("kind")
    names = {registered: name for name, registered in KINDS.items()}
    margins = tuple(map(tuple, values["margins"]))
    return values | {"mark": names.get(type(kind)), "settings": kind.settings, "margins": margins}


def unpack_term(values: Values) -> Values:
    """The inverse of `pack_term`. Format 2 has a curve's settings among the term's own fields."""
    name = values.get("mark")
    if name is not None and name not in KINDS:
        raise ValueError(f"It holds a {name!r} term, which this release does not know. Upgrade nnstat.")
    older = {key: values[key] for key in ("monotone", "period") if values.get(key) is not None}
    kind = Unmarked() if name is None else KINDS[name](**values.get("settings", older))
    return values | {"kind": kind, "margins": tuple(Margin(*margin) for margin in values.get("margins", ()))}


def with_submodules(values: Values) -> Values:
    """Add the modules that an expression needs. Reading them imports them."""
    return values | {"imports": submodules(values["code"], values["constants"])}
