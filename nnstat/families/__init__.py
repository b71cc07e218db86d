"""Distributions of the response. Each is one file and one entry here; nothing outside asks which it has."""

import copy
from typing import Any

from statsmodels.genmod import families as sm

from nnstat.design.response import refuse_labels
from nnstat.families.base import LINKS, Family
from nnstat.families.beta import Beta
from nnstat.families.binomial import Binomial
from nnstat.families.fixed_tweedie import FixedTweedie
from nnstat.families.gamma import Gamma
from nnstat.families.gaussian import Gaussian
from nnstat.families.glm import GLM
from nnstat.families.inverse_gaussian import InverseGaussian
from nnstat.families.linked import LinkedMean
from nnstat.families.multinomial import Multinomial
from nnstat.families.negative_binomial import NegativeBinomial
from nnstat.families.ordinal import Ordinal
from nnstat.families.outcome import Outcome
from nnstat.families.poisson import Poisson
from nnstat.families.student import Student
from nnstat.families.survival import Survival
from nnstat.families.tweedie import Tweedie
from nnstat.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

__all__ = ["FAMILIES", "Family", "LinkedMean", "Outcome", "read_family", "takes_trials", "with_censored"]

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (
        Gaussian,
        Binomial,
        Multinomial,
        Poisson,
        Gamma,
        NegativeBinomial,
        Ordinal,
        Student,
        Beta,
        Tweedie,
        ZeroInflatedPoisson,
        ZeroInflatedNegativeBinomial,
        Survival,
    )
}
# A statsmodels family goes to the first of these that wraps its class.
_WRAPPERS: tuple[type[GLM], ...] = (
    *(kind for kind in FAMILIES.values() if issubclass(kind, GLM)),
    InverseGaussian,
    FixedTweedie,
    GLM,
)


def read_family(family: Any, link: Any, response: Outcome) -> Family:
    """The family that a model's `family` and `link` options name, by default the one that the response suggests."""
    is_censored = _kind(family).is_censored
    if response.last_levels and not is_censored:
        refuse_labels(response.names[-1], response.last_levels)
    if response.strata and not is_censored:
        raise ValueError("strata give each level a baseline hazard, so they need family='survival'.")
    if isinstance(family, sm.Family):
        if link is not None:
            raise ValueError("link cannot be given beside a statsmodels family, which has its own.")
        return _wrapper(family)().around(copy.deepcopy(family), response)
    if family is None:
        family = _usual_name(response)
    if isinstance(family, str) and family in FAMILIES:
        family = FAMILIES[family]()
    if not isinstance(family, Family):
        raise ValueError(
            f"family must be one of {list(FAMILIES)}, a statsmodels family instance such as sm.families."
            f"InverseGaussian(), or an instance of nnstat.families.Family, not {family!r}. For a quasi family, use "
            "fit(scale='X2')."
        )
    if family.responses:
        raise ValueError(f"This {family.name} family has already read a response. Pass a new instance.")
    if link is None:
        link = family.link
    elif family.link is not None:
        raise ValueError("link cannot be given beside a family that has its own.")
    if isinstance(link, str) and link in LINKS:
        link = LINKS[link]()
    if link is not None and not isinstance(link, sm.links.Link):
        raise ValueError(f"link must be one of {list(LINKS)} or a statsmodels link instance, not {link!r}.")
    return family.read(response, link)


def with_censored(family: Any, censored: Any) -> Any:
    """A model's `family` option, with the label of its `censored` option as a setting."""
    if censored is None:
        return family
    if not isinstance(family, str) or family != Survival.name:
        raise ValueError("censored names the label of a censored time, so it needs family='survival'.")
    return Survival(censored=censored)


def takes_trials(family: Any) -> bool:
    """Whether a model's `family` option reads two responses as successes and failures."""
    return _kind(family).takes_trials


def _kind(family: Any) -> type[Family]:
    """The class that a `family` option stands for, as far as that is known without the response."""
    if isinstance(family, sm.Family):
        return _wrapper(family)
    if isinstance(family, Family):
        return type(family)
    return FAMILIES[family] if isinstance(family, str) and family in FAMILIES else GLM


def _wrapper(family: sm.Family) -> type[GLM]:
    return next(kind for kind in _WRAPPERS if isinstance(family, kind.statsmodels))


def _usual_name(response: Outcome) -> str:
    if response.is_binary:
        return "binomial"
    if response.levels:
        return "ordinal" if response.ordered else "multinomial"
    return "gaussian"
