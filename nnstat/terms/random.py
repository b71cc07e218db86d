"""``random(g)`` and ``random(x | g)``: random intercepts and slopes, as lme4's ``(1 | g)`` and ``(x | g)``."""

from dataclasses import dataclass, replace
from typing import Self

from nnstat.terms.kind import Kind


@dataclass(frozen=True)
class Random(Kind):
    """A term that adds ``z'b[g]`` to the linear predictor, with b ~ N(0, G) and G estimated.

    Attributes
    ----------
    slopes
        The names of the inputs in z. Each is also a term of its own, of the kind `RandomSlope`.
    intercept
        Whether z holds a constant.
    correlated
        Whether G is a full matrix, and not a diagonal one.
    """

    mark = "random"
    groups_rows = True
    is_random = True

    slopes: tuple[str, ...] = ()
    intercept: bool = True
    correlated: bool = True

    def checked(self) -> Self:
        slopes = (self.slopes,) if isinstance(self.slopes, str) else self.slopes
        if not isinstance(slopes, list | tuple) or not all(isinstance(name, str) for name in slopes):
            raise ValueError(f"slopes must list columns by name, not {self.slopes!r}.")
        if not (slopes or self.intercept):
            raise ValueError("it has neither an intercept nor a slope.")
        return replace(self, slopes=tuple(slopes), intercept=bool(self.intercept), correlated=bool(self.correlated))

    @property
    def label(self) -> str:
        return "random"

    def slope(self, groups: str) -> "RandomSlope":
        """The kind of each of its slopes, given the name of its groups."""
        block = "" if self.intercept else " + ".join(self.slopes)
        return RandomSlope(groups, block if self.correlated else None)


@dataclass(frozen=True)
class RandomSlope(Kind):
    """The columns of z that are not the constant.

    Attributes
    ----------
    groups
        The name of the `Random` term whose effects multiply them.
    block
        Slopes are correlated if they have the same block, and with the intercept if that is "". None for no others.
    """

    mark = None  # it is written within its groups' mark
    is_random = True

    groups: str = ""
    block: str | None = ""

    @property
    def label(self) -> str:
        return f"|{self.groups}"
