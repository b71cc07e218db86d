"""Formats 2 and 3: the name under which each class is stored, and the names of its fields.

These names are the format, and never change. To add a class, add a line. To add a field, add its name here and give it
a default, which older files then get. After renaming a field write ``stored_name=new_name``; after removing one, remove
it here, and older files' values are ignored. A registered family needs no line: see `_family_entry`.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from nnstat.core.analysis import Analysis
from nnstat.core.options import FitOptions, ModelOptions
from nnstat.core.specification import Specification
from nnstat.design import Design, Response, Sample, Term
from nnstat.design.formulas.coding import CodedFactor
from nnstat.design.formulas.expressions import Expression
from nnstat.design.formulas.factors import Factor
from nnstat.design.frames.containers import RowIndex
from nnstat.design.frames.variables import Variable
from nnstat.design.response import Transform
from nnstat.families import FAMILIES
from nnstat.families.baseline_hazard import BaselineHazard
from nnstat.families.binomial import Logit
from nnstat.families.clock import Clock
from nnstat.families.events import Events
from nnstat.families.fixed_tweedie import FixedTweedie
from nnstat.families.gaussian import LeastSquares
from nnstat.families.glm import GLM
from nnstat.families.inverse_gaussian import InverseGaussian
from nnstat.families.negative_binomial import NegativeBinomial
from nnstat.families.squares import Squares, StudentSquares
from nnstat.families.strata import Strata
from nnstat.families.survival import Survival
from nnstat.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from nnstat.fitting.arrow import Elimination
from nnstat.fitting.dispersion_model import DispersionModel
from nnstat.fitting.fit import Fit, Trial
from nnstat.fitting.network import Network
from nnstat.fitting.random_inverse import RandomInverse
from nnstat.inference.covariance.dependence import (
    Clustered,
    Dependence,
    Heteroskedastic,
    Independent,
    Serial,
    Survey,
    TwoWay,
)
from nnstat.inference.covariance.posterior import Posterior
from nnstat.inference.covariance.variance_errors import VarianceErrors
from nnstat.inference.statistics import Statistics
from nnstat.predictor.features import Columns, Curves, Mixtures, Stacked
from nnstat.predictor.layout import Component, Predictor
from nnstat.predictor.random import Nodes, RandomTerm
from nnstat.predictor.scaling import Scaling
from nnstat.saving import format_2, packing
from nnstat.terms import KINDS


class StoredClass(NamedTuple):
    """How a class is stored.

    Attributes
    ----------
    kind
    fields
        What its constructor takes.
    omitted
        The fields that are never stored.
    pack, unpack
        Take the values to the form in which they are stored, and back.
    """

    kind: Callable[..., Any]
    fields: str
    omitted: str = ""
    pack: Callable[[dict[str, Any]], dict[str, Any]] = dict
    unpack: Callable[[dict[str, Any]], dict[str, Any]] = dict

    def attributes(self) -> dict[str, str]:
        """The attribute for each stored name."""
        return {name.partition("=")[0]: name.rpartition("=")[2] for name in self.fields.split()}

    def describe(self, item: Any) -> dict[str, Any]:
        """An object's values by their stored names."""
        return self.pack({name: getattr(item, own) for name, own in self.attributes().items()})

    def build(self, values: dict[str, Any]) -> Any:
        """The inverse of `describe`."""
        values = self.unpack(values)
        return self.kind(**{own: values[name] for name, own in self.attributes().items() if name in values})


