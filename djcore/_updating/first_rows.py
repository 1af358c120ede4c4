"""A stream's first rows, which are kept until there are enough of them.

Bins, scales, starts and the choices of "infer" come from the rows of a fit, and no update changes
them. So while a stream is very short, the model is now and then fitted again to all its rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data import as_dataset
from .._fitting import selected_columns
from .._kernels import Array
from .._linalg import indptr_from_lengths
from .._state import FirstRows, RowsSeen, WeightedState
from ..sources import Bernoulli, Categorical, Multinomial, Source
from .batch import StreamBatch, StreamLimits

_ROWS_FOR_SCALES, _ROWS_FOR_BINS = 300, 2000
# The rows grow by this factor between fits, so all the fits cost a few times the last.
_GROWTH = 1.25


class StreamStep(NamedTuple):
    """What to do with a batch."""

    #: The batch, and then any rows that were kept. None if the stream is past its first rows.
    all_rows: StreamBatch | None
    #: Whether to fit those afresh, instead of updating the model with the batch.
    is_fit: bool
    #: The number of rows at the last such fit, this one included.
    n_fitted: int = 0
    #: The count of all the rows, as they have faded, for a fit that is not the first.
    seen: RowsSeen | None = None

    @classmethod
    def of(
        cls, batch: StreamBatch, seen: RowsSeen, kept: FirstRows | None, limits: StreamLimits
    ) -> StreamStep:
        if not seen.n_rows:
            return cls(batch, True, len(batch.weights))
        decay = limits.decay(len(batch.weights))
        if kept is None or (joined := _joined(batch, kept, decay)) is None:
            return cls(None, False)
        n_rows = len(joined.weights)
        if n_rows < min(_GROWTH * kept.n_fitted, kept.n_wanted):
            return cls(joined, False, kept.n_fitted)
        return cls(joined, True, n_rows, batch.added_to(batch.faded(seen, decay)))

    def counted(self, state: Any) -> Any:
        """A fit's state, with its rows counted as an update would have counted them."""
        if self.seen is None:
            return state
        if isinstance(state, WeightedState):
            groups = [group._replace(state=self.counted(group.state)) for group in state.groups]
            return state._replace(groups=groups)
        weights = {"weight": state.seen.weight, "class_weights": state.seen.class_weights}
        return state._replace(seen=self.seen._replace(**weights))

    def rows_to_keep(
        self, given: Any, fitted: list[Source], has_starts: bool = False
    ) -> FirstRows | None:
        """`given` is the argument `sources`. With `has_starts`, k-means begins the components."""
        if (rows := self.all_rows) is None:
            return None
        dataset = rows.dataset
        is_inferred = isinstance(given, str) and given == "infer"
        is_inferred &= not (dataset.is_flat or dataset.is_sparse)
        if is_inferred or any(getattr(source, "bins", None) for source in fitted):
            n_wanted = _ROWS_FOR_BINS
        elif has_starts or not all(map(_only_counts, fitted)):
            n_wanted = _ROWS_FOR_SCALES
        else:
            return None
        if dataset.n_rows >= n_wanted:
            return None
        used = None
        if not is_inferred:
            used = np.concatenate(
                [columns.positions for columns in selected_columns(fitted, dataset)]
            )
        by_row = rows.labels.T.tocsr()
        labels = np.diff(by_row.indptr).astype(np.int64), by_row.indices.astype(np.int64)
        return FirstRows(dataset.copied(used), *labels, rows.weights, self.n_fitted, n_wanted)


def _only_counts(source: Source) -> bool:
    return isinstance(source, Multinomial | Bernoulli | Categorical)


def _joined(batch: StreamBatch, kept: FirstRows, decay: float) -> StreamBatch | None:
    """As a first batch. The new rows lead, so that an error names the right one."""
    if (X := _stacked(batch.dataset.copied(), kept.X)) is None:
        return None
    labels, n_old = batch.old_positions[kept.labels], len(kept.weights)
    entries = np.ones(len(labels), bool), labels, indptr_from_lengths(kept.n_labels)
    old = sparse.csr_array(entries, (n_old, len(batch.classes))).T
    codes: Array | None = None
    if batch.codes is not None:
        old_codes = np.full(n_old, -1)
        old_codes[kept.n_labels > 0] = labels
        codes = np.append(batch.codes, old_codes)
    return StreamBatch(
        as_dataset(X),
        batch.classes,
        batch.old_positions[:0],
        sparse.csr_array(sparse.hstack([batch.labels, old], "csr")),
        codes,
        np.append(batch.weights, decay * kept.weights),
    )


def _stacked(new: Any, old: Any) -> Any:
    """Two results of `Dataset.copied` as one, or None if they differ in form."""
    if type(new) is not type(old):
        return None
    if isinstance(new, list):
        return new + old
    if isinstance(new, np.ndarray):
        return np.vstack([new, old])
    if not isinstance(new, pd.DataFrame):
        return sparse.vstack([new, old], "csr")
    columns = {k: _stacked_column(new.iloc[:, k], old.iloc[:, k]) for k in range(old.shape[1])}
    return pd.DataFrame(columns).set_axis(old.columns, axis=1)


def _stacked_column(*parts: pd.Series) -> pd.Series:
    """A part with no value has no say in the type."""
    ends = np.cumsum([len(part) for part in parts])
    known = [
        part.set_axis(range(end - len(part), end))
        for part, end in zip(parts, ends, strict=True)
        if part.notna().any()
    ]
    if not known:
        return pd.Series(np.full(ends[-1], np.nan))
    column = pd.concat(known).reindex(range(ends[-1]))
    is_category = all(isinstance(part.dtype, pd.CategoricalDtype) for part in known)
    return column.astype("category") if is_category else column
