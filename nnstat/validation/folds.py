"""Divide observations among folds: groups whole, classes evenly, and frequency weights as repeated rows."""

from typing import Any, NamedTuple

import numpy as np

from nnstat._util.arrays import Floats, Integers

_MOST_OBSERVATIONS = 10**9  # numpy's limit for drawing without replacement


class Fold(NamedTuple):
    """The rows that are held out, and how many of each one's observations. `train` is given unless it is the rest."""

    rows: Integers
    counts: Floats
    train: Integers | None = None

    def left(self, counts: Floats) -> Floats:
        """The observations of every row that are fitted."""
        if self.train is not None:
            return counts * np.bincount(self.train, minlength=len(counts))
        return counts - np.bincount(self.rows, self.counts, len(counts))


def draw_folds(
    count: int, counts: Floats, classes: Integers | None, groups: Integers | None, rng: np.random.Generator
) -> list[Fold]:
    """Random folds for rows with these frequency weights. Rows of no weight are in none."""
    classes = np.zeros(len(counts), int) if classes is None else classes
    if groups is None and counts.max() > 1 and not (counts % 1).any() and count <= counts.sum() < _MOST_OBSERVATIONS:
        return _split_rows(count, counts.astype(np.int64), classes, rng)
    used = np.flatnonzero(counts)
    units = np.arange(len(used)) if groups is None else np.unique(groups[used], return_inverse=True)[1]
    if count > (available := units.max() + 1):
        raise ValueError(f"cv={count} is more folds than the {available} {'rows' if groups is None else 'groups'}.")
    labels = np.full(len(counts), -1)
    labels[used] = _deal(count, units, classes[used], rng)[units]
    return given_folds(labels, counts)


def given_folds(labels: Integers, counts: Floats) -> list[Fold]:
    """A fold for each label."""
    members = (np.flatnonzero((labels == label) & (counts > 0)) for label in np.unique(labels[counts > 0]))
    return [Fold(rows, counts[rows]) for rows in members]


def splitter_folds(splitter: Any, exog: Floats, y: Any, counts: Floats, groups: Integers | None) -> list[Fold]:
    """The folds of a scikit-learn splitter, which may overlap, or leave rows out of both sides."""
    folds = []
    for train, test in splitter.split(exog, y, groups):
        if max(train.max(initial=0), test.max(initial=0)) >= len(counts):
            raise ValueError(f"cv splits more rows than the {len(counts)} that the models use, after any were dropped.")
        if np.intersect1d(*((train, test) if groups is None else (groups[train], groups[test]))).size:
            raise ValueError("cv both fits and scores a row, group or cluster. For groups, use GroupKFold.")
        rows = test[counts[test] > 0]
        is_rest = len(np.unique(train)) == len(train) == len(counts) - len(test)
        if len(rows):
            folds.append(Fold(rows, counts[rows], None if is_rest else train))
    if not folds:
        raise ValueError("cv holds out no row that has any weight.")
    return folds


def keep_every_class(folds: list[Fold], counts: Floats, classes: Integers, groups: Integers | None) -> list[Fold]:
    """Never hold out a whole class, which no model could then predict, nor the rest of its members' groups."""
    kept = []
    for fold in folds:
        stays = (np.bincount(classes, fold.left(counts)) == 0)[classes[fold.rows]]
        if groups is not None:
            stays = np.isin(groups[fold.rows], groups[fold.rows[stays]])
        if not stays.all():
            kept.append(Fold(fold.rows[~stays], fold.counts[~stays], fold.train))
    return kept


def _deal(count: int, units: Integers, classes: Integers, rng: np.random.Generator) -> Integers:
    """Deal units out like cards, sorted by their rarest class, then by its members in them and their size."""
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))[classes]
    sizes = np.bincount(units)
    rarest = np.full(len(sizes), rarity.max())
    np.minimum.at(rarest, units, rarity)
    members = np.bincount(units, rarity == rarest[units])
    order = np.lexsort([rng.permutation(len(sizes)), sizes, members, rarest])
    # A shuffle within each round keeps the balance, and lets the seed matter when no two units are alike.
    labels = np.empty(len(sizes), int)
    labels[order] = np.arange(len(sizes)) % count
    for stratum in range(rarest.max() + 1):
        alike = order[rarest[order] == stratum]
        rounds = np.arange(len(alike)) // count
        labels[alike] = labels[alike[np.lexsort([rng.random(len(alike)), rounds])]]
    return labels


def _split_rows(count: int, counts: Integers, classes: Integers, rng: np.random.Generator) -> list[Fold]:
    """Divide the observations that each row stands for, as if the row were repeated."""
    strata = [np.flatnonzero(classes == code) for code in np.unique(classes)]
    ends = np.cumsum([0, *(counts[rows].sum() for rows in strata)])
    left = counts.copy()
    folds = []
    for fold in range(count):
        held = np.zeros_like(counts)
        for rows, size in zip(strata, np.diff((ends + fold) // count)):
            held[rows] = rng.multivariate_hypergeometric(left[rows], size)
        left -= held
        folds.append(Fold(np.flatnonzero(held), held[held > 0].astype(float)))
    return folds
