"""Gives a file's rows to a fitted model's `partial_fit`, a batch at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._errors import DataError, quoted
from .._kernels import Array
from .._settings import is_auto
from ..io import Data, concat_batches, data_bytes
from ._model import Model, locate_errors
from ._schemas import as_strings
from ._splits import label_sets, labelled_mask, split_mask

# A batch of large rows ends early, at about this size.
_MAX_BATCH_BYTES = 1 << 28


class BatchReport(NamedTuple):
    n_samples: int
    #: Before the batch was learnt: the rows with a label, and those that have their likeliest.
    n_labelled: int
    n_correct: int
    new_classes: list[str]


def check_updatable(model: Model) -> None:
    """Raise a `ValueError` that says why, if the model cannot be updated."""
    model._require(
        "_check_updatable", "cannot be updated: it learns only from all its rows at once"
    )
    model._final_step._check_updatable()


def learnable_rows(model: Model, data: Data, *, all_splits: bool) -> Data:
    """Without the rows of other splits than "train", and those that lack a label that is needed."""
    kept = np.ones(len(data), bool)
    if data.splits is not None and not all_splits:
        kept = split_mask(data, "train")
    if model._n_classes and data.y is None:
        raise DataError(f"{', '.join(data._files)}: no row has a label. See --label and --labels.")
    if model._n_classes and not (model.multilabel or _takes_unlabeled(model._final_step)):
        kept &= labelled_mask(data)
    return data.subset(kept)


def _takes_unlabeled(estimator: Any) -> bool:
    has_mark = getattr(estimator, "unlabeled", None) is not None
    return has_mark and estimator.loss_ == "log" and not is_auto(estimator.generative_weight)


def even_batches(parts: Iterable[Data], n_rows: int) -> Iterator[Data]:
    """Of `n_rows` each, however the parts were cut, so a pipe gives the model that a file does."""
    waiting: list[Data] = []
    n_waiting = n_bytes = 0
    for part in parts:
        while len(part):
            is_taken = np.arange(len(part)) < n_rows - n_waiting
            waiting.append(taken := part.subset(is_taken))
            n_waiting, n_bytes = n_waiting + len(taken), n_bytes + data_bytes(taken)
            if n_waiting == n_rows or n_bytes >= _MAX_BATCH_BYTES:
                yield concat_batches(waiting)
                waiting, n_waiting, n_bytes = [], 0, 0
            part = part.subset(~is_taken)
    if waiting:
        yield concat_batches(waiting)


def update(model: Model, data: Data) -> BatchReport:
    """Score the model on rows from `learnable_rows`, and then have it learn them."""
    estimator, known = model._final_step, set(model.classes)
    rows, y, n_correct = label_sets(data) if model._n_classes else [], None, 0
    with estimator._caching_vectors():
        if rows:
            y, likeliest = _targets(model, data, rows), model.predict_top(data, 1)[0][:, 0].tolist()
            n_correct = sum(best in row for best, row in zip(likeliest, rows, strict=True))
        with locate_errors(data):
            estimator.partial_fit(model._final_input(data), y)
    new_classes = [name for name in model.classes if name not in known]
    return BatchReport(len(data), sum(map(bool, rows)), n_correct, new_classes)


def _targets(model: Model, data: Data, rows: list[tuple[str, ...]]) -> list[Any]:
    """The estimator's y, with labels of the type that its classes have."""
    estimator = model._final_step
    by_name = dict(zip(model.classes, estimator.classes_.tolist(), strict=True))
    for k, row in enumerate(rows):
        if len(row) > 1 and not model.multilabel:
            raise DataError(
                f"{data.where(k)}: the row has several labels, but the model gives a row one."
            )
        for name in row:
            if name not in by_name:
                by_name[name] = _new_class(name, estimator.classes_, data.where(k))
    if model.multilabel:
        return [{by_name[name] for name in row} for row in rows]
    return [by_name[row[0]] if row else estimator.unlabeled for row in rows]


def _new_class(name: str, classes: Array, where: str) -> Any:
    """A model that was fitted in Python may have numbers for classes."""
    kind = type(classes[:1].tolist()[0])
    try:
        if as_strings([label := kind(name)]) == [name]:
            return label
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"{where}: the label {quoted(name)} is new, and is no {kind.__name__} as the model's are."
    )
