"""What a family must supply, and the defaults that are right for every family. What has no such default is refused.

A family has m *outputs*, the predictors that the inputs move. They are (..., m, n) and standardised: in the data's
units they are ``location + output_map @ outputs``. It may also have e *ancillary parameters*, which are the same in
every row, such as thresholds. Everything is for one row of unit weight, at unit dispersion.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self, TypeVar

import numpy as np
from statsmodels.genmod.families import links

from nnstat._util.arrays import Flags, Floats, Integers, are_whole, standard_score
from nnstat.families.distributions.base import PredictiveMoments, RowDistribution
from nnstat.families.information import Information
from nnstat.families.outcome import Outcome
from nnstat.families.quantity import Quantity
from nnstat.predictor.scaling import Scaling

LINKS = {
    "identity": links.Identity,
    "log": links.Log,
    "logit": links.Logit,
    "probit": links.Probit,
    "cloglog": links.CLogLog,
    "inverse": links.InversePower,
    "sqrt": links.Sqrt,
}
_STEP = 1e-4  # of a central difference


class Canonical(NamedTuple):
    """A problem whose outputs have lost a `shift` (m,), and then taken a signed `permutation` (m, m)."""

    family: "Family"
    y: Floats
    shift: Floats
    permutation: Floats


class ChosenNetwork(Protocol):
    """A network whose form a search has chosen."""

    @property
    def family(self) -> "Family":
        """The family, at the estimates of its ancillary parameters."""

    @property
    def fitted_fraction(self) -> float:
        """The effective degrees of freedom of a penalised fit, over the number of rows."""

    def refitted(self, family: "Family") -> Self:
        """The same form, fitted within another family's `ancillary_bounds`."""


Found = TypeVar("Found", bound=ChosenNetwork)


