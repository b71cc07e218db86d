"""The migration of format 1, which release 0.1.0 wrote: its record is rewritten as one of format 2.

Both layouts are frozen, so a renamed class or field changes nothing here.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from nnstat.saving.values import TAG, Reader

Record = dict[str, Any]

_FAMILIES = {name: name for name in ("gaussian", "binomial", "multinomial", "poisson", "gamma")} | {
    "negative_binomial": "negative binomial",
    "inversegaussian": "inverse gaussian",
    "tweedie": "fixed tweedie",
}


def migrate(old: Record) -> tuple[Any, Any]:
    """The kind and the content of a record of format 1."""
    try:
        if "results" not in old:
            return "model", Reader().read(_sized(old) if "sized" in old else _specification(old))
        return "results", Reader().read(_analysis(old))
    except ValueError:
        raise
    except Exception as error:  # format 1 has no checksum, so damage shows as any error at all
        raise ValueError(f"It is damaged: {error!r}.") from error


def _object(kind: str, fields: Record, **changes: Any) -> Record:
    return fields | changes | {TAG: kind}


def _objects(kind: str, names: str, rows: Any) -> tuple[Record, ...]:
    return tuple(_object(kind, dict(zip(names.split(), row))) for row in rows)


def _built(*parts: Any) -> Record:
    return {TAG: parts}


# The model


def _specification(old: Record) -> Record:
    return _object(
        "specification",
        {"n_dropped": old["n_dropped"]},
        design=_design(old["design"]),
        family=_unfitted_family(old["outcome"]),
        options=_object("model options", old["options"]),
        sample=old["sample"] and _sample(old["sample"]),
    )


def _design(old: Record) -> Record:
    names, levels = old["response"]
    left = re.sub(r"""Q\(\s*("[^"]*"|'[^']*')\s*\)""", "", old["formula"] or "").partition("~")[0]
    factors = [(name, used, code and _expression(code), own) for name, used, code, own in old["factors"]]
    return _object(
        "design",
        old,
        terms=_objects("term", "name columns variables categorical", old["terms"]),
        variables={v["name"]: v for v in _objects("variable", "name levels categorical order", old["variables"])},
        response=_object("response", {}, names=names, levels=levels, is_plain=levels is not None or "(" not in left),
        factors=_objects("factor", "name variables expression levels", factors),
        blocks=tuple(_objects("part", "factor width coding", block) for block in old["blocks"]),
    )


def _expression(old: Record) -> Record:
    def read(values: Record) -> Record:
        return {name: stored if kind == "value" else _built(kind, stored) for name, (kind, stored) in values.items()}

    imports = [_built("module", name) for name in old["imports"]]
    states = tuple(map(read, old["states"]))
    return _object("expression", old, imports=imports, constants=read(old["constants"]), states=states)


def _sample(old: Record) -> Record:
    def read(column: Any) -> Any:
        is_coded = isinstance(column, tuple)
        return _built("categorical", column[0], _built("index", list(column[1]), None)) if is_coded else column

    index, *rest = old["rows"]
    (rows,) = _objects("rows", "index positions total indexed", [(_index(index), *rest)])
    return _object("sample", old, rows=rows, variables={name: read(each) for name, each in old["variables"].items()})


def _index(old: Record) -> Record:
    if "range" in old:
        return _built("range index", *old["range"], old["names"][0])
    if len(old["levels"]) > 1:
        return _built("index of levels", old["levels"], old["names"])
    values = old["levels"][0]
    return _built("index", values.tolist() if values.dtype == object else values, old["names"][0])


# Families


def _unfitted_family(outcome: Record) -> Record:
    """A refit estimates alpha where the release did. The fitted family's alpha was taken as known."""
    name = outcome["name"]
    link = _base(outcome["base"]).link
    if name == "gaussian" and getattr(link, "power", None) == 1:
        kind = "least_squares"
    else:
        kind = "logit" if name == "binomial" and type(link).__name__ == "Logit" else "general"
    outputs = len(outcome["levels"]) - 1 if name == "multinomial" else len(outcome["responses"])
    fields: Record = {"location": np.zeros(outputs), "spread": np.ones(outputs), "precision": np.ones(outputs)}
    fields |= {"ranks": np.arange(outputs + 1), "extras": np.zeros(int(outcome["estimate_alpha"]))}
    return _family(outcome, kind, fields | {"base": outcome["base"]})


def _family(outcome: Record, kind: str, fields: Record) -> Record:
    name = {"least_squares": "least squares", "logit": "logit"}.get(kind) or _FAMILIES.get(outcome["name"], "glm")
    base = _base(fields["base"])
    return _object(name, fields, base=base, link=base.link, responses=outcome["responses"], levels=outcome["levels"])


