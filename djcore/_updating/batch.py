"""The arguments of `partial_fit`, checked and set among the classes that the model has."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import (
    Dataset,
    LabelFormat,
    Labels,
    TrainingSet,
    encode_labels,
    read_label_sets,
    row_weights,
    union,
)
from .._kernels import Array
from .._settings import check_count, check_number
from .._state import RowsSeen


class StreamLimits(NamedTuple):
    half_life: float | None
    max_features: int | None
    max_weights: int | None

    @classmethod
    def of(cls, estimator: Any) -> StreamLimits:
        half_life, *caps = (getattr(estimator, name, None) for name in cls._fields)
        if half_life is not None:
            check_number("half_life", half_life, "(0, inf]")
        pairs = zip(cls._fields[1:], caps, strict=True)
        return cls(half_life, *(n if n is None else check_count(name, n) for name, n in pairs))

    def decay(self, n_rows: int) -> float:
        """What the old rows' weights are multiplied by, as this many new ones come."""
        # Above zero, so that a class that is absent keeps a density.
        return 1.0 if self.half_life is None else max(0.5 ** (n_rows / self.half_life), 1e-6)


class StreamBatch(NamedTuple):
    """Only the rows whose weight is above zero."""

    dataset: Dataset
    #: The old classes and the new, and where each old one is among them.
    classes: Array
    old_positions: Array
    #: Of shape (n_classes, n_samples).
    labels: sparse.csr_array
    #: With one label a row, its class, or -1.
    codes: Array | None
    weights: Array

    def training_set(self) -> TrainingSet:
        codes = np.zeros(len(self.weights), int) if self.codes is None else self.codes
        return TrainingSet.whole(self.dataset, Labels(self.classes, codes, self.weights))

    def take(self, rows: Array) -> StreamBatch:
        codes = None if self.codes is None else self.codes[rows]
        taken = {"labels": self.labels[:, rows], "codes": codes, "weights": self.weights[rows]}
        return self._replace(dataset=self.dataset.take_rows(rows), **taken)

    def without(self, numbers: Array) -> StreamBatch:
        """Without the rows that have these numbers in X."""
        if not len(numbers):
            return self
        return self.take(np.flatnonzero(~np.isin(self.dataset.row_numbers, numbers)))

    def by_class(self, old: Array, fill: float = 0.0) -> Array:
        """Values for the old classes, along the last axis, as values for all."""
        values = np.full((*old.shape[:-1], len(self.classes)), fill)
        values[..., self.old_positions] = old
        return values

    def faded(self, seen: RowsSeen, decay: float) -> RowsSeen:
        """The old rows as they count beside this batch."""
        rows, weights = (decay * self.by_class(a) for a in (seen.class_rows, seen.class_weights))
        return RowsSeen(decay * seen.n_rows, decay * seen.weight, rows, weights, seen.n_updates)

    def added_to(self, faded: RowsSeen) -> RowsSeen:
        return RowsSeen(
            faded.n_rows + len(self.weights),
            faded.weight + float(self.weights.sum()),
            faded.class_rows + np.diff(self.labels.indptr),
            faded.class_weights + self.labels @ self.weights,
            faded.n_updates + 1,
        )


def _weighted(batch: StreamBatch) -> StreamBatch:
    return batch if batch.weights.all() else batch.take(np.flatnonzero(batch.weights))


def declared_classes(classes: Any) -> Array:
    if isinstance(classes, set | frozenset):
        classes = list(classes)
    if np.ndim(classes) != 1:
        raise ValueError(f"classes must be a list of labels, or None; got {classes!r:.60}.")
    return _encoded(classes, len(classes), None)[0]


def _encoded(y: Any, n_rows: int, unlabeled: Any) -> tuple[Array, Array]:
    # A small batch may well have a class for each row.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        return encode_labels(y, n_rows, unlabeled)


def _known_codes(y: Any, known: Array, dataset: Dataset) -> Array | None:
    """Each row's class, if y is flat and has only known ones. Then it needs no other check, and
    scikit-learn's would take a fifth of a small batch's time."""
    labels = y.tolist() if hasattr(y, "tolist") else y
    if not isinstance(labels, list | tuple) or len(labels) != dataset.n_rows:
        return None
    positions = {label: k for k, label in enumerate(known.tolist())}
    try:
        return np.array([positions[label] for label in labels])
    except (KeyError, TypeError):
        return None


def _union(known: Array | None, found: Array, declared: Any) -> tuple[Array, Array, Array]:
    """All the classes, and the positions among them of the known and of the found."""
    parts = [found[:0] if known is None else known, found]
    parts += [] if declared is None else [declared_classes(declared)]
    if len({isinstance(part[0], str) for part in parts if len(part)}) > 1:
        shown = " and ".join(repr(part[:1].tolist()[0]) for part in parts if len(part))
        raise ValueError(f"The classes so far and y mix strings and numbers: {shown}.")
    classes, (old, new, *_) = union(parts)
    # Labels that are all known keep their type, even if y has 1.0 for 1.
    return (known if known is not None and len(known) == len(classes) else classes), old, new


