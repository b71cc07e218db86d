"""A term of a design: its columns, and its kind."""

from dataclasses import dataclass, replace
from typing import Any

from nnstat.terms.kind import Kind, Margin
from nnstat.terms.unmarked import Unmarked


@dataclass(frozen=True)
class Term:
    """A term of the formula.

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
    kind : Kind
        How it enters the model.
    levels : tuple or None
        The groups of a term that groups the rows.
    automatic : bool
        Whether it is random because it has many levels, and not because the user marked it.
    indicator : bool
        Whether it is the column that is 1 where its variable is missing.
    margins : tuple of Margin
        The other terms whose columns its components read.
    """

    name: str
    columns: tuple[int, ...]
    variables: tuple[str, ...]
    categorical: bool
    kind: Kind = Unmarked()
    levels: tuple[Any, ...] | None = None
    automatic: bool = False
    indicator: bool = False
    margins: tuple[Margin, ...] = ()

    def linear_counterpart(self) -> "Term":
        """The term as the linear model has it."""
        return replace(self, kind=self.kind.linear_counterpart())
