"""The form of the training data, which new rows must match and sampled rows take."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._kernels import Array
from .._lazy import pd, sparse
from .cells import cast_lossless
from .dataset import ColumnInfo, Dataset, as_dataset, reorder

# Rows are drawn densely, this many cells at a time.
_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class InputFormat(ColumnInfo):
    n_features: int
    #: A data frame's column labels, of any type.
    labels: Array | None = None
    is_sparse: bool = True
    #: A data frame's column types.
    dtypes: Sequence[Any] = ()
    #: Whether X was a list of strings.
    is_flat: bool = False

    @classmethod
    def of(cls, X: ColumnInfo) -> InputFormat:
        """The format of a `Dataset`. An `InputFormat` is returned as it is."""
        if isinstance(X, Dataset):
            return cls(X.n_columns, X.labels, X.is_sparse, X.dtypes(), X.is_flat)
        return cast(InputFormat, X)

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return self.n_features

    def attributes(self) -> dict[str, Any]:
        """scikit-learn's fitted attributes for the columns."""
        names = {} if self.names is None else {"feature_names_in_": self.names}
        return {"n_features_in_": self.n_features, **names}

    def read(self, X: Any, caller: str, needed: Callable[[], Any] = lambda: slice(None)) -> Dataset:
        """New rows, with their columns in the training rows' order. `caller` is named in errors.

        A data frame may lack all but the `needed` positions.
        """
        if isinstance(X, Dataset):
            return X
        dataset = as_dataset(X)
        fitted, given = self.labels, dataset.labels
        if fitted is not None and given is not None and fitted.tolist() != given.tolist():
            named = self.names is not None and dataset.names is not None
            if named or set(fitted) == set(given):
                reorder(dataset, fitted, needed())
        if dataset.n_columns != self.n_features:
            raise ValueError(
                f"X has {dataset.n_columns} features, but {caller} is expecting "
                f"{self.n_features} features as input."
            )
        # The words are scikit-learn's, so that filters for its warnings apply.
        # A list of strings is one column, and so needs no name.
        differs = fitted is not given and (self.names is None) != (dataset.names is None)
        if differs and not (self.is_flat or dataset.is_flat):
            warnings.warn(
                f"X has feature names, but {caller} was fitted without feature names"
                if self.names is None
                else f"X does not have valid feature names, but {caller} was fitted with feature "
                "names",
                stacklevel=2,
            )
        return dataset

    def build(
        self, components: Array, draw: Callable[[int, int], list[tuple[Array, Array]]]
    ) -> Any:
        """Sampled rows in this format. `draw(component, count)` gives their columns and values."""
        blocks, step = [], max(_BLOCK_CELLS // self.n_features, 1)
        for component, total in enumerate(np.bincount(components).tolist()):
            for done in range(0, total, step):
                parts = draw(component, count := min(step, total - done))
                dtype = np.result_type(*(values for _, values in parts))
                block = np.full((count, self.n_features), 0 if self.is_sparse else np.nan, dtype)
                for columns, values in parts:
                    block[:, columns] = values
                blocks.append(sparse.csr_array(block.astype(float)) if self.is_sparse else block)
        order = np.argsort(np.argsort(components, kind="stable"))
        if self.is_sparse:
            return sparse.vstack(blocks, format="csr")[order]
        X = np.vstack(blocks)[order]
        if self.labels is None:
            return X[:, 0].tolist() if self.is_flat else X
        frame = pd.DataFrame({k: cast_lossless(X[:, k], t) for k, t in enumerate(self.dtypes)})
        return frame.set_axis(pd.Index(self.labels.tolist()), axis=1)