def _base(old: Record) -> Any:
    """The statsmodels family itself. A user's own family or link was stored as it is now."""
    if TAG not in old:
        link = old["link"]
        if TAG not in link:
            given = {k: _built("distribution", v) if isinstance(v, str) else v for k, v in link["parameters"].items()}
            link = _built("link", link["name"], given)
        old = _built("family", old["name"], old["parameters"], link, old.get("variance"))
    return Reader().read(old)


# The fit


def _analysis(old: Record) -> Record:
    results = old["results"]
    fit = results["fit"]
    settings = results["settings"]
    networks = tuple(_network(old, network) for network in fit["networks"])
    posteriors = [_object("posterior", each, network=_network(old, each["network"])) for each in results["estimates"]]
    known = {
        "nobs": results["nobs"],
        "posterior": posteriors and posteriors[0],
        "posteriors": len(posteriors) == len(networks) and posteriors,
        "statistics": results["statistics"] and _object("statistics", results["statistics"]),
        "findings": old["sample"] is None and _findings(results["findings"]),
    }
    return _object(
        "analysis",
        {name: value for name, value in known.items() if value},
        specification=_specification(old),
        fit=_object("fit", fit, networks=networks, path=_path(fit)),
        settings=_object("fit options", settings, robust=_object("robust", settings["robust"], count=_clusters(old))),
        use_t=results["use_t"],
    )


def _findings(old: Record) -> Record:
    """The summary's tables for a fit without its rows. One with its rows computes today's."""
    found = {name: pd.DataFrame(frame["columns"], Reader().read(_index(frame["index"]))) for name, frame in old.items()}
    effects = found["effects"]
    matters = found["terms"]["pvalue"]
    labels = effects.index.get_level_values("variable")
    owners = [next(name for name in matters.index if f"{label}[T.".startswith(f"{name}[T.")) for label in labels]
    variables = effects.assign(variable=owners, matters=matters[owners].to_numpy(), curved=np.nan, interacts=np.nan)
    return found | {"variables": variables, "notes": pd.DataFrame({"text": []})}


def _sized(old: Record) -> Record:
    """The model of a fit kept the network and the dispersion alone."""
    networks = (_network(old, old["sized"]["network"]),)
    dispersion = old["sized"]["dispersion"]
    fit = _object("fit", {}, networks=networks, decay=None, path=(), converged=True, steps=0, separated=False)
    settings = _object("fit options", {}, start="search", maxiter=None, robust={TAG: "robust"}, dispersion=dispersion)
    return _object("analysis", {}, specification=_specification(old), fit=fit, settings=settings, use_t=False)


def _clusters(old: Record) -> int:
    """The number of clusters that carry weight."""
    codes = old["results"]["settings"]["robust"]["clusters"]
    sample = old["sample"]
    if sample is None:
        return old["results"]["estimates"][0]["clusters"]
    if codes is None:
        return 0
    is_grouped = sample["endog"].shape[1] > len(old["outcome"]["responses"])
    trials = sample["endog"].sum(axis=1) if is_grouped else np.ones(len(codes))
    weights = [sample[name] for name in ("freq_weights", "var_weights") if sample[name] is not None]
    return len(np.unique(codes[np.all([trials, *weights], axis=0)]))


def _network(old: Record, network: Record) -> Record:
    shape = network["architecture"]
    scaling = network["scaling"]
    columns = old["design"]["columns"]
    groups = scaling["groups"]
    places = tuple(range(len(columns)))
    features = _object("columns", {}, rows=np.arange(1, 1 + len(groups)), groups=groups, columns=places)
    components = [_object("component", {}, features=features, hidden=shape["hidden"])]
    if shape["skip"] and shape["hidden"]:
        components.append(_object("component", {}, features=features, prior="flat"))
    return _object(
        "network",
        network,
        predictor=_object("predictor", shape, components=tuple(components)),
        scaling=_object("scaling", scaling, matrix=_built("sparse", *scaling["matrix"], (len(groups), len(columns)))),
        family=_family(old["outcome"], *network["family"]),
        columns=columns,
    )


def _path(fit: Any) -> tuple[Any, ...]:
    """The sizes tried. The whole share goes to the last trial of the size that was chosen."""
    chosen = tuple(fit["networks"][0]["architecture"]["hidden"])
    sizes = [tuple(each["hidden"]) for each in fit["path"]]
    last = max((place for place, size in enumerate(sizes) if size == chosen), default=-1)
    return tuple(_object("trial", trial, share=float(place == last)) for place, trial in enumerate(fit["path"]))