def _with_known(values: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 hold what was known of an analysis beside its fields."""
    return {"known": {name: values[name] for name in (*Analysis.COMPUTED, "findings") if name in values}} | values


def _with_source_of_scale(values: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 do not say whether the dispersion was estimated."""
    return {"is_scale_estimated": values["scale"] != 1} | values


def _with_baseline(values: dict[str, Any]) -> dict[str, Any]:
    """Survival fits of format 2 hold the `edges` and `leads` of intervals that have one cell each."""
    if "baseline" in values:
        return values
    leads = values["leads"]
    trends = ndtri((np.arange(len(leads)) + 0.5) / len(leads))
    return values | {"baseline": BaselineHazard.single(Clock.plain(values["edges"], leads), trends)}


def _dependence(
    kind: str = "nonrobust",
    clusters: Any = None,
    maxlags: int = 0,
    correction: bool = False,
    count: int = 0,
    crossed: Any = None,
) -> Dependence:
    """Formats 1 and 2 hold every kind of covariance as one record."""
    if kind == "cluster":
        codes = tuple(way for way in (clusters, crossed) if way is not None)
        return (Clustered if crossed is None else TwoWay)(codes, count, correction)
    if kind == "HAC":
        return Serial(maxlags, correction)
    return Independent() if kind == "nonrobust" else Heteroskedastic(kind)


def _family_entry(kind: type) -> StoredClass:
    """A family is stored as all the fields of its dataclass."""
    names = [_RENAMED_FAMILY_FIELDS.get(field.name, field.name) for field in fields(kind)]
    return StoredClass(kind, " ".join(names), unpack=_with_baseline if kind is Survival else dict)


_RENAMED_FAMILY_FIELDS = {"output_scale": "spread=output_scale", "ancillary": "extras=ancillary"}

# A registered family is stored under the name that `family=` takes, unless it has another here.
_FAMILY_NAMES = {kind: name for name, kind in FAMILIES.items()} | {
    NegativeBinomial: "negative binomial",
    ZeroInflatedPoisson: "zero-inflated poisson",
    ZeroInflatedNegativeBinomial: "zero-inflated negative binomial",
    # Those that `family=` does not name
    GLM: "glm",
    LeastSquares: "least squares",
    Logit: "logit",
    InverseGaussian: "inverse gaussian",
    FixedTweedie: "fixed tweedie",
    Squares: "squares",
    StudentSquares: "student squares",
}

SCHEMA = {
    "analysis": StoredClass(Analysis, "specification fit settings use_t=wants_t known", unpack=_with_known),
    "specification": StoredClass(
        Specification,
        "design family options sample=kept_sample n_dropped spread_design=dispersion_design",
        omitted="source",
    ),
    "model options": StoredClass(ModelOptions, "hidden penalty scale_responses skip average variance"),
    "fit options": StoredClass(FitOptions, "start maxiter robust=dependence dispersion has_start_params"),
    # The dependence between rows
    "independent": StoredClass(Independent, ""),
    "heteroskedastic": StoredClass(Heteroskedastic, "kind"),
    "clustered": StoredClass(Clustered, "codes count correction column"),
    "two-way": StoredClass(TwoWay, "codes count correction column"),
    "survey": StoredClass(Survey, "codes count correction column strata sizes n_strata n_lonely"),
    "serial": StoredClass(Serial, "maxlags correction"),
    "robust": StoredClass(_dependence, "kind clusters maxlags correction count crossed"),
    # The design and the rows
    "design": StoredClass(
        Design,
        "formula columns terms variables response intercept "
        "named_extras=named_row_data offsets factors blocks row_counts layout "
        "named spans_constant ones",
    ),
    "term": StoredClass(
        Term,
        "name columns variables categorical kind levels automatic indicator margins",
        pack=packing.pack_term,
        unpack=packing.unpack_term,
    ),
    "variable": StoredClass(Variable, "name levels categorical order fill has_gaps grouping origin unseen"),
    "factor": StoredClass(Factor, "name variables expression levels role"),
    "part": StoredClass(CodedFactor, "factor width coding"),
    "expression": StoredClass(Expression, "name code variables constants states", pack=packing.with_submodules),
    "response": StoredClass(
        Response, "names levels ordered transform is_plain last_levels", omitted="factors variables"
    ),
    "transform": StoredClass(Transform, "variable increasing function shift expression span"),
    "sample": StoredClass(
        Sample,
        "exog endog variables labelled n_dropped rows shared freq_weights var_weights offset exposure entry dropped "
        "spread_exog=dispersion_exog sampling_weights",
        omitted="table partitions find_keys",
        pack=packing.pack_sample,
        unpack=packing.unpack_sample,
    ),
    "rows": StoredClass(RowIndex, "index positions total indexed"),
    # The fitted function
    "fit": StoredClass(
        Fit, "networks decay path converged steps separated spread=dispersion_model", unpack=format_2.with_shares
    ),
    "trial": StoredClass(Trial, "hidden rows edf deviance criterion member share"),
    "network": StoredClass(
        Network,
        "predictor scaling family columns params penalty inflation intercepts=effects intercept_penalty=effect_penalty",
    ),
    "spread": StoredClass(DispersionModel, "network columns reads_fit limits factor edf weighs"),
    "scaling": StoredClass(Scaling, "centre matrix groups"),
    "predictor": StoredClass(Predictor, "components n_outputs origin random"),
    "component": StoredClass(Component, "features hidden prior signs share"),
    "random term": StoredClass(
        RandomTerm, "row n_levels inputs factor blocks variances nodes", unpack=format_2.with_width
    ),
    "nodes": StoredClass(Nodes, "offsets weights precision points"),
    # Features
    "columns": StoredClass(Columns, "rows groups columns"),
    "curves": StoredClass(Curves, "rows slopes centres periods groups suffix"),
    "stacked": StoredClass(Stacked, "parts"),
    "mixtures": StoredClass(Mixtures, "inner matrix groups rows suffix"),
    **{
        name: StoredClass(features, " ".join(field.name for field in fields(features)))
        for kind in KINDS.values()
        for name, features in kind.stored_features.items()
    },
    # Families
    **{name: _family_entry(kind) for kind, name in _FAMILY_NAMES.items()},
    "events": StoredClass(Events, "causes values"),
    "strata": StoredClass(Strata, "name labels columns column_names patterns rows decoder"),
    "baseline hazard": StoredClass(BaselineHazard, "clock pieces log_factors trends"),
    "clock": StoredClass(Clock, "nodes sizes leads intervals"),
    # What is inferred
    "posterior": StoredClass(
        Posterior,
        "network factor null_space lengths edf scale residual_covariance dispersion_line deviance "
        "intercepts=elimination is_uneven=is_heteroskedastic is_scale_estimated variance_errors random_edf",
        unpack=_with_source_of_scale,
    ),
    "variance errors": StoredClass(VarianceErrors, "changes log_scale moves is_singular"),
    "intercepts": StoredClass(Elimination, "coupling inverse"),
    "intercept inverse": StoredClass(
        RandomInverse, "shapes first follow root large_root between rest", unpack=format_2.with_first_blocks
    ),
    "statistics": StoredClass(
        Statistics, "llf llnull deviance null_deviance ssr rmse rsquared prsquared rsquareds scales"
    ),
}
