"""Splits the labelled rows for a search. Unlabelled rows always train."""

from numbers import Integral
from typing import Any

import numpy as np

from .._data import Dataset, Labels
from .._fitting import prefers_sparse_weights
from .._kernels import Array

# With fewer distinct rows, or more copies of each, repeats are the data's nature.
_MIN_DISTINCT, _MAX_COPIES = 30, 20
_MAX_SCORES, _MIN_SCORED_ROWS = 1 << 21, 1000


def _stratified_folds(
    dataset: Dataset, labels: Labels, n_folds: int, rng: np.random.Generator
) -> list[Array]:
    """Stratified, for classes of any size. A class's only row is never held out.

    Copies of a row share a fold, or the search would reward learning rows by heart.
    """
    rows = np.flatnonzero((labels.codes >= 0) & (labels.weights > 0))
    keys = dataset.fingerprints()[rows] * len(labels.classes) + labels.codes[rows]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    first_copy = first[group]
    if len(first) < max(_MIN_DISTINCT, len(rows) / _MAX_COPIES):
        first = first_copy = np.arange(len(rows))
    codes, first = labels.codes[rows], np.sort(first)
    shuffled = rng.permutation(first[np.bincount(codes[first])[codes[first]] > 1])
    fold = np.full(len(rows), -1)
    fold[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(len(shuffled)) % n_folds
    return [rows[fold[first_copy] == k] for k in range(min(n_folds, len(shuffled)))]


def make_folds(
    cv: Any, dataset: Dataset, labels: Labels, groups: Any, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """The training and the held-out rows of each fold that can be fitted and scored."""
    codes, has_weight = labels.codes, labels.weights > 0
    everything, labelled = np.arange(len(codes)), has_weight & (codes >= 0)
    if isinstance(cv, Integral) and (isinstance(cv, bool) or cv < 2):
        raise ValueError(f"cv must be 2 or more, a splitter, or a list of splits; got {cv!r}.")
    if cv is None or isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        tests = _stratified_folds(dataset, labels, int(cv or 3), rng)
        splits = [(np.delete(everything, test), test) for test in tests]
    else:
        from sklearn.model_selection import check_cv

        splits = list(check_cv(cv).split(np.zeros((len(codes), 1)), codes, groups))
    usable, n_offered = [], 0
    for train, test in splits:
        train, test = everything[train], everything[test]
        train, test = train[labelled[train]], test[labelled[test]]
        n_offered, seen = n_offered + len(test), np.unique(codes[train])
        # A row of a class that its fold never saw says nothing of the settings.
        test = test[np.isin(codes[test], seen)]
        if len(test) and len(seen) > 1:
            usable.append((np.union1d(train, np.flatnonzero(has_weight & ~labelled)), test))
    if 2 * sum(len(test) for _, test in usable) < n_offered:
        raise ValueError(
            "In cv, most held-out rows are of classes that their training rows lack. Shuffle the "
            "rows, or use stratified folds."
        )
    return usable


def thinned(rows: Array, n_classes: int) -> Array:
    """With many classes, only as many of these held-out rows as keeps their scores small."""
    limit = max(_MAX_SCORES // n_classes, _MIN_SCORED_ROWS)
    if len(rows) <= limit or not prefers_sparse_weights(n_classes):
        return rows
    return rows[np.linspace(0, len(rows) - 1, limit).astype(int)]