def _class_factors(class_weight: Any, classes: Array, n_rows: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return n_rows.sum() / np.count_nonzero(n_rows) / np.where(n_rows > 0, n_rows, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be a dict, "balanced" or None; got {class_weight!r}.')
    for factor in class_weight.values():
        check_number("class_weight", factor, "[0, inf)")
    return np.array([class_weight.get(label, 1) for label in classes.tolist()], float)


def labelled_batch(
    dataset: Dataset,
    y: Any,
    sample_weight: Any,
    declared: Any,
    known: Array | None,
    seen: RowsSeen,
    class_weight: Any = None,
    unlabeled: Any = None,
    keep_unlabeled: bool = False,
) -> StreamBatch:
    """For one label a row. `declared` is the argument `classes`, and `known` the model's."""
    is_plain = declared is None and unlabeled is None
    if known is not None and is_plain and (codes := _known_codes(y, known, dataset)) is not None:
        classes, old_positions = known, np.arange(len(known))
    else:
        found, codes = _encoded(y, dataset.n_rows, unlabeled)
        classes, old_positions, positions = _union(known, found, declared)
        codes = np.append(positions, -1)[codes]
    weights = row_weights(sample_weight, dataset.n_rows)
    if class_weight is not None and codes.max() >= 0:
        n_rows = np.bincount(codes + 1, minlength=len(classes) + 1)[1:].astype(float)
        n_rows[old_positions] += seen.class_rows
        weights *= np.append(_class_factors(class_weight, classes, n_rows), 1)[codes]
    if not keep_unlabeled and codes.min() < 0:
        warnings.warn(
            "partial_fit leaves the unlabelled rows out. Under the log loss, a number for "
            "generative_weight lets them train the density.",
            stacklevel=3,
        )
        weights *= codes >= 0
    if not weights[codes >= 0].any() and (known is None or not weights.any()):
        raise ValueError("No row of the batch has both a label and a weight above zero.")
    by_class = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes + 1, minlength=len(classes) + 1))
    entries = np.ones(ends[-1] - ends[0], bool), by_class[ends[0] :], ends - ends[0]
    labels = sparse.csr_array(entries, (len(classes), len(codes)))
    return _weighted(StreamBatch(dataset, classes, old_positions, labels, codes, weights))


def unlabelled_batch(dataset: Dataset, sample_weight: Any, seen: RowsSeen) -> StreamBatch:
    """For a mixture, whose rows are all of class 0."""
    known = np.zeros(1, int) if seen.n_rows else None
    return labelled_batch(dataset, np.zeros(dataset.n_rows, int), sample_weight, None, known, seen)


def multilabel_batch(
    dataset: Dataset,
    Y: Any,
    sample_weight: Any,
    declared: Any,
    known: Array | None,
    form: LabelFormat | None,
) -> tuple[StreamBatch, LabelFormat]:
    """For several labels a row; and the form of the first batch's Y."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        found = read_label_sets(Y, dataset.n_rows, nested=form is None or form.is_matrix)
    form, n_known = form or found.format, 0 if known is None else len(known)
    if not form.is_matrix and not found.format.is_matrix:
        classes, old_positions, positions = _union(known, found.classes, declared)
    elif known is None:
        classes, old_positions, positions = (
            found.classes,
            np.arange(0),
            np.arange(len(found.classes)),
        )
    else:
        # A matrix's columns keep their places, and new ones come last.
        is_wider = found.format.form != "frame" and found.format.is_matrix and form.form != "frame"
        is_wider &= form.is_matrix and len(found.classes) > n_known
        positions = np.arange(len(found.classes)) if is_wider else found.positions_in(known)
        if form.form != "frame" and (positions < 0).any():
            unknown = found.classes[positions < 0].tolist()[0]
            raise ValueError(
                f"Y has the new label {unknown!r}, but not in the form of the first Y."
            )
        is_new = (positions < 0) | (positions >= n_known)
        positions[is_new] = n_known + np.arange(is_new.sum())
        classes = np.append(known, found.classes[is_new]) if is_new.any() else known
        old_positions = np.arange(n_known)
    # scikit-learn's callers give the values of a matrix's cells.
    named = set() if declared is None else set(declared_classes(declared).tolist()) - {0, 1}
    if lacking := named - set(classes):
        raise ValueError(
            f"classes has {min(lacking)!r}, but Y is a matrix with no column for it. Add a column "
            "of zeros."
        )
    if not len(classes):
        raise ValueError("The first batch needs a label, in Y or in classes.")
    weights, matrix = (
        row_weights(sample_weight, dataset.n_rows),
        found.with_classes(positions, len(classes)),
    )
    batch = StreamBatch(dataset, classes, old_positions, matrix.T.tocsr(), None, weights)
    return _weighted(batch), form
