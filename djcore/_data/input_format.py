"""The form of the training data, so that sampled rows can take it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import pd, sparse
from . import cells as _cells
from .dataset import ColumnInfo

# Rows are drawn densely, this many cells at a time.
_BLOCK = 1 << 22


@dataclass(frozen=True)
class InputFormat:
    width: int
    is_sparse: bool
    labels: Array | None
    #: A frame's types of column.
    kinds: list[Any]
    #: Whether X was a list of strings.
    is_flat: bool = False

    @classmethod
    def of(cls, header: ColumnInfo) -> InputFormat:
        return cls(
            header.n_columns, header.is_sparse, header.labels, header.kinds(), header.is_flat
        )

    def build(
        self, components: Array, draw: Callable[[int, int], list[tuple[Array, Array]]]
    ) -> Any:
        """A row from each of `components`; `draw(component, count)` gives columns and values."""
        blocks, step = [], max(_BLOCK // self.width, 1)
        for component, total in enumerate(np.bincount(components).tolist()):
            for done in range(0, total, step):
                parts = draw(component, count := min(step, total - done))
                kind = np.result_type(*(values for _, values in parts))
                block = np.full((count, self.width), 0 if self.is_sparse else np.nan, kind)
                for columns, values in parts:
                    block[:, columns] = values
                blocks.append(sparse.csr_array(block.astype(float)) if self.is_sparse else block)
        order = np.argsort(np.argsort(components, kind="stable"))
        if self.is_sparse:
            return sparse.vstack(blocks, format="csr")[order]
        X = np.vstack(blocks)[order]
        if self.labels is None:
            return X[:, 0].tolist() if self.is_flat else X
        frame = pd.DataFrame({k: _cells.typed(X[:, k], kind) for k, kind in enumerate(self.kinds)})
        return frame.set_axis(pd.Index(self.labels.tolist()), axis=1)
