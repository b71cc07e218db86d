"""The response as it is handed to a family, with the checks that families share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnstat._util.arrays import Floats
from nnstat.families.strata import Strata


@dataclass(frozen=True, eq=False)
class Outcome:
    """The left side of a model, as a family reads it.

    Attributes
    ----------
    names
    values : (columns, n)
        Numbers, or the codes of `levels`.
    levels
        The classes of a categorical response, else None.
    ordered
        Whether those classes run from the lowest to the highest.
    entry : (n,), optional
        When each row came under observation.
    last_levels
        If the last of several columns is categorical, the levels whose codes it holds.
    strata
        The groups that are to have baselines of their own.
    exog : (n, columns), optional
        The design rows, which tell each one's stratum.
    """

    names: tuple[str, ...]
    values: Floats
    levels: tuple[Any, ...] | None = None
    ordered: bool = False
    entry: Floats | None = None
    last_levels: tuple[Any, ...] | None = None
    strata: Strata | None = None
    exog: Floats | None = None

    @property
    def label(self) -> str:
        """The response as a message names it."""
        return " + ".join(self.names)

    @property
    def is_binary(self) -> bool:
        """Whether it is one column of zeros and ones, with some of each."""
        values = self.values
        return len(values) == 1 and bool(((values == 0) | (values == 1)).all() and np.ptp(values) > 0)

    def require_one_column(self, family: str) -> None:
        """Refuse several responses."""
        if len(self.names) > 1:
            raise ValueError(f"family={family!r} takes one response, not {list(self.names)}. Fit a model to each.")

    def require_numbers(self, family: str) -> None:
        """Refuse classes, other than False and True."""
        if self.levels and not (self.is_binary and isinstance(self.levels[0], bool | np.bool_)):
            raise ValueError(
                f"family={family!r} cannot model {self.label!r}, which has the {len(self.levels)} categories "
                f"{list(self.levels[:5])}. Leave family out, or give a numeric response."
            )

    def require(self, family: str, is_inside: Floats, needs: str) -> None:
        """Refuse the first value outside a family's range, by name."""
        if not is_inside.all():
            row, column = np.argwhere(~is_inside.T)[0]
            raise ValueError(
                f"family={family!r} needs {needs}, but {self.names[column]!r} has {self.values[column, row]:g}."
            )
