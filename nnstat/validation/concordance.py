"""Harrell's concordance (Harrell and others, 1982), under any weights of the rows."""

from typing import NamedTuple

import numpy as np

from nnstat._util.arrays import Flags, Floats, Integers

_KEPT_DIGITS = 12


def tied_ranks(scores: Floats) -> Integers:
    """Ranks from 0. Scores that differ only by rounding are tied."""
    mantissas, exponents = np.frexp(scores)
    return np.unique(np.ldexp(mantissas.round(_KEPT_DIGITS), exponents), return_inverse=True)[1]


class _Ranges(NamedTuple):
    """For some events, the stretch of the points in `order` that lie in a given bucket and come later."""

    order: Integers
    starts: Integers
    ends: Integers

    def sums(self, weights: Floats) -> Floats:
        running = np.append(0, np.cumsum(weights[self.order]))
        return running[self.ends] - running[self.starts]


class Concordance:
    """Of the pairs of an event and a row that is still at risk after it, the share in which the event's risk is higher.

    A row that is censored at the time of an event counts as outliving it, and equal risks count a half. The rows with a
    lower rank fall into one bucket for each binary digit of the event's rank, so a pass costs n log n.
    """

    def __init__(self, time: Floats, is_event: Flags, entry: Floats, risk: Floats) -> None:
        ranks = tied_ranks(risk)
        moments = np.unique([time, entry], return_inverse=True)[1].reshape(2, -1)
        is_late = entry > entry.min()
        followed = np.flatnonzero(~is_late | (time > entry))
        late = followed[is_late[followed]]
        self._events = followed[is_event[followed]]
        # A row adds its weight to the events before its exit, and takes it from those that are not after its entry.
        self._points = np.concatenate([followed, late])
        self._signs = np.repeat([1, -1], [len(followed), len(late)])
        self._keys = np.concatenate([2 * moments[0, followed] + ~is_event[followed], 2 * moments[1, late] + 1])
        self._event_keys = 2 * moments[0, self._events]
        own = ranks[self._events]
        others = ranks[self._points]
        self._all = self._ranges(0 * others, 0 * own)
        self._tied = self._ranges(others, own)
        self._lower = [
            self._ranges(others >> digit, np.where((own >> digit) & 1, (own >> digit) - 1, -1))
            for digit in range(int(ranks.max()).bit_length())
        ]

    def _ranges(self, buckets: Integers, wanted: Integers) -> _Ranges:
        width = self._keys.max(initial=0) + 1
        codes = buckets * width + self._keys
        order = np.argsort(codes)
        starts = np.searchsorted(codes[order], wanted * width + self._event_keys, side="right")
        return _Ranges(order, starts, np.searchsorted(codes[order], (wanted + 1) * width))

    def __call__(self, weights: Floats) -> float:
        signed = weights[self._points] * self._signs
        concordant = sum((each.sums(signed) for each in self._lower), self._tied.sums(signed) / 2)
        return weights[self._events] @ concordant / (weights[self._events] @ self._all.sums(signed))
