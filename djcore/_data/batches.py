"""Reads the arguments of `fit`. Rows may come in blocks, on disk or on other machines."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array
from .._lazy import issparse, pd, sparse
from .._shards import Batch, Shards, is_dask, single_shard
from .dataset import Dataset, as_dataset
from .input_format import InputFormat
from .label_sets import LabelFormat, LabelSets, read_label_sets
from .labels import (
    Labels,
    WeightSummary,
    class_factors,
    encode_labels,
    read_labels,
    row_weights,
    union,
    weight_factor,
)
from .training_set import LabeledRows, TrainingSet, WeightedRows, without_zero_weights

# "infer" looks at no more rows than this, nor cells.
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 100_000, 1 << 23


def read_training_set(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    labelled: bool = True,
    class_weight: Any = None,
    unlabeled: Any = None,
    keep_unlabeled: bool = True,
    rescale_weights: bool = False,
) -> TrainingSet:
    """Check the arguments of `fit`. Without labels, every row is of class 0.

    X may be `Shards` of `Batch`, which hold their own labels and weights; y is then None.
    """
    if is_dask(X):
        from .._shards import dask_batches

        X = dask_batches(X, y if labelled else None, sample_weight)
    if isinstance(X, Shards):
        return _from_batches(X, labelled, class_weight, unlabeled, keep_unlabeled, rescale_weights)
    dataset = as_dataset(X)
    n = dataset.n_rows
    if labelled:
        labels = read_labels(y, n, sample_weight, class_weight, unlabeled, rescale_weights)
    else:
        labels = Labels(np.zeros(1, int), np.zeros(n, int), row_weights(sample_weight, n))
    # Self-training needs all the rows in one shard.
    return (TrainingSet.of if labels.codes.min() >= 0 else TrainingSet.whole)(dataset, labels)


class _Summary(NamedTuple):
    header: InputFormat
    classes: Array
    #: The weight of each class, and then of the unlabelled rows.
    weight_sum: Array
    weights: WeightSummary


def _from_batches(
    given: Shards[Batch],
    labelled: bool,
    class_weight: Any,
    unlabeled: Any,
    keep_unlabeled: bool,
    rescale_weights: bool,
) -> TrainingSet:
    """Unlabelled rows are left out, with a warning, unless `keep_unlabeled` is set."""
    read = _read_batches(given, _read, labelled, unlabeled)
    summaries = read.collect(_summary)
    header = _common([summary.header for summary in summaries])
    classes, class_maps = union([summary.classes for summary in summaries])
    weight_sums = np.zeros((len(summaries), len(classes) + 1))
    for weight_sum, class_map, summary in zip(weight_sums, class_maps, summaries, strict=True):
        np.add.at(weight_sum, np.append(class_map, -1), summary.weight_sum)
    if not weight_sums.any():
        raise ValueError("sample_weight must not be all zero: at least one weight must count.")
    factors = np.ones(len(classes) + 1)
    if labelled:
        totals = weight_sums.sum(axis=0)[:-1]
        factors[:-1] = class_factors(class_weight, classes, totals, rescale_weights)
        factors *= weight_factor([summary.weights for summary in summaries], rescale_weights)
    if not keep_unlabeled and weight_sums[:, -1].any():
        factors[-1] = 0
        warnings.warn(
            "The unlabelled rows are left out, since their labels are guessed only for data in "
            "memory. A number for generative_weight lets them train the density.",
            stacklevel=4,
        )
    shards = read.map(_renumbered, factors, per_shard=class_maps)
    shards = shards.select(np.flatnonzero(weight_sums @ factors).tolist()).map(without_zero_weights)
    return TrainingSet(header, classes, shards, lambda: _systematic_sample(shards))


def read_multilabel_set(
    X: Any, Y: Any, sample_weight: Any, rescale_weights: bool = False
) -> tuple[TrainingSet, LabelFormat]:
    """As `read_training_set`, for several labels a row; and the form that Y has."""
    if is_dask(X):
        from .._shards import dask_batches

        X = dask_batches(X, Y, sample_weight)
    # One block's lists of labels may look like a matrix. The other blocks show that they are not.
    for nested in (True, False):
        if isinstance(X, Shards):
            read = _read_batches(X, _read_label_sets, nested)
        else:
            read = single_shard(_read_label_sets(Batch(X, Y, sample_weight), 0, nested))
        summaries = read.collect(_label_summary)
        headers, parts, formats, weights, positives = zip(*summaries, strict=True)
        pairs = zip(formats, parts, strict=True)
        is_matrix = all(form.is_matrix and np.array_equal(part, parts[0]) for form, part in pairs)
        if is_matrix or not any(form.is_matrix for form in formats):
            break
    else:
        raise ValueError("Y's blocks have different columns, or only some are 0/1 matrices.")
    totals = [summary.total for summary in weights]
    if not any(totals):
        raise ValueError("sample_weight must not be all zero: at least one weight must count.")
    if not any(positives):
        raise ValueError("Training needs a row with a label, but Y has none that has a weight.")
    alike = [np.arange(len(parts[0]))] * len(parts)
    classes, positions = (parts[0], alike) if is_matrix else union(list(parts))
    # A block with no label does not show the form.
    label_format = formats[int(np.flatnonzero(positives)[0])]
    factor = weight_factor(weights, rescale_weights)
    shards = read.map(_with_classes, len(classes), factor, per_shard=positions)
    shards = shards.select(np.flatnonzero(totals).tolist()).map(without_zero_weights)
    if (whole := shards.single_item) is not None:
        sample = WeightedRows(whole.dataset, whole.weights)
        return TrainingSet(headers[0], classes, shards, lambda: sample), label_format
    header = _common(list(headers))
    return TrainingSet(header, classes, shards, lambda: _systematic_sample(shards)), label_format


def _read_label_sets(batch: Batch, first: int, nested: bool) -> tuple[Dataset, LabelSets, Array]:
    dataset = as_dataset(batch.X)
    dataset.number_from(first)
    weights = row_weights(batch.sample_weight, dataset.n_rows, require_nonzero=False)
    return dataset, read_label_sets(batch.y, dataset.n_rows, nested=nested), weights


def _label_summary(shard: tuple[Dataset, LabelSets, Array]) -> tuple[Any, ...]:
    dataset, (classes, matrix, form), weights = shard
    summary = WeightSummary.of(weights, dataset.row_number(0))
    return InputFormat.of(dataset), classes, form, summary, weights @ np.diff(matrix.indptr)


def _with_classes(
    shard: tuple[Dataset, LabelSets, Array], positions: Array, n_labels: int, factor: float
) -> LabeledRows:
    return LabeledRows(shard[0], shard[1].with_classes(positions, n_labels), factor * shard[2])


def _read_batches(given: Shards[Batch], read: Callable[..., Any], *args: Any) -> Shards[Any]:
    """`read(batch, its first row's number, *args)` for those that have rows."""
    lengths = np.array(given.collect(_length), np.int64)
    if not lengths.any():
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    kept = np.flatnonzero(lengths)
    offsets = (np.cumsum(lengths) - lengths)[kept].tolist()
    return given.select(kept.tolist()).map(read, *args, per_shard=offsets)


def _length(batch: Batch) -> int:
    X = batch.X
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _read(batch: Batch, first: int, labelled: bool, unlabeled: Any) -> tuple[Any, Labels]:
    dataset = as_dataset(batch.X)
    dataset.number_from(first)
    n = dataset.n_rows
    classes, codes = np.zeros(1, int), np.zeros(n, int)
    if labelled:
        classes, codes = encode_labels(batch.y, n, unlabeled)
    weights = row_weights(batch.sample_weight, n, require_nonzero=False)
    return dataset, Labels(classes, codes, weights)


def _summary(shard: tuple[Any, Labels]) -> _Summary:
    dataset, (classes, codes, weights) = shard
    weight_sum = np.roll(np.bincount(codes + 1, weights, len(classes) + 1), -1)
    summary = WeightSummary.of(weights, dataset.row_number(0))
    return _Summary(InputFormat.of(dataset), classes, weight_sum, summary)


def _common(headers: list[InputFormat]) -> InputFormat:
    def columns(header: InputFormat) -> Any:
        return header.n_columns if header.labels is None else header.labels.tolist()

    first = headers[0]
    for header in headers:
        if columns(header) != columns(first):
            raise ValueError(
                f"X's blocks have different columns: {columns(first)!r:.200} and "
                f"{columns(header)!r:.200}."
            )
    dtypes = list(map(_common_type, zip(*(header.dtypes for header in headers), strict=True)))
    return replace(first, dtypes=dtypes)


def _common_type(dtypes: tuple[Any, ...]) -> Any:
    if all(dtype == dtypes[0] for dtype in dtypes):
        return dtypes[0]
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)
    return np.result_type(*dtypes) if plain else np.dtype(object)


def _renumbered(shard: tuple[Any, Labels], class_maps: Array, factors: Array) -> LabeledRows:
    dataset, (_, codes, weights) = shard
    codes = np.append(class_maps, -1)[codes]
    weights = weights if (factors == 1).all() else weights * factors[codes]
    return LabeledRows(dataset, codes, weights)


def _size(shard: LabeledRows) -> tuple[int, int, float]:
    dataset, stored = shard.dataset, shard.dataset.stored
    cells = dataset.n_rows * dataset.n_columns if stored is None else stored.values.size
    return dataset.n_rows, cells, float(shard.weights.sum())


def _every_nth_row(shard: LabeledRows, first: int, step: int) -> tuple[Any, Array, Array]:
    rows = np.arange(-first % step, shard.dataset.n_rows, step)
    part = shard.dataset.take_rows(rows)
    return part.filled([], []), shard.weights[rows], np.asarray(part._row_numbers)


def _identity(item: Any) -> Any:
    return item


def _systematic_sample(shards: Shards[LabeledRows]) -> WeightedRows:
    """Evenly spaced rows, so that a serial number still looks like one."""
    lengths, cells, weight_sum = np.array(shards.collect(_size)).T
    step = int(np.ceil(max(lengths.sum() / _MAX_SAMPLE_ROWS, cells.sum() / _MAX_SAMPLE_CELLS)))
    offsets = (np.cumsum(lengths) - lengths).astype(np.int64).tolist()
    found = shards.map(_every_nth_row, step, per_shard=offsets).collect(_identity)
    parts, weights, numbers = zip(*(part for part in found if len(part[1])), strict=True)
    dataset, sampled = as_dataset(_stacked(parts)), np.concatenate(weights)
    dataset._row_numbers = np.concatenate(numbers)
    return WeightedRows(dataset, sampled * (weight_sum.sum() / sampled.sum()))


def _stacked(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], list):
        return [text for part in parts for text in part]
    if not isinstance(parts[0], pd.DataFrame):
        return sparse.vstack(parts) if any(map(issparse, parts)) else np.vstack(parts)
    frame = pd.concat(parts, ignore_index=True)
    for k, dtype in enumerate(parts[0].dtypes):
        # pandas drops the type where the blocks list different categories.
        if isinstance(dtype, pd.CategoricalDtype):
            frame.isetitem(k, frame.iloc[:, k].astype("category"))
    return frame
