"""The rows' labels, and masks of the rows with one and of those that a `split` column marks."""

from collections import Counter
from itertools import chain

import numpy as np

from .._kernels import Array
from ..io import Data


def label_sets(data: Data) -> list[tuple[str, ...]]:
    """Each row's labels, whether the data has one a row or several."""
    return [()] * len(data) if data.y is None else np.asarray(data.as_multilabel().y).tolist()


def label_counts(data: Data) -> Counter[str | None]:
    """The rows that have each label, and under None those that have none."""
    if data.y is None:
        return Counter({None: len(data)})
    rows = data.y.tolist()
    return Counter(chain.from_iterable(row or [None] for row in rows) if data.multilabel else rows)


def labelled_mask(data: Data) -> Array:
    rows = [None] * len(data) if data.y is None else data.y.tolist()
    return np.fromiter(map(bool, rows), bool, len(rows))


def split_mask(data: Data, part: str) -> Array:
    """Where the split is "train" or "test", or "training" or "testing", in any case."""
    if data.splits is None:
        return np.zeros(len(data), bool)
    names = data.splits.tolist()
    matching = {name for name in set(names) if name and name.lower() in (part, part + "ing")}
    return np.array([name in matching for name in names], bool)


def training_rows(data: Data) -> Data:
    """The rows that a `split` column marks as "train"; all of them if it marks none."""
    kept = split_mask(data, "train")
    return data.subset(kept) if kept.any() else data
