"""Splits the labelled rows for a search. Unlabelled rows always train."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from .._data import Dataset, Labels
from .._kernels import Array

# With fewer distinct rows, or more copies of each, repeats are the data's nature.
_FEWEST_DISTINCT, _MOST_COPIES = 30, 20


def _own(dataset: Dataset, labels: Labels, n_folds: int, rng: np.random.Generator) -> list[Array]:
    """Stratified, for classes of any size. A class's only row is never held out.

    Copies of a row share a fold, or the search would reward learning rows by heart.
    """
    rows = np.flatnonzero((labels.codes >= 0) & (labels.weights > 0))
    keys = dataset.fingerprints()[rows] * len(labels.classes) + labels.codes[rows]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    leader = first[group]
    if len(first) < max(_FEWEST_DISTINCT, len(rows) / _MOST_COPIES):
        first = leader = np.arange(len(rows))
    codes, first = labels.codes[rows], np.sort(first)
    dealt = rng.permutation(first[np.bincount(codes[first])[codes[first]] > 1])
    fold = np.full(len(rows), -1)
    fold[dealt[np.argsort(codes[dealt], kind="stable")]] = np.arange(len(dealt)) % n_folds
    return [rows[fold[leader] == k] for k in range(min(n_folds, len(dealt)))]


def make_folds(
    cv: Any, dataset: Dataset, labels: Labels, groups: Any, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """The training and the held-out rows of each fold that can be fitted and scored."""
    codes, counted = labels.codes, labels.weights > 0
    everything, labelled = np.arange(len(codes)), counted & (codes >= 0)
    if isinstance(cv, Integral) and (isinstance(cv, bool) or cv < 2):
        raise ValueError(f"cv must be 2 or more, a splitter, or a list of splits; got {cv!r}.")
    if cv is None or isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        own = _own(dataset, labels, int(cv or 3), rng)
        splits = [(np.delete(everything, held), held) for held in own]
    else:
        from sklearn.model_selection import check_cv

        splits = list(check_cv(cv).split(np.zeros((len(codes), 1)), codes, groups))
    usable, offered = [], 0
    for train, held in splits:
        train, held = everything[train], everything[held]
        train, held = train[labelled[train]], held[labelled[held]]
        offered, seen = offered + len(held), np.unique(codes[train])
        # A row of a class that its fold never saw says nothing of the settings.
        held = held[np.isin(codes[held], seen)]
        if len(held) and len(seen) > 1:
            usable.append((np.union1d(train, np.flatnonzero(counted & ~labelled)), held))
    if 2 * sum(len(held) for _, held in usable) < offered:
        raise ValueError(
            "In cv, most held-out rows are of classes that their training rows lack. Shuffle the "
            "rows, or use stratified folds."
        )
    return usable
