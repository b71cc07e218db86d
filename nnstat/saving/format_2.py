"""What format 2 held otherwise: random intercepts, and the shares of an average."""

from dataclasses import replace
from typing import Any

import numpy as np


def with_width(values: dict[str, Any]) -> dict[str, Any]:
    """A random term held one posterior variance for each level and output."""
    variances = values.get("variances")
    if variances is None or variances.ndim > 2:
        return values
    return values | {"variances": variances[:, None, None]}


def with_first_blocks(values: dict[str, Any]) -> dict[str, Any]:
    """The inverse was ``first' first + (root @ rest)' (root @ rest)``, with both `first` and `rest` sparse."""
    if "shapes" in values:
        return values
    size = values["first"].shape[0]
    roots = values["first"][:, :size]
    width = int(np.diff(roots.indptr).max())
    blocks = (roots.T @ roots).tobsr((width, width)).data
    found = {"shapes": ((len(blocks), width),), "first": blocks}
    if not len(root := values["root"]):
        return found
    others = {"follow": -values["rest"][:, :size].T.tocsr(), "root": root}
    return found | others | {"shapes": (*found["shapes"], (len(root) // width, width))}


def with_shares(values: dict[str, Any]) -> dict[str, Any]:
    """The members' shares of an average were in its path alone."""
    network, *rivals = values["networks"]
    shares = [trial.share for trial in values["path"] if trial.share and trial.hidden]
    if shares == [each.share for each in network.predictor.components if each.hidden] or not shares:
        return values
    components = (replace(each, share=shares.pop(0)) if each.hidden else each for each in network.predictor.components)
    predictor = replace(network.predictor, components=tuple(components))
    return values | {"networks": (replace(network, predictor=predictor), *rivals)}
