"""When a model keeps only the weights that training saw, and the log loss on those."""

from typing import Any

import numpy as np

from .._data import Targets
from .._families import MultinomialFamily, SparseMultinomialFamily, TableRows
from .._linalg import SparsityPattern, as_sparse
from ..sources import BoundSource
from ..training import HingeRows
from .hinge import indicator_matrix
from .problem import DensityProblem

_MANY_CLASSES = 100
# Under the log loss a table stays dense, and so exact, up to this size: about 1 GiB in training.
_MAX_DENSE_SIZE = 1 << 23


def prefers_sparse_weights(n_classes: int) -> bool:
    """Whether the classes are so many that any counts get sparse weights by default."""
    return n_classes >= _MANY_CLASSES


def with_sparse_weights(problem: DensityProblem, always: bool, uniform: bool) -> DensityProblem:
    """The problem, with sparse weights in its large multinomials, or `always` in all of them.

    They depart from the pooled density, or for naive Bayes to be exact from the `uniform` one.
    """
    sizes = problem.class_counts.sizes

    def converted(bound: BoundSource) -> BoundSource:
        dense = bound.family
        large = dense.size > _MAX_DENSE_SIZE and prefers_sparse_weights(len(sizes))
        if type(dense) is not MultinomialFamily or not (large or always):
            return bound
        if sizes.max() > 1 or any(bound.data.collect(_has_missing)):
            if always:
                raise ValueError(
                    "sparse_weights=True needs one component a class, and no missing count."
                )
            return bound
        seen = bound.data.zip(problem.targets).total(_class_sums)
        shares = dense.groups.group_sizes / dense.groups.group_sizes.sum()
        pooled, pattern = (
            np.log(shares) if uniform else dense.pooled,
            SparsityPattern.of(seen.T),
        )
        family = SparseMultinomialFamily(dense.groups, pooled, pattern, dense.dtype)
        family.lengths = dense.lengths
        return bound._replace(family=family)

    return problem._replace(bound=[converted(bound) for bound in problem.bound])


def _has_missing(data: TableRows) -> bool:
    return data.has_missing


def _class_sums(shard: tuple[TableRows, Targets]) -> Any:
    data, targets = shard
    labels = indicator_matrix(targets.classes, len(targets.component_offsets) - 1)
    return HingeRows(as_sparse(data.matrix), labels, targets.weights).label_sums()
