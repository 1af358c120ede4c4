"""Kernels on features, and a decision function made of one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._kernels import Array, parallel_map, passes
from .._linalg import fixed_slices
from ._vectors import FeatureBlocks

_BLOCK_ENTRIES = 1 << 22


@dataclass(frozen=True)
class Kernel:
    """Of s = gamma x.y: "linear" is s, "poly" (1 + s)^degree, and "rbf" exp(-gamma |x - y|^2)."""

    name: str
    gamma: float
    degree: int

    def matrix(self, X: FeatureBlocks, Y: FeatureBlocks) -> Array:
        """The kernel, of shape (len(X), len(Y))."""
        K = X.gram(Y)
        norms = [Z.squared_norms() for Z in (X, Y)] if self.name == "rbf" else []

        def run(rows: slice) -> None:
            block = K[rows]
            if self.name == "rbf":
                distances = np.maximum(norms[0][rows, None] + norms[1] - 2 * block, 0)
                block[:] = passes.exp(-self.gamma * distances)
            else:
                block *= self.gamma
                if self.name == "poly":
                    with np.errstate(over="ignore"):
                        block[:] = (block + 1) ** self.degree

        parallel_map(run, fixed_slices(len(K), (1 << 16) // K.shape[1]))
        return K


class KernelExpansion(NamedTuple):
    """Scores are `kernel(x, support) @ weights + intercept`, or `x @ weights + intercept`."""

    kernel: Kernel
    #: Indices of the training samples; None if `weights` are on the features.
    support: Array | None
    weights: Array
    intercept: Array

    def scores(self, X: FeatureBlocks, support: FeatureBlocks | None) -> Array:
        """Of shape (n_samples, n_scores). `support` holds the support samples' features."""
        if support is None:
            return X.product(self.weights) + self.intercept
        if self.kernel.name == "linear":
            return self.kernel.gamma * X.gram_product(support, self.weights) + self.intercept
        blocks = (X.take(rows) for rows in fixed_slices(len(X), _BLOCK_ENTRIES // len(support)))
        parts = [self.kernel.matrix(block, support) @ self.weights for block in blocks]
        return np.vstack(parts) + self.intercept