@dataclass(frozen=True, eq=False, kw_only=True)
class Family(ABC):
    """A distribution of the response. It is made with its settings alone, and `read` fills in the attributes.

    Attributes
    ----------
    responses
        The names of the responses.
    levels
        The classes of the response, if it has any.
    link
        From the mean to the main linear predictor.
    location, output_scale : (m,)
        Take the outputs to the linear predictors.
    precision : (m,)
        The weight of each response's deviance, where the outputs are responses.
    ancillary : (e,)
        The estimated parameters that are the same in every row.
    weight_unit
        If the variance weights are only relative, what they are divided by. See `with_relative_weights`.
    """

    name: ClassVar[str]
    has_scale: ClassVar[bool] = False  # a free dispersion multiplies the variance, and is no ancillary parameter
    is_continuous: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False  # least squares, which allows variable projection and exact t tests
    is_canonical: ClassVar[bool] = False  # the observed information is the expected one
    is_normal: ClassVar[bool] = False  # as in OLS, the likelihood profiles the variance, and the fit has an R-squared
    has_deviance: ClassVar[bool] = False  # `deviances` measure from a saturated model
    is_censored: ClassVar[bool] = False  # rows hold a time, an event and an entry, and so no value to compare
    has_orthogonal_precision: ClassVar[bool] = True  # an error in a row's precision does not move the mean
    has_order: ClassVar[bool] = True
    absorbs_bias: ClassVar[bool] = False  # the biases are reported within the ancillary parameters: `bias_loadings`
    takes_trials: ClassVar[bool] = False
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the mean
    output_variance: ClassVar[float] = 10.0  # the most that is likely for an output: here of a log odds or a log rate
    default_loss: ClassVar[str] = "log_score"
    may_diverge: ClassVar[bool] = False  # weights can run off to infinity in ways that `as_logit` cannot show
    separation: ClassVar[str] = "The inputs separate the classes, wholly or in part"  # why weights are infinite

    responses: tuple[str, ...] = ()
    levels: tuple[Any, ...] | None = None
    link: links.Link = None
    location: Floats = field(default_factory=lambda: np.zeros(1))
    output_scale: Floats = field(default_factory=lambda: np.ones(1))
    precision: Floats = field(default_factory=lambda: np.ones(1))
    ancillary: Floats = field(default_factory=lambda: np.zeros(0))
    weight_unit: float | None = None

    # Reading the response

    @abstractmethod
    def read(self, response: Outcome, link: links.Link | None) -> "Family":
        """Check the response and the link, and return the family `for_response`."""

    @classmethod
    def checked_link(cls, link: links.Link | None, usual: type[links.Link], *others: type[links.Link]) -> links.Link:
        """The link that was asked for if the family takes it, or by default the usual one."""
        if link is not None and type(link) not in (usual, *others):
            allowed = " or ".join(repr(kind.__name__.lower()) for kind in (usual, *others))
            raise ValueError(f"family={cls.name!r} takes link={allowed}, not {type(link).__name__.lower()!r}.")
        return link or usual()

    def for_response(self, response: Outcome, link: links.Link, n_outputs: int = 1, **fields: Any) -> Self:
        """The family with these fields, and with outputs that are the linear predictors themselves."""
        unscaled = replace(self, location=np.zeros(n_outputs), output_scale=np.ones(n_outputs))
        named = replace(unscaled, responses=response.names, link=link, precision=np.ones(n_outputs))
        return replace(named, **fields)

    def observe(self, response: Outcome) -> tuple[Floats, Floats | None]:
        """The values (k, n) that `encode` takes, and the number of trials in each row if there are any."""
        return response.values, None

    def weighted(self, endog: Floats, precisions: Floats | None) -> tuple[Floats, Floats | None]:
        """The observed values of rows with these variance weights, and what then multiplies their likelihood."""
        return endog, precisions if precisions is None or self.weight_unit is None else precisions / self.weight_unit

    def with_relative_weights(self, response: Outcome, weights: Floats, counts: Floats, rescale: bool) -> Self:
        """The family that takes these variance weights as relative, if no weight could divide a row's variance.

        That is so of a class, a count and a time: a weight of 1,000 does not make one of them 1,000 observations. If
        `rescale`, the weights are scaled to sum to the effective sample size, ``sum(w)^2 / sum(w^2)`` (Kish, 1965).
        """
        if self.is_continuous or not (self.levels or self.is_censored or are_whole(response.values)):
            return self
        if not rescale:
            return replace(self, weight_unit=1.0)
        trials = self.observe(response)[1]
        sizes = counts if trials is None else counts * trials
        return replace(self, weight_unit=float(np.average(weights, weights=sizes * weights)))

    def precisions(self, endog: Floats, weights: Floats) -> Floats:
        """The variance weights of rows, given both parts of `weighted`."""
        return weights if self.weight_unit is None else np.ones_like(weights)

    def reweighted(self, y: Floats, weights: Floats, precisions: Floats) -> tuple[Floats, Floats]:
        """An encoded response and its rows' weights, once their precisions are multiplied by these."""
        return y, weights * precisions

    def standardised(self, endog: Floats, exog: Floats, weights: Floats, offset: Floats | None, **options: Any) -> Self:
        """The family with its outputs' scale and its starting `ancillary` learnt from rows whose weights sum to 1.

        The options are `has_bias`, without which the outputs cannot be centred, `scale_responses` and `nobs`.
        """
        return self

    def with_scaling(self, scaling: Scaling, exog: Floats) -> Self:
        """The standardised family, once the scaling of these design rows is known."""
        return self

    def for_linear_model(self) -> Self:
        """The standardised family without any predictors that its usual linear model lacks."""
        return self

    def summary_score(self, endog: Floats, weights: Floats) -> Floats:
        """One standardised value (n,) for each row, which does not depend on how the response is presented."""
        scores = [standard_score(row, weights) for row in endog]
        return scores[0] if len(scores) == 1 else standard_score(np.sum(scores, axis=0), weights)

    @property
    def boundaries(self) -> tuple[float, ...]:
        """The finite linear predictors at which the mean comes to an end of its range that a response can take."""
        return ()

    @property
    def has_pole(self) -> bool:
        """Whether the mean is infinite at a finite linear predictor."""
        return False

    def clipped(self, outputs: Floats) -> Floats:
        """The outputs, held just inside any `boundaries`."""
        return outputs

    def row_kinds(self, endog: Floats) -> Integers | None:
        """Codes of the kinds of row that every subsample must hold."""
        return None if self.is_continuous else (endog[0] > 0).astype(np.int8)

    def encode(self, endog: Floats) -> Floats:
        """The response in the form that the likelihood and its derivatives take."""
        return endog

    def encode_offset(self, offset: Floats | None) -> Floats | None:
        """An offset (n,) on the linear predictor as one (m, n) on the outputs."""
        if offset is None:
            return None
        if self.n_outputs != len(self.responses):
            self.refuse("a rule for which of its predictors takes an offset (encode_offset)")
        return offset / self.output_scale[:, None]

    def canonical(self, y: Floats, weights: Floats, has_bias: bool) -> Canonical:
        """The same problem in a form that does not depend on the order, the direction or the units of responses."""
        return Canonical(self, y, np.zeros(self.n_outputs), np.eye(self.n_outputs))

    def rounded(self, y: Floats, snap: Callable[..., Floats]) -> Floats:
        """The encoded response without the last digits, which depend on its units. `snap` rounds to a grid."""
        return y

    # The likelihood

    @abstractmethod
    def loglike(self, outputs: Floats, y: Floats) -> Floats:
        """The log-likelihood (..., responses, n) in the data's units, constants included."""

    @abstractmethod
    def score(self, outputs: Floats, y: Floats) -> Floats:
        """Its derivative (..., m, n) by the outputs, in their precision."""

    @abstractmethod
    def information(self, outputs: Floats, y: Floats) -> Information:
        """The variance of the score, or another positive stand-in for minus its derivative."""

    @abstractmethod
    def null_outputs(self, y: Floats, weights: Floats) -> Floats:
        """Constant outputs (m,) that roughly fit the encoded response."""

    def deviances(self, outputs: Floats, y: Floats) -> Floats:
        """Minus twice `loglike`, up to terms that are free of the outputs. Not finite outside the family's range."""
        return -2 * self.loglike(outputs, y)

    def observation_loglike(
        self, outputs: Floats, y: Floats, weights: Floats, trials: Floats | None, scales: Floats
    ) -> Floats:
        """`loglike` (responses, n) of one observation with a variance weight, at dispersions in deviance units."""
        return weights * self.loglike(outputs, y)

    def pearson(self, outputs: Floats, y: Floats) -> Floats:
        """Standardised residuals (..., m, n): the score is the root of the information times these."""
        root = np.moveaxis(self.information(outputs, y).root(), -1, -3)
        score = self.score(outputs, y)
        if self.n_outputs == 1:
            return score / np.maximum(root[..., 0, 0], 1e-30)[..., None, :]
        return np.einsum("...nri,...in->...rn", np.linalg.pinv(root), score)

    def observed_information(self, outputs: Floats, y: Floats) -> Floats:
        """Minus the score's derivative (m, m, n) by the outputs."""
        if self.is_canonical:
            root = self.information(outputs, y).root()
            return np.einsum("irn,jrn->ijn", root, root)
        return -by_outputs(lambda moved: self.score(moved, y), outputs)

    @property
    def deviance_units(self) -> Floats:
        """What takes each response's standardised deviance, or its dispersion, to the data's units."""
        return np.ones(len(self.responses))

    @property
    def has_glm_errors(self) -> bool:
        """Whether a linear model's errors come from Fisher's information, and owe nothing to any ancillary parameters.

        Otherwise they come from the observed information, as in statsmodels' models other than the GLM.
        """
        return self.has_deviance and not len(self.ancillary)

    @property
    def estimates_scale(self) -> bool:
        """Whether the errors take a dispersion from Pearson's statistic by default."""
        return self.has_scale

    @property
    def shows_dispersion(self) -> bool:
        """Whether `squares` can be trusted to show a changing dispersion unasked."""
        return self.is_continuous

    def squares(self, outputs: Floats, y: Floats) -> Floats:
        """Squared residuals (1, n), whose size is proportional to the dispersion."""
        return self.pearson(outputs, y) ** 2

    def family_of_squares(self) -> "Family | None":
        """The family of `squares`, if they may have no mean and so the gamma's quasi-likelihood does not suit."""
        return None

    @property
    def may_be_overdispersed(self) -> bool:
        """Whether the data can show more variance than the family allows, which is then estimated."""
        return False

    def count_squares(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The squared Pearson residuals (responses, n) that would show overdispersion, and the variances."""
        return self.pearson(outputs, y) ** 2, self.variance(self.mean(outputs))

    def effective_observations(self, y: Floats, weights: Floats, nobs: float) -> float:
        """How many observed values the weights of a linear model can draw on."""
        return nobs * self.n_outputs

    def occurrences(self, endog: Floats) -> dict[str, Flags]:
        """The rows that have each class or any event, under a name that can follow "no"."""
        return {f"{self.responses[0]} of {level!r}": endog[0] == code for code, level in enumerate(self.levels or ())}

    def positive_occurrences(self, endog: Floats) -> dict[str, Flags]:
        """The `occurrences` of counts and amounts, whose mean is zero in a level that has no positive one."""
        return {f"{name} above 0": values > 0 for name, values in zip(self.responses, endog)}

    def as_logit(self, y: Floats) -> tuple["Family", Floats] | None:
        """For classes, which the inputs may separate, the same response under the canonical link."""
        return None

    # The ancillary parameters

    @property
    def ancillary_names(self) -> tuple[str, ...]:
        """The names of the ancillary parameters in `params`."""
        if len(self.ancillary):
            self.refuse("the names of its ancillary parameters (ancillary_names)")
        return ()

    @property
    def ancillary_bounds(self) -> tuple[Floats | float, Floats | float]:
        """The least and the greatest `ancillary`."""
        return -np.inf, np.inf

    def with_ancillary(self, ancillary: Floats) -> Self:
        """The family at other ancillary parameters."""
        return replace(self, ancillary=ancillary)

    def reported_ancillary(self, ancillary: Floats) -> Floats:
        """The ancillary parameters as `params` shows them. By default they are held as the logarithms of those."""
        return np.exp(ancillary)

    def reported_slopes(self) -> Floats:
        """The derivatives of the reported ancillary parameters (columns) by the unconstrained ones (rows)."""
        shape = len(self.ancillary), len(self.reported_ancillary(self.ancillary))
        return self.by_ancillary(lambda family: family.reported_ancillary(family.ancillary)).reshape(shape)

    def unconstrained_ancillary(self, reported: Floats) -> Floats:
        """The inverse of `reported_ancillary`."""
        return np.log(reported)

    @property
    def bias_loadings(self) -> Floats:
        """What each absorbed bias adds to `reported_ancillary` (e + m, m). It is orthogonal to their own part."""
        return np.zeros((len(self.ancillary), 0))

    def searched(self, search: Callable[["Family"], Found]) -> Found:
        """Choose a network's form. A family whose own likelihood would mislead that may search under another."""
        return search(self)

    def log_precision(self, ancillary: Floats) -> float:
        """The logarithm of whatever factor in every row's information the ancillary parameters set."""
        return 0.0

    def by_ancillary(self, function: Callable[[Self], Floats], step: float = _STEP) -> Floats:
        """The derivatives (e, ...) of any function of the family by its ancillary parameters."""
        moves = step * np.eye(len(self.ancillary))
        up, down = (
            np.array([function(self.with_ancillary(self.ancillary + move)) for move in m]) for m in (moves, -moves)
        )
        return (up - down) / (2 * step)

    def ancillary_scores(self, outputs: Floats, y: Floats) -> Floats:
        """The derivative (e, n) of `loglike` by the ancillary parameters."""
        return self.by_ancillary(lambda family: family.loglike(outputs, y).sum(axis=0)).reshape(-1, y.shape[-1])

    def ancillary_derivatives(self, outputs: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """For ancillary parameters a: dl/da (e,) and -d2l/da2 (e, e), summed; and -d2l/(da d outputs) (e, m, n)."""
        slopes = self.by_ancillary(lambda family: family.ancillary_scores(outputs, y) @ weights, 10 * _STEP)
        cross = -self.by_ancillary(lambda family: family.score(outputs, y))
        return self.ancillary_scores(outputs, y) @ weights, -(slopes + slopes.T) / 2, cross

    def precision_information(self, outputs: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's Fisher information between its log precision and the outputs, and on its log precision alone.

        It is needed unless the family `has_orthogonal_precision`.
        """
        self.refuse("the information on a modelled precision (precision_information)")

    def expected_cross(self, outputs: Floats, y: Floats, observed: Floats) -> Floats:
        """The expected information (e, m, n) between the ancillary parameters and the outputs, given the observed.

        The two are equal if the family `is_canonical`. Otherwise the default is zero, as for a dispersion.
        """
        return observed if self.is_canonical else 0 * observed

    # What is read off the outputs

    @property
    def n_outputs(self) -> int:
        """The number of predictors that the inputs move."""
        return len(self.output_scale)

    @property
    def values_per_row(self) -> int:
        """How many free values a row observes: one for each response, or for each class but one."""
        return min(self.n_outputs, len(self.mean_names))

    @property
    def output_map(self) -> Floats:
        """The matrix that takes the outputs to the linear predictors."""
        return np.diag(self.output_scale)

    def linear(self, outputs: Floats) -> Floats:
        """The linear predictors in the data's units."""
        return self.location[:, None] + self.output_scale[:, None] * outputs

    def mean(self, outputs: Floats) -> Floats:
        """The mean (k, n) in the data's units: one row for each response or class."""
        self.refuse("its mean (mean)")

    def mean_slope(self, outputs: Floats) -> Floats:
        """The derivative (m, k, n) of the mean by the outputs."""
        return by_outputs(self.mean, outputs)

    @property
    def mean_link(self) -> links.Link:
        """The scale on which the mean's intervals are symmetric."""
        return self.link

    def linked_mean(self, outputs: Floats) -> tuple[Floats, Floats]:
        """The `mean_link` (k, n) of the mean, and its derivatives (m, k, n)."""
        mean = self.mean(outputs)
        return self.mean_link(mean), self.mean_link.deriv(mean) * self.mean_slope(outputs)

    def rising(self, y: Floats, weights: Floats) -> Floats:
        """For each output, 1 if the response rises with it and -1 if it falls."""
        if len(self.mean_names) not in (1, self.n_outputs):
            self.refuse("the one direction that a monotone curve needs")
        slopes = self.mean_slope(self.null_outputs(y, weights)[:, None])[..., 0]
        return np.sign(slopes[:, 0] if len(self.mean_names) == 1 else np.diag(slopes))

    def quantities(self) -> dict[str, Quantity]:
        """What `which` may name besides the mean and the linear predictors, or in their place."""
        return {}

    def quantity(self, which: Any) -> Quantity | None:
        """What `which` names, or None for the plain mean or linear predictors."""
        known = {"mean": None, "linear": None} | self.quantities()
        if not isinstance(which, str) or which not in known:
            raise ValueError(f"which must be one of {[*known, 'response']} for family={self.label!r}, not {which!r}.")
        return known[which]

    def predictor_quantity(self, index: int | slice, label: str, ratio_name: str | None = None) -> Quantity:
        """One or some of several linear predictors."""

        def linked(outputs: Floats) -> tuple[Floats, Floats, None]:
            values = self.linear(outputs)[index]
            return values, np.broadcast_to(self.output_map[index].T[..., None], (len(outputs), *values.shape)), None

        return Quantity(label, links.Identity(), linked, ratio_name)

    def observed(self, endog: Floats) -> Floats:
        """The response (k, n) on the scale of the mean."""
        return endog

    def residuals(self, outputs: Floats, endog: Floats) -> Floats:
        """The observed less the expected (k, n)."""
        return self.observed(endog) - self.mean(outputs)

    def residual_variance(self, outputs: Floats, endog: Floats) -> Floats:
        """What Pearson's residuals divide their squares by, at unit weight."""
        return self.variance(self.mean(outputs))

    def variance(self, mean: Floats) -> Floats:
        """The variance of an observation with this mean, at unit dispersion."""
        self.refuse("a variance function (variance)")

    def mean_deviances(self, observed: Floats, mean: Floats) -> Floats:
        """The deviance (responses, n) in the data's units of any model's predicted means."""
        self.refuse("the deviance of a predicted mean (mean_deviances)")

    def distribution(self, moments: PredictiveMoments) -> RowDistribution:
        """The distribution of new observations. It has the predicted mean, and is widened by that mean's error."""
        self.refuse("a distribution for new observations (distribution)")

    def log_score(self, distribution: RowDistribution, endog: Floats) -> Floats:
        """The log density or probability (responses, n) of what was observed."""
        return distribution.logpdf(endog[: len(self.responses)])

    def probability_range(self, distribution: RowDistribution, endog: Floats) -> tuple[Floats, Floats]:
        """P(Y > y) and P(Y >= y), each (responses, n), for randomised quantile residuals."""
        values = endog[: len(self.responses)]
        return (above := distribution.sf(values)), above + distribution.mass(values)

    def has_limits(self, trials: Floats | None) -> bool:
        """Whether there are intervals for new observations with these trials."""
        return not self.levels and type(self).distribution is not Family.distribution

    def refuse(self, what: str) -> NoReturn:
        """Say that the family cannot supply something, with the name of any method that would."""
        raise ValueError(f"family={self.label!r} does not supply {what}.")

    # Labels

    @property
    def label(self) -> str:
        """The family's name, as users see it."""
        return self.name

    @property
    def public(self) -> Any:
        """What ``model.family`` holds: statsmodels' family where there is one."""
        return self.name

    @property
    def link_name(self) -> str:
        """The link's name as the option `link` spells it, or else its class's in the same style."""
        kind = type(self.link)
        own = re.sub(r"(?<=Inverse)(?=[A-Z])|(?<=Negative)", "_", kind.__name__).lower()
        return next((name for name, link in LINKS.items() if link is kind), own)

    @property
    def mean_names(self) -> tuple[Any, ...]:
        """A label for each row of the mean."""
        return self.responses

    @property
    def output_names(self) -> tuple[Any, ...]:
        """A label for each linear predictor."""
        if self.n_outputs != len(self.responses):
            self.refuse(f"the names of its {self.n_outputs} predictors (output_names)")
        return self.responses

    @property
    def mean_label(self) -> str:
        """What the mean is, after "effects on"."""
        return "the mean"

    @property
    def has_class_means(self) -> bool:
        """Whether the mean has a row for each class. That of a binary response is the second class's alone."""
        return self.mean_names == self.levels

    def mean_lines(self, keys: list[str], target: str, ancillary: list[str]) -> list[str] | None:
        """Lines of Python that give the mean from ``eta[output name]``; None if the link does.

        They assign ``P[key]`` for the `keys` of classes, or else `target`. `ancillary` are the reported ones, as text.
        """
        self.refuse("the equation of its mean (mean_lines)")

    @property
    def notes(self) -> list[str]:
        """What a summary says about the family's own parameters."""
        return []

    @property
    def ratio_name(self) -> str:
        """What the exponentials of effects on the linear predictor are called."""
        return "Exponentiated effects"

    @property
    def facts(self) -> dict[str, float]:
        """The family's own parameters, by the names that a summary and the results' attributes give them."""
        return dict(zip(self.ancillary_names, self.reported_ancillary(self.ancillary).tolist()))


def by_outputs(function: Callable[[Floats], Floats], outputs: Floats) -> Floats:
    """The derivatives (m, ...) of a function of each row's outputs (m, n), by central differences."""
    steps = _STEP * np.eye(len(outputs))[:, :, None]
    return np.array([function(outputs + step) - function(outputs - step) for step in steps]) / (2 * _STEP)
