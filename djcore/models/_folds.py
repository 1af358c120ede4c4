"""Splits the labelled rows for a search. Unlabelled rows always train."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from .._kernels.arrays import Array
from ._labels import Labels


def _own(labels: Labels, n_folds: int, rng: np.random.Generator) -> list[Array]:
    """Stratified, for classes of any size. A class's only row is never held out."""
    rows = np.flatnonzero((labels.codes >= 0) & (labels.weights > 0))
    rows = rows[np.bincount(labels.codes[rows])[labels.codes[rows]] > 1]
    rows = rng.permutation(rows)
    rows = rows[np.argsort(labels.codes[rows], kind="stable")]
    return [np.sort(rows[k::n_folds]) for k in range(min(n_folds, len(rows)))]


def folds(
    cv: Any, labels: Labels, groups: Any, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """The training and the held-out rows of each fold that can be fitted and scored."""
    n, counted = len(labels.codes), labels.weights > 0
    labelled = counted & (labels.codes >= 0)
    if isinstance(cv, Integral) and (isinstance(cv, bool) or cv < 2):
        raise ValueError(f"cv must be 2 or more, a splitter, or a list of splits; got {cv!r}.")
    if cv is None or isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        splits = [
            (np.setdiff1d(np.arange(n), held), held) for held in _own(labels, int(cv or 3), rng)
        ]
    else:
        from sklearn.model_selection import check_cv

        splits = list(check_cv(cv).split(np.zeros((n, 1)), labels.codes, groups))
    usable = []
    for train, held in splits:
        train, held = np.arange(n)[train], np.arange(n)[held]
        train, held = train[labelled[train]], held[labelled[held]]
        if len(held) and len(np.unique(labels.codes[train])) > 1:
            usable.append((np.union1d(train, np.flatnonzero(counted & ~labelled)), held))
    return usable
