"""`cov_type` and `cov_kwds`, read as the dependence between a model's rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nnstat._util.arrays import Floats
from nnstat.core.options import whole_number
from nnstat.data.partitioned import count_clusters, refuse_partitions
from nnstat.design import Sample
from nnstat.design.frames.containers import RowIndex
from nnstat.inference.covariance.dependence import Clustered, Dependence, Heteroskedastic, Independent, Serial, Survey

# The keys that each needs, and those that it may have.
_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "nonrobust": ((), ()),
    **dict.fromkeys(("HC0", "HC1", "HC2", "HC3"), ((), ())),
    "cluster": (("groups",), ("use_correction",)),
    "HAC": (("maxlags",), ("use_correction",)),
    "survey": ((), ("groups", "strata")),
}


def read_dependence(cov_type: Any, cov_kwds: Mapping[str, Any] | None, sample: Sample, counts: Floats) -> Dependence:
    """Check `cov_type` and `cov_kwds`, and match any clusters and strata to the rows."""
    is_weighted = sample.sampling_weights is not None
    if cov_type is None:
        cov_type = "survey" if is_weighted else "nonrobust"
    kind = next((name for name in _KEYS if name.lower() == str(cov_type).lower()), None)
    if kind is None:
        raise ValueError(f"cov_type must be one of {list(_KEYS)}, not {cov_type!r}.")
    if is_weighted and kind != "survey":
        raise ValueError(
            f"With sampling_weights the errors follow the design, so cov_type must be 'survey', not {kind!r}. It "
            "allows for unequal variances, and takes any clusters as cov_kwds={'groups': ...}."
        )
    keywords = dict(cov_kwds or {})
    needed, optional = _KEYS[kind]
    if not set(needed) <= set(keywords) <= {*needed, *optional}:
        keys = (
            f"needs cov_kwds with the keys {list(needed)}" if kind != "survey" else f"takes the keys {list(optional)}"
        )
        raise ValueError(f"cov_type={kind!r} {keys}, not {list(keywords)}.")
    if kind == "survey":
        return _survey(sample, counts, **keywords)
    if kind == "cluster":
        return _clustered(sample, counts, **keywords)
    if kind == "HAC":
        return _serial(sample, **keywords)
    return Independent() if kind == "nonrobust" else Heteroskedastic(kind)


def _serial(sample: Sample, maxlags: Any, use_correction: Any = False) -> Serial:
    if sample.partitions is not None:
        refuse_partitions("cov_type='HAC'")
    if sample.freq_weights is not None:
        raise ValueError("cov_type='HAC' needs one row for each time, so it cannot take freq_weights.")
    lags = whole_number(maxlags, "maxlags")
    if lags >= len(sample.exog):
        raise ValueError(f"maxlags={lags} must be less than the number of rows, {len(sample.exog)}.")
    return Serial(lags, bool(use_correction))


def _clustered(sample: Sample, counts: Floats, groups: Any, use_correction: Any = True) -> Clustered:
    if isinstance(groups, list | tuple) and len(groups) == 2 and all(isinstance(name, str) for name in groups):
        ways = list(groups)
    elif np.ndim(groups) == 2 and np.shape(groups)[1] == 2:
        ways = [way for _, way in groups.items()] if isinstance(groups, pd.DataFrame) else list(np.transpose(groups))
    else:
        ways = [groups]
    # The search follows the first way, so which that is must not depend on the order in which they were named.
    codes = sorted((pd.factorize(sample.align(way, "groups"))[0] for way in ways), key=np.max, reverse=True)
    clustered = Clustered.of(codes, counts, bool(use_correction))
    if sample.partitions is not None:
        if len(codes) > 1:
            refuse_partitions("Two-way clustering")
        clustered = replace(clustered, column=groups, count=count_clusters(sample.partitions, groups))
    if clustered.n_clusters < 2:
        raise ValueError("cov_type='cluster' needs at least two groups.")
    return clustered


def _survey(sample: Sample, counts: Floats, groups: Any = None, strata: Any = None) -> Survey:
    if sample.partitions is not None:
        refuse_partitions("cov_type='survey'")
    if sample.freq_weights is not None:
        raise ValueError(
            "cov_type='survey' needs one row for each observation: give sampling_weights, not freq_weights."
        )
    labels, rows = _design_labels(sample, {"groups": groups, "strata": strata})
    is_sampled = labels.notna().all(axis=1).to_numpy()
    labels = labels[is_sampled]
    units = np.arange(len(labels)) if groups is None else pd.factorize(labels["groups"])[0]
    layers = np.zeros(len(labels), int) if strata is None else pd.factorize(labels["strata"])[0]
    survey = Survey.of_design(units, layers, (np.cumsum(is_sampled) - 1)[rows], counts)
    if survey.n_lonely == survey.n_strata or survey.n_clusters < 2:
        raise ValueError(
            "cov_type='survey' needs a stratum with at least two sampling units. Check that groups and strata are not "
            "swapped, or merge strata."
        )
    return survey


def _design_labels(sample: Sample, design: Mapping[str, Any]) -> tuple[pd.DataFrame, Any]:
    """The labels of all the rows that were sampled, and where the model's rows are among those.

    The rows that `subset` or missing values left out are among them, if the labels were given for those too.
    """
    given = {option: values for option, values in design.items() if values is not None}
    own = {option: sample.align(values, option) for option, values in given.items()}
    rows = sample.rows
    table = sample.table
    if rows.positions is not None and (table is not None or not given):
        try:
            every = {
                option: RowIndex.of(table).align(values, option, table) for option, values in given.items() if table
            }
            return pd.DataFrame(every, pd.RangeIndex(rows.total)), rows.positions
        except ValueError:  # they are labels of the model's rows alone
            pass
    return pd.DataFrame(own, pd.RangeIndex(len(sample.exog))), slice(None)
