"""``strata(g)``: a baseline hazard for each level, as in R's survival."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnstat.terms.kind import FactorShape, Kind


@dataclass(frozen=True)
class Stratum(Kind):
    """A factor that adds nothing to the predictor. The family reads its columns, to find each row's baseline."""

    mark = "strata"
    stratifies = True

    def check_term(self, name: str, factors: Sequence[FactorShape]) -> None:
        if any(factor.is_numeric for factor in factors):
            raise ValueError(f"strata({name}) needs a factor. Write strata(C({name})), or make it a column.")
