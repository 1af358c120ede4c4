"""Each column's share of a decision.

With q the posterior of a class's components, log p(class, row) is exactly the mean under q of
log p(component, row), plus q's entropy. The first part is a sum over the columns.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._kernels.arrays import Array
from .._kernels.threads import Team
from ..sources._dataset import Dataset

if TYPE_CHECKING:
    from ._joint import JointDensityClassifier


class Explanation(NamedTuple):
    """``shares.sum(axis=1) + baseline`` is log p(label | row) - log p(against | row).

    Attributes
    ----------
    shares : ndarray, CSR array or data frame of shape (rows, columns), as X is
        Positive where a column speaks for `label`. A missing value has no share.
    baseline : ndarray of shape (rows,)
        What no column of `shares` accounts for: the classes' prior odds and, in sparse input,
        the evidence of the absent entries.
    label, against : ndarray of shape (rows,)
        The likeliest class and the next.
    """

    shares: Any
    baseline: Array
    label: Array
    against: Array


def explain(
    model: JointDensityClassifier,
    dataset: Dataset,
    prepared: list[Any],
    scores: Array,
    by_class: Array,
    team: Team,
) -> Explanation:
    label, against = np.argsort(-by_class, axis=1, kind="stable")[:, :2].T
    owner = np.repeat(np.arange(len(model.classes_)), np.diff(model._edges))
    signs = 1.0 * (owner == label[:, None]) - (owner == against[:, None])
    D = signs * np.exp(scores - by_class[:, owner])
    parts: list[Any] = [
        source._family.shares(source._point, data, D, team).unwrap()
        for source, data in zip(model.sources_, prepared, strict=True)
    ]
    columns, shape = model._columns_used(), (dataset.n_rows, dataset.n_columns)
    shares: Any
    if dataset.is_sparse:
        stacked = sparse.hstack([sparse.coo_array(part) for part in parts], format="coo")
        shares = sparse.csr_array((stacked.data, (stacked.row, columns[stacked.col])), shape=shape)
        shares.eliminate_zeros()
    else:
        shares = np.zeros(shape)
        shares[:, columns] = np.hstack([p.toarray() if sparse.issparse(p) else p for p in parts])
    rows = np.arange(dataset.n_rows)
    baseline = by_class[rows, label] - by_class[rows, against] - shares.sum(axis=1)
    if dataset.labels is not None and not dataset.is_sparse:
        shares = pd.DataFrame(shares, dataset.index, pd.Index(dataset.labels.tolist()))
    return Explanation(shares, baseline, model.classes_[label], model.classes_[against])
