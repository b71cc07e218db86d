"""A term without a mark, which is left to the network."""

from dataclasses import dataclass

from nnstat.terms.kind import Kind


@dataclass(frozen=True)
class Unmarked(Kind):
    """An input of the network. All such terms share one component, whose hidden layers the search chooses."""

    mark = None
    may_interact = True

    def __str__(self) -> str:
        return "unmarked"
