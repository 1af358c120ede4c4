"""Writes a matrix of features for other programs."""

import os
import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import IO, Any

import numpy as np

from .._atomic import atomic_write
from .._kernels import Array
from .._lazy import issparse, sparse


def write_features(
    path: str | os.PathLike[str],
    X: Any,
    y: Array | None = None,
    *,
    ids: Sequence[str] | None = None,
    classes: Sequence[str] = (),
) -> dict[str, int]:
    """Write rows and their labels to an .npz file, or under any other name as svmlight.

    In .npz, sparse rows are as `scipy.sparse.load_npz` takes them, and dense ones are `X`, with
    `y` and `ids` beside either. svmlight counts from 1. Its labels must be numbers, so others are
    numbered from 1, `classes` first; a row with no label then gets 0. Where y holds tuples, a row's
    labels are joined by "|" in .npz, and by commas in svmlight.

    Returns
    -------
    dict
        The number of each label, if they had to be numbered.
    """
    labels = [""] * X.shape[0] if y is None else ["" if row is None else row for row in y.tolist()]
    with atomic_write(path) as file:
        if not os.fspath(path).lower().endswith(".npz"):
            return _write_svmlight(file, sparse.csr_array(X), labels, classes)
        arrays: dict[str, Any] = {"X": X}
        if issparse(X):
            X = X.tocsr()
            arrays = {name: getattr(X, name) for name in ("data", "indices", "indptr", "shape")}
            arrays["format"] = b"csr"
        if y is not None:
            arrays["y"] = np.array(["|".join(row) if type(row) is tuple else row for row in labels])
        if ids is not None:
            arrays["ids"] = np.array(ids)
        np.savez(file, **arrays)
    return {}


def _write_svmlight(
    file: IO[bytes], X: Any, labels: list[Any], classes: Sequence[str]
) -> dict[str, int]:
    from sklearn.datasets import dump_svmlight_file

    multilabel = tuple in map(type, labels)
    found = set(chain.from_iterable(labels) if multilabel else labels)
    names = list(dict.fromkeys([*classes, *sorted(found - {""})]))
    numeric = all(re.fullmatch(r"-?(0|[1-9][0-9]{0,14})", name) for name in {*names, *found})
    codes = {name: int(name) if numeric else k for k, name in enumerate(names, 1)}
    if not multilabel:
        y = np.array([codes.get(label, 0) for label in labels])
        dump_svmlight_file(X, y, file, zero_based=False)
        return {} if numeric else codes
    # scikit-learn would number the labels itself.
    X = X.sorted_indices()
    for row, (start, stop) in zip(labels, pairwise(X.indptr.tolist()), strict=True):
        entries = zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True)
        pairs = " ".join(f"{column + 1}:{value:.16g}" for column, value in entries)
        file.write(f"{','.join(str(codes[name]) for name in row)} {pairs}\n".encode())
    return {} if numeric else codes
