"""A term of a design: its columns, and its kind."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from nnstat.terms import MARKS, Kind, Unmarked


@dataclass(frozen=True)
class Term:
    """A term of the formula. Ask its `kind` how it enters the model.

    Attributes
    ----------
    name : str
    columns : tuple of int
        Its columns in the design matrix. If it groups the rows, there is one: it holds positions in `levels`, and -1
        for a new or missing level.
    variables : tuple of str
        The data variables that it uses.
    categorical : bool
        Whether it is made of categorical factors only, coded as contrasts to a constant.
    mark, monotone, period
        Its kind as it is stored: a key of `MARKS` or None, and the kind's settings.
    levels : tuple or None
        The groups of a term that groups the rows.
    automatic : bool
        Whether it is random because it has many levels, and not because the user marked it.
    indicator : bool
        Whether it is the column that is 1 where its variable is missing.
    """

    name: str
    columns: tuple[int, ...]
    variables: tuple[str, ...]
    categorical: bool
    mark: str | None = None
    monotone: str | None = None
    period: float | None = None
    levels: tuple[Any, ...] | None = None
    automatic: bool = False
    indicator: bool = False

    @cached_property
    def kind(self) -> Kind:
        """How the term enters the model."""
        if self.mark is None:
            return Unmarked()
        kind = MARKS[self.mark]
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})

    def with_kind(self, kind: Kind) -> "Term":
        """The same columns as another kind of term."""
        return replace(self, mark=kind.mark, monotone=kind.settings.get("monotone"), period=kind.cycle)

    def linear_counterpart(self) -> "Term":
        """The term as the linear model has it."""
        return self.with_kind(self.kind.linear_counterpart())
