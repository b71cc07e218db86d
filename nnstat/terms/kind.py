"""What every kind of term answers and builds. Nothing outside this folder asks for a kind by its name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from nnstat._util.arrays import Floats, Integers
from nnstat.predictor.features import Columns
from nnstat.predictor.layout import Component
from nnstat.predictor.scaling import Scaling


class FactorShape(NamedTuple):
    """What a kind is told of each factor of a term, so that it can refuse the term.

    Attributes
    ----------
    width
        The number of columns of a numeric factor; None for a categorical one.
    n_levels
        Of a categorical factor, or of a column of numbers that has two values.
    """

    width: int | None
    n_levels: int | None = None

    @property
    def is_numeric(self) -> bool:
        """Whether the factor holds numbers."""
        return self.width is not None


class Margin(NamedTuple):
    """The term that one factor of a product has by itself.

    Attributes
    ----------
    name, columns
    levels, coding
        If it has levels, their labels, and the values of the columns in each.
    """

    name: str
    columns: tuple[int, ...]
    levels: tuple[Any, ...] = ()
    coding: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class TermInputs:
    """What a kind builds its components from.

    Attributes
    ----------
    columns
        The term's columns in the design matrix.
    scaling
    x : (1 + inputs, n)
        A sample of the standardised inputs, from which a basis may take its knots.
    weights : (n,)
        The weights of those rows.
    rising
        Gives the sign (outputs,) of the mean's slope by each output. It refuses a family whose mean has no order.
    margins
        One for each of the kind's.
    """

    columns: tuple[int, ...]
    scaling: Scaling
    x: Floats
    weights: Floats
    rising: Callable[[], Floats]
    margins: tuple[Margin, ...] = ()

    @property
    def rows(self) -> Integers:
        """The term's rows of x: one for a number, levels - 1 for a factor, and none for a constant."""
        return self.scaling.rows_of(self.columns)

    @property
    def gain(self) -> float:
        """dx / d(column), for a term that is one number. It is negative where standardising reversed the input."""
        return self.scaling.matrix[self.rows - 1].sum()

    @property
    def linear_features(self) -> Columns:
        """The term's rows of x as they are."""
        return linear_features(self.columns, self.scaling)

    def standardised(self, values: Floats) -> Floats:
        """The term's rows of x (rows, n) at some values (n, columns) of its columns."""
        columns = list(self.columns)
        return self.scaling.matrix[self.rows - 1][:, columns] @ (values - self.scaling.centre[columns]).T


def linear_features(columns: Sequence[int], scaling: Scaling) -> Columns:
    """The standardised inputs of some design columns. Those of one term share a decay."""
    rows = scaling.rows_of(columns)
    return Columns(rows, pd.factorize(scaling.groups[rows - 1])[0], tuple(columns))


@dataclass(frozen=True)
class Kind:
    """How a term enters the model. A subclass's fields are the settings of its mark, and each has a default.

    Attributes
    ----------
    mark
        The name by which a formula asks for the kind.
    arguments
        The factors that the mark's call takes after the first: each one's keyword, or "" if it goes by position.
    may_interact
        Whether hidden units read the term, so that the search may let it curve and interact with others.
    is_nonlinear
        Whether its own components are non-linear in its columns. Its effects are then debiased and tested for shape.
    is_penalised
        Whether some of its weights have a prior whose precision is estimated. Random effects are not weights.
    groups_rows
        Whether it names groups of rows that share random effects. Its one column then holds the groups' codes.
    is_random
        Whether its columns serve random effects, and so have no coefficients of their own.
    stratifies
        Whether its levels have baselines of their own in the family. Its variable is read as labels, and has no effect.
    needs_numbers
        Whether its variables are read as numbers even where they look like codes.
    stored_features
        The kind's own subclasses of `Features`, which are dataclasses, by the names under which they are stored.
    """

    mark: ClassVar[str | None]
    arguments: ClassVar[tuple[str, ...]] = ()
    may_interact: ClassVar[bool] = False
    is_nonlinear: ClassVar[bool] = False
    is_penalised: ClassVar[bool] = False
    groups_rows: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    stratifies: ClassVar[bool] = False
    needs_numbers: ClassVar[bool] = False
    stored_features: ClassVar[Mapping[str, type]] = {}

    # The mark and its settings

    @classmethod
    def read(cls, settings: Mapping[str, Any], where: str) -> Self:
        """The kind with the user's settings; `where` is what an error calls the term."""
        allowed = [field.name for field in fields(cls)]
        if unknown := [name for name in settings if name not in allowed]:
            takes = "only " + " and ".join(f"{name}=" for name in allowed) if allowed else "no settings"
            raise ValueError(f"{where}: {cls.mark}() takes {takes}, not {unknown[0]}=.")
        try:
            return cls(**settings).checked()
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None

    def checked(self) -> Self:
        """The kind with its settings as Python's own numbers and text. A bad setting raises a ValueError."""
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    def __str__(self) -> str:
        further = [f"{keyword}=..." if keyword else "..., ..." for keyword in self.arguments]
        settings = [f"{name}={value!r}" for name, value in self.settings.items()]
        return f"{self.mark}({', '.join(further + settings)})"

    # The design

    def check_term(self, name: str, factors: Sequence[FactorShape]) -> None:
        """Raise a ValueError if the kind does not suit a term with these factors."""

    @property
    def is_random_slope(self) -> bool:
        """Whether its columns are inputs that random effects multiply."""
        return self.is_random and not self.groups_rows

    @property
    def label(self) -> str | None:
        """What tells the term from a plain one of the same variables, if a formula may hold both.

        A term with a label does not span its columns, so the coding of other terms takes no account of it.
        """
        return None

    @property
    def margins(self) -> tuple["Kind", ...]:
        """If its components read each factor from a term of that factor's own, the kind to give each such term."""
        return ()

    # The predictor

    @property
    def has_free_slopes(self) -> bool:
        """Whether each of its columns gets a coefficient with a flat prior, beside its own components."""
        return False

    def components(self, inputs: TermInputs) -> list[Component]:
        """What the term adds to the linear predictor, besides any free slopes."""
        return []

    # Inference

    @property
    def may_be_nonlinear(self) -> bool:
        """Whether the default fit may be non-linear in the term."""
        return self.may_interact or self.is_nonlinear

    @property
    def is_free_curve(self) -> bool:
        """Whether it is a curve of any shape, so that polynomials may stand for what its penalty has shrunk."""
        return self.is_nonlinear

    @property
    def cycle(self) -> float | None:
        """The period with which its effect repeats, in the column's units; None if it does not."""
        return None

    def linear_counterpart(self) -> "Kind":
        """The kind that the term has in the linear model."""
        return self
