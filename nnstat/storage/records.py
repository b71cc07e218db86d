"""Models and results as nested dicts of numbers and arrays, and back. The design and the sample store themselves.

The keys are the file format. Where they are a dataclass's fields, a field that is added needs a default, and one that
is renamed needs a new version and a translation of the old one.
"""

from dataclasses import fields
from typing import Any

import pandas as pd
from scipy import sparse

from nnstat.design.sample import index_record, read_index
from nnstat.fitted import Settings
from nnstat.fitting.record import Fit, Network, Trial
from nnstat.inference.covariance import Estimate, Robust
from nnstat.inference.statistics import Statistics
from nnstat.model import NeuralNetRegression
from nnstat.network.architecture import Architecture
from nnstat.network.families import Family, LeastSquares, Logit, Multinomial
from nnstat.options import Options
from nnstat.outcome import Outcome
from nnstat.results import NeuralNetResults
from nnstat.standard.scaling import Scaling
from nnstat.storage.families import family_record, read_family

Record = dict[str, Any]

COMPUTED = ("nobs", "_estimate", "_estimates", "_statistics", "_findings")  # the cached properties that need the rows
_KINDS = {"general": Family, "least_squares": LeastSquares, "logit": Logit, "multinomial": Multinomial}


def describe(item: NeuralNetResults | NeuralNetRegression) -> Record:
    """The record of results, or of a model alone."""
    model = item.model if isinstance(item, NeuralNetResults) else item
    record = {
        "design": model.design,
        "sample": model._sample,
        "n_dropped": model.n_dropped,
        "outcome": _fields(model.outcome, base=family_record(model.outcome.base)),
        "options": _fields(model.options),
    }
    if isinstance(item, NeuralNetResults):
        return record | {"results": _results_record(item)}
    if model._shape is None or model._dispersion_of is None:
        return record
    return record | {"sized": {"network": _network_record(model._shape), "dispersion": model._dispersion_of()}}


def rebuild(record: Record) -> Any:
    """The inverse of `describe`. Nothing is fitted."""
    outcome = _build(Outcome, record["outcome"], base=read_family(record["outcome"]["base"]))
    options = _build(Options, record["options"])
    model = NeuralNetRegression._assemble(record["design"], outcome, options, record["sample"])
    model.n_dropped = record["n_dropped"]
    if "results" in record:
        return _read_results(model, record["results"])
    if "sized" in record:
        dispersion = record["sized"]["dispersion"]
        model._use(_read_network(record["sized"]["network"]))
        model._dispersion_of = lambda: dispersion
    return model


def _fields(item: Any, **replaced: Any) -> Record:
    return {field.name: getattr(item, field.name) for field in fields(item)} | replaced


def _build(kind: type, record: Record, **replaced: Any) -> Any:
    names = {field.name for field in fields(kind)}
    return kind(**{name: value for name, value in (record | replaced).items() if name in names})


def _results_record(results: NeuralNetResults) -> Record:
    fit, settings, known = results._fit, results._settings, vars(results)
    estimates = known.get("_estimates") or [known["_estimate"]] if "_estimate" in known else []
    return {
        "fit": _fields(fit, networks=list(map(_network_record, fit.networks)), path=list(map(_fields, fit.path))),
        "settings": _fields(settings, robust=_fields(settings.robust)),
        "use_t": results._use_t,
        "nobs": results.nobs,
        "estimates": [_fields(estimate, network=_network_record(estimate.network)) for estimate in estimates],
        "statistics": _fields(known["_statistics"]) if "_statistics" in known else None,
        "findings": {name: _frame_record(frame) for name, frame in known.get("_findings", {}).items()},
    }


def _read_results(model: NeuralNetRegression, record: Record) -> NeuralNetResults:
    networks = tuple(map(_read_network, record["fit"]["networks"]))
    fit = _build(
        Fit, record["fit"], networks=networks, path=tuple(_build(Trial, trial) for trial in record["fit"]["path"])
    )
    settings = _build(Settings, record["settings"], robust=_build(Robust, record["settings"]["robust"]))
    results = NeuralNetResults(model, fit, settings)
    estimates = [_build(Estimate, each, network=_read_network(each["network"])) for each in record["estimates"]]
    known = {
        "nobs": record["nobs"],
        "_estimate": estimates and estimates[0],
        "_estimates": len(estimates) == len(networks) and estimates,
        "_statistics": record["statistics"] and _build(Statistics, record["statistics"]),
        "_findings": {name: _read_frame(frame) for name, frame in record["findings"].items()},
    }
    results.__dict__.update({name: value for name, value in known.items() if value}, _use_t=record["use_t"])
    return results


def _network_record(network: Network) -> Record:
    family, matrix = network.family, network.scaling.matrix
    return _fields(
        network,
        architecture=_fields(network.architecture),
        scaling=_fields(network.scaling, matrix=(matrix.data, matrix.indices, matrix.indptr)),
        family=(
            next(name for name, kind in _KINDS.items() if kind is type(family)),
            _fields(family, base=family_record(family.base)),
        ),
    )


def _read_network(record: Record) -> Network:
    scaling, (kind, family) = record["scaling"], record["family"]
    matrix = sparse.csr_array(scaling["matrix"], shape=(len(scaling["groups"]), len(scaling["centre"])))
    return _build(
        Network,
        record,
        architecture=_build(Architecture, record["architecture"]),
        scaling=_build(Scaling, scaling, matrix=matrix),
        family=_build(_KINDS[kind], family, base=read_family(family["base"])),
    )


def _frame_record(frame: pd.DataFrame) -> Record:
    return {"index": index_record(frame.index), "columns": {name: frame[name].to_numpy() for name in frame}}


def _read_frame(record: Record) -> pd.DataFrame:
    return pd.DataFrame(record["columns"], read_index(record["index"]))
