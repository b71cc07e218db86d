"""Copies of models and results."""

from typing import Any, Self


class Copyable:
    """Copies that do not go through `__reduce__`, which refuses a formula whose own functions cannot be stored."""

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        from nnstat import storage  # imported late, since storage imports the classes that use this one

        return storage.duplicate(self)
