"""``linear(x)``: ordinary regression coefficients."""

from dataclasses import dataclass

from nnstat.terms.kind import Kind


@dataclass(frozen=True)
class Linear(Kind):
    """A term that adds ``x'b`` to the linear predictor, with a flat prior on b."""

    mark = "linear"

    @property
    def has_free_slopes(self) -> bool:
        return True
