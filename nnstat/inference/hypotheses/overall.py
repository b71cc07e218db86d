"""The test of a fit against the model with a bias alone."""

from scipy import special

from nnstat.inference.covariance.posterior import Posterior


def likelihood_ratio_pvalue(statistic: float, df_model: float, posterior: Posterior) -> float:
    """The chi-square tail of twice the gain in log-likelihood, allowing for any overdispersion.

    A shrunken direction with hat value h counts h in `df_model` but adds 2h - h^2 to the statistic, and a hidden unit
    seeks out noise. So such fits are held to twice their degrees of freedom.
    """
    network = posterior.network
    is_flexible = network.predictor.hidden or network.all_penalty.any()
    dispersion = 1.0 if network.family.has_scale else posterior.scale
    return float(special.chdtrc(max(2 * df_model, 1) if is_flexible else df_model, max(statistic, 0) / dispersion))
