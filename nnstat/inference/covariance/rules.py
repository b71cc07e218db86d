"""Which rules of inference a fit follows. They are resolved here once, and everything else reads them."""

from dataclasses import dataclass
from typing import Literal

from nnstat.fitting.network import Network
from nnstat.fitting.noise import Dispersion
from nnstat.inference.covariance.dependence import Dependence

ScaleRule = Dispersion | Literal["dev"]  # "dev" estimates the dispersion from the deviance
InformationKind = Literal["expected", "observed"]


@dataclass(frozen=True)
class InferenceRules:
    """A linear model keeps to statsmodels' methods, and a flexible fit takes those that allow for its flexibility.

    Attributes
    ----------
    dependence, dispersion
        As `cov_type` and `scale` declared them.
    information
        That of the model's own covariance. statsmodels' GLM takes the expected, and its other models the observed.
    bread
        That of a sandwich and of leverages. statsmodels' GLM takes the observed one here.
    jackknife
        Whether clusters' residuals are corrected for what the fit has absorbed, in place of by G / (G - 1).
    debias
        Whether effects take a step against shrinkage, and variables are tested through such effects.
    use_t
        Whether intervals and tests use t and F, in place of the normal and chi-square.
    satterthwaite
        Whether each estimate has degrees of freedom of its own, from the errors of the random effects' covariances.
    is_maximum_likelihood
        Whether the function is linear, with nothing penalised or random, so that likelihood ratios are chi-square.
    """

    dependence: Dependence
    dispersion: ScaleRule
    information: InformationKind
    bread: InformationKind
    jackknife: bool
    debias: bool
    use_t: bool
    satterthwaite: bool
    is_maximum_likelihood: bool

    @classmethod
    def of(
        cls,
        network: Network,
        dependence: Dependence,
        dispersion: ScaleRule,
        is_linear_model: bool,
        is_adaptive: bool = False,
        use_t: bool | None = None,
    ) -> "InferenceRules":
        """Resolve the rules of a fitted function.

        Parameters
        ----------
        network, dependence, dispersion
        is_linear_model
            Whether OLS, a GLM or a mixed model was asked for, and not merely arrived at.
        is_adaptive
            Whether the data had a say in the function's form, even if they left it linear.
        use_t
            The user's choice, if there is one.
        """
        family = network.family
        predictor = network.predictor
        is_penalised = bool(network.penalty.any())
        is_parametric = is_linear_model or predictor.is_linear and not is_penalised
        is_observed = is_parametric and not family.has_glm_errors
        # Under a canonical link the two informations are one.
        is_noncanonical_glm = family.has_glm_errors and not (
            predictor.hidden or predictor.random or family.is_canonical
        )
        is_least_squares = family.is_quadratic and not dependence.is_robust and isinstance(dispersion, str)
        has_few_parts = dependence.is_design_based or bool(dependence.n_clusters) and not is_linear_model
        is_mixed = bool(predictor.random) and not dependence.is_robust
        return cls(
            dependence,
            dispersion,
            information="observed" if is_observed else "expected",
            bread="observed" if is_observed or is_noncanonical_glm else "expected",
            jackknife=not is_linear_model,
            debias=is_adaptive or is_penalised,
            use_t=is_least_squares or has_few_parts or is_mixed if use_t is None else use_t,
            satterthwaite=is_mixed,
            is_maximum_likelihood=predictor.is_linear and not network.all_penalty.any(),
        )
