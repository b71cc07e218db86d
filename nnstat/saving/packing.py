"""The two classes whose stored form is not just their fields."""

from typing import Any

from nnstat.design.formulas.user_code import submodules
from nnstat.design.frames.tables import unlabelled
from nnstat.design.frames.variables import variables_frame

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


def with_submodules(values: Values) -> Values:
    """Add the modules that an expression needs. Reading them imports them."""
    return values | {"imports": submodules(values["code"], values["constants"])}
