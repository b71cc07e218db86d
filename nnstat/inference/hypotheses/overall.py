"""The test of a fit against the model with a bias alone."""

from scipy import special

from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.covariance.rules import InferenceRules


def likelihood_ratio_pvalue(statistic: float, df_model: float, posterior: Posterior, rules: InferenceRules) -> float:
    """The chi-square tail of twice the gain in log-likelihood, allowing for any overdispersion.

    A shrunken direction with hat value h counts h in `df_model` but adds 2h - h^2 to the statistic, and a hidden unit
    seeks out noise. So such fits are held to twice their degrees of freedom.
    """
    df = df_model if rules.is_maximum_likelihood else max(2 * df_model, 1)
    dispersion = 1.0 if posterior.network.family.has_scale else posterior.scale
    return float(special.chdtrc(df, max(statistic, 0) / dispersion))
