"""From the scores of components to those of classes."""

import numpy as np

from .._kernels import Array, dense_ops, passes, probabilities

# Past this many, sorting a whole row is quicker than keeping its best in order.
_MAX_INSERTED = 100


def class_scores(joint: Array, component_offsets: Array) -> Array:
    """Add up each class's components, on a log scale: (n_samples, n_classes).

    Their softmax is Eq. 9 of Salojärvi, Puolamäki and Kaski (2005).
    """
    if joint.shape[1] < len(component_offsets):
        return joint
    parts = np.split(joint, component_offsets[1:-1], axis=1)
    return np.column_stack([passes.logsumexp(part) for part in parts])


def log_softmax(scores: Array) -> Array:
    """Along each row."""
    # Subtracting the maximum first is exact, however large the scores are.
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - passes.logsumexp(scores)[:, None]


def softmax(scores: Array, columns: Array | None = None) -> Array:
    """The exponential of `log_softmax`, which is accurate for small probabilities too.

    With `columns` (n_samples, k), only those of each row.
    """
    columns = None if columns is None else np.ascontiguousarray(columns, np.int64)
    return probabilities.softmax(np.ascontiguousarray(scores, np.float64), columns)


def top_indices(scores: Array, k: int) -> Array:
    """The columns of each row's k highest scores, or of all, best first. A tie goes to the left."""
    scores = np.ascontiguousarray(scores, np.float64)
    if k > _MAX_INSERTED or k >= scores.shape[1]:
        return np.argsort(-scores, axis=1, kind="stable")[:, :k]
    out = np.empty((len(scores), k), np.int64)
    dense_ops.top_indices(scores, out)
    return out
