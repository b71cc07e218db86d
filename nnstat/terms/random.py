"""``random(g)``: random intercepts, as lme4's ``(1 | g)``."""

from dataclasses import dataclass

from nnstat.predictor.layout import RandomTerm
from nnstat.terms.kind import Kind, TermInputs


@dataclass(frozen=True)
class Random(Kind):
    """A term that adds ``u[g]`` to the linear predictor, with u ~ N(0, sigma^2) and sigma chosen by the evidence."""

    mark = "random"
    groups_rows = True

    @property
    def label(self) -> str:
        return "random"

    def random_terms(self, inputs: TermInputs) -> list[RandomTerm]:
        return [RandomTerm(int(inputs.rows[0]), inputs.n_levels)]
