"""The dependence between rows that `cov_type` declares: one class for each kind."""

from nnstat.inference.covariance.dependence.base import Dependence
from nnstat.inference.covariance.dependence.clustered import Clustered, TwoWay
from nnstat.inference.covariance.dependence.independent import Heteroskedastic, Independent
from nnstat.inference.covariance.dependence.serial import Serial
from nnstat.inference.covariance.dependence.survey import Survey

__all__ = ["Clustered", "Dependence", "Heteroskedastic", "Independent", "Serial", "Survey", "TwoWay"]
