"""statsmodels' families and links as names and parameters. A user's own stays an object."""

import inspect
from typing import Any

from scipy import stats
from statsmodels.genmod import families as glm


def family_record(family: glm.Family) -> Any:
    """The names and parameters of a family and its link."""
    if type(family).__module__ != glm.Family.__module__:
        return family
    record = _described(family, type(family)) | {"link": _link_record(family.link)}
    usual = read_family(record).variance
    if type(usual) is not type(family.variance) or vars(usual) != vars(family.variance):
        record["variance"] = family.variance
    return record


def read_family(record: Any) -> glm.Family:
    """The inverse of `family_record`."""
    if not isinstance(record, dict):
        return record
    family = getattr(glm, record["name"])(_read_link(record["link"]), check_link=False, **record["parameters"])
    family.variance = record.get("variance", family.variance)
    return family


def _described(item: Any, kind: type) -> dict[str, Any]:
    names = [name for name in inspect.signature(kind).parameters if name not in ("link", "check_link")]
    return {"name": kind.__name__, "parameters": {name: getattr(item, name) for name in names}}


def _link_record(link: glm.links.Link) -> Any:
    if type(link).__module__ != glm.links.__name__:
        return link
    # The names in lower case are deprecated aliases.
    record = _described(link, next(kind for kind in type(link).__mro__ if kind.__name__[0].isupper()))
    distribution = record["parameters"].get("dbn")
    if type(distribution) is type(getattr(stats, name := getattr(distribution, "name", ""), "")):
        record["parameters"]["dbn"] = name
    return record


def _read_link(record: Any) -> glm.links.Link:
    if not isinstance(record, dict):
        return record
    parameters = {name: getattr(stats, v) if isinstance(v, str) else v for name, v in record["parameters"].items()}
    return getattr(glm.links, record["name"])(**parameters)
