"""For each statsmodels model that nnstat matches, the family and the columns under which ``hidden=0`` equals it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from statsmodels.genmod import families as glm

from nnstat._util.arrays import Floats


class Twin(NamedTuple):
    """What a linear model needs besides the inputs and any offset or exposure.

    Attributes
    ----------
    family, link
    endog
        The response, if not the model's own `endog`.
    row_data
        Weights and entry times.
    groups
        The levels of a random intercept.
    has_bias
        Whether there is a constant that the inputs do not list, as among thresholds.
    """

    family: Any
    link: Any = None
    endog: Floats | None = None
    row_data: dict[str, Any] | None = None
    groups: Any = None
    has_bias: bool = False


class Unmatched(ValueError):
    """A form of a model that nnstat does not have. The message says which it has."""


def _require(condition: Any, form: str) -> None:
    if not condition:
        raise Unmatched(form)


def _is_constant(exog: Any) -> bool:
    return np.size(exog) == len(exog) and not np.ptp(exog)


def _glm(model: Any) -> Twin:
    # Its own `endog` holds proportions.
    family = model.family
    endog = np.asarray(model.data.endog, float)
    if isinstance(family, glm.Binomial):  # a grouped GLM leaves its trials in its family
        family = type(family)(family.link, check_link=False)
    if endog.ndim == 2 and endog.shape[1] == 2 and (endog.sum(axis=1) == 1).all():
        endog = endog[:, :1]
    return Twin(family, endog=endog, row_data={"freq_weights": model.freq_weights, "var_weights": model.var_weights})


def _negative_binomial(model: Any) -> Twin:
    _require(model.loglike_method != "nb1", "with loglike_method='nb2' or 'geometric'")
    return Twin("negative_binomial" if model.loglike_method == "nb2" else glm.NegativeBinomial(alpha=1.0))


def _negative_binomial_p(model: Any) -> Twin:
    _require(model.parameterization == 2, "with p=2")
    return Twin("negative_binomial")


def _zero_inflated_poisson(model: Any) -> Twin:
    is_same = np.shape(model.exog_infl) == model.exog.shape and np.array_equal(model.exog_infl, model.exog)
    _require(is_same and model.inflation == "logit", "with exog_infl=exog and inflation='logit'")
    return Twin("zero_inflated_poisson")


def _zero_inflated_negative_binomial(model: Any) -> Twin:
    _negative_binomial_p(model.model_main)
    return _zero_inflated_poisson(model)._replace(family="zero_inflated_negative_binomial")


def _ordered(model: Any) -> Twin:
    link = {"logistic": "logit", "norm": "probit"}.get(getattr(model.distr, "name", ""))
    _require(link, "with distr='logit' or 'probit'")
    return Twin("ordinal", link, has_bias=True)


def _beta(model: Any) -> Twin:
    _require(_is_constant(model.exog_precision), "with a constant precision")
    return Twin("beta", model.link)


def _student(model: Any) -> Twin:
    _require(model.fix_df is False, "with estimated degrees of freedom")
    return Twin("student")


def _mixed(model: Any) -> Twin:
    _require(model.k_re == 1 and not model.k_vc and _is_constant(model.exog_re), "with one random intercept")
    return Twin("gaussian", groups=np.asarray(model.groups))


def _hazards(model: Any) -> Twin:
    _require(model.strata is None, "without strata")
    return Twin("survival", endog=np.c_[model.endog, model.status], row_data={"entry": model.entry}, has_bias=True)


TWINS: dict[str, Callable[[Any], Twin]] = {
    "OLS": lambda model: Twin("gaussian"),
    "WLS": lambda model: Twin("gaussian", row_data={"var_weights": model.weights}),
    "Logit": lambda model: Twin("binomial"),
    "Probit": lambda model: Twin("binomial", "probit"),
    "MNLogit": lambda model: Twin("multinomial"),
    "Poisson": lambda model: Twin("poisson"),
    "GLM": _glm,
    "NegativeBinomial": _negative_binomial,
    "NegativeBinomialP": _negative_binomial_p,
    "ZeroInflatedPoisson": _zero_inflated_poisson,
    "ZeroInflatedNegativeBinomialP": _zero_inflated_negative_binomial,
    "OrderedModel": _ordered,
    "BetaModel": _beta,
    "TLinearModel": _student,
    "MixedLM": _mixed,
    "PHReg": _hazards,
}
