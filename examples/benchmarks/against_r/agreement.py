"""How far nnstat's figures lie from R's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .declaration import ERRORS_OF, Analysis
from .figures import Figures, all_figures, effect_figures
from .labels import plain

FAR = 2  # in R's standard errors, and as a ratio of errors


@dataclass(frozen=True)
class Difference:
    """One figure from both programs. Its `size` is in R's standard errors where R gives one, and else relative."""

    kind: str
    label: str
    ours: float
    theirs: float
    size: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return bool(self.size <= self.tolerance)


@dataclass(frozen=True)
class Shift:
    """An effect of the default fit beside that of R's model: the distance in R's errors, and the errors' ratio."""

    distance: float
    error_ratio: float

    def is_within(self, limit: float = FAR) -> bool:
        return bool(abs(self.distance) <= limit and 1 / limit <= self.error_ratio <= limit)


@dataclass(frozen=True)
class DefaultEffect:
    """An effect of the default fit, beside the book's model and beside the wider one of a `Departure`."""

    label: str
    from_book: Shift
    from_wider: Shift | None

    def is_near_r(self, limit: float = FAR) -> bool:
        return any(shift.is_within(limit) for shift in (self.from_book, self.from_wider) if shift)


def differences(analysis: Analysis, reference: dict[str, Any]) -> list[Difference]:
    """Each of R's figures beside that of `hidden=0`. One that nnstat lacks is NaN, and so does not agree."""
    frame = analysis.frame()
    theirs = _respelt(reference["book"])
    ours = _respelt(all_figures(analysis, frame, analysis.book_fit(frame), has_inputs="effects" in theirs))
    found = []
    for kind, values in theirs.items():
        tolerance = analysis.tolerance(kind)
        if tolerance is None:
            continue
        units = theirs.get(ERRORS_OF.get(kind, ""), values)
        for label, value in values.items():
            own = ours[kind].get(label, np.nan)
            size = abs(own - value) / (1 if kind == "tests" else abs(units[label]) or 1)
            found.append(Difference(kind, label, own, value, size, tolerance))
    return found


def default_effects(analysis: Analysis, reference: dict[str, Any]) -> list[DefaultEffect]:
    """Each of the default fit's effects beside R's."""
    book = _respelt(reference["book"])
    if "effects" not in book:
        return []
    wider = _respelt(reference.get("wider", {}))
    ours = _respelt(effect_figures(analysis.default_fit(analysis.frame())))
    return [
        DefaultEffect(label, _shift(ours, book, label), _shift(ours, wider, label) if wider else None)
        for label in book["effects"]
    ]


def _shift(ours: Figures, theirs: Figures, label: str) -> Shift:
    error = theirs["errors of effects"].get(label, np.nan)
    distance = (ours["effects"].get(label, np.nan) - theirs["effects"].get(label, np.nan)) / error
    return Shift(distance, ours["errors of effects"].get(label, np.nan) / error)


def _respelt(figures: Figures) -> Figures:
    return {kind: {plain(label): value for label, value in values.items()} for kind, values in figures.items()}
