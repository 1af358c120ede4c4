"""Each column's share of a decision.

With q the posterior of a class's components, log p(class, row) is exactly the mean under q of
log p(component, row), plus q's entropy. The first part is a sum over the columns.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data import Dataset
from .._kernels import Array
from .._lazy import issparse, pd, sparse
from .._settings import check_count
from .encoders import DocumentEncoder
from .model import FittedModel


class _ExplanationFields(NamedTuple):
    shares: Any
    baseline: Array
    label: Array
    against: Array


class Explanation(_ExplanationFields):
    """``shares.sum(axis=1) + baseline`` is log p(label | row) - log p(against | row).

    Attributes
    ----------
    shares : ndarray, CSR array or data frame of shape (rows, columns), as X is
        Positive where a column speaks for `label`. A missing value has no share. With a `Text`
        source it is CSR, with a column for each of `names`.
    baseline : ndarray of shape (rows,)
        What no column of `shares` accounts for: the classes' prior odds and, in sparse input,
        the evidence of the absent entries.
    label, against : ndarray of shape (rows,)
        The likeliest class and the next.
    names : ndarray
        The name or number of each column of `shares`; for texts, the words.
    """

    names: Array

    def top(self, n: int = 5) -> list[list[tuple[Any, float]]]:
        """For each row, the n names with the largest shares, for or against, and those shares."""
        n, shares = check_count("n", n), self.shares
        shares = sparse.csr_array(shares.to_numpy() if isinstance(shares, pd.DataFrame) else shares)
        result = []
        for start, stop in pairwise(shares.indptr.tolist()):
            best = start + np.argsort(-np.abs(shares.data[start:stop]), kind="stable")[:n]
            names = self.names[shares.indices[best]].tolist()
            result.append(list(zip(names, shares.data[best].tolist(), strict=True)))
        return result

    def __repr__(self) -> str:
        shown = Explanation(*(field[:10] for field in self))
        shown.names = self.names
        lines = [
            f"  {label!r} over {against!r}: " + ", ".join(f"{name!r} {x:+.2f}" for name, x in top)
            for label, against, top in zip(
                shown.label.tolist(), shown.against.tolist(), shown.top(), strict=True
            )
        ]
        more = ["  ..."] if len(self.label) > len(lines) else []
        return "\n".join([f"Explanation of {len(self.label)} row(s):", *lines, *more])


def explain(model: FittedModel, dataset: Dataset, among: Array | None = None) -> Explanation:
    """Compare each row's two likeliest classes, of those in the mask `among` (n_samples,
    n_classes)."""
    assert model.classes is not None and model.component_offsets is not None
    prepared = model.prepare(dataset)
    scores = model.component_scores(prepared, dataset.n_rows)
    by_class = model.by_class(scores)
    calibrated = model.calibration.apply(by_class)
    ranked = calibrated if among is None else np.where(among, calibrated, -np.inf)
    label, against = np.argsort(-ranked, axis=1, kind="stable")[:, :2].T
    component_class = np.repeat(np.arange(len(model.classes)), np.diff(model.component_offsets))
    signs = 1.0 * (component_class == label[:, None]) - (component_class == against[:, None])
    D = model.calibration.scale * signs * np.exp(scores - by_class[:, component_class])
    parts: list[Any] = [
        source.family.contributions(source.params, data, D).unwrap()
        for source, data in zip(model.sources, prepared, strict=True)
    ]
    columns, shape = model.columns_used(), (dataset.n_rows, dataset.n_columns)
    names = np.arange(dataset.n_columns) if dataset.labels is None else dataset.labels
    shares: Any
    if any(isinstance(source.encoder, DocumentEncoder) for source in model.sources):
        shares = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        shares, names = sparse.csr_array(shares), model.feature_names(model.input_format.names)
        shares.eliminate_zeros()
    elif dataset.is_sparse:
        stacked = sparse.hstack([sparse.coo_array(part) for part in parts], format="coo")
        shares = sparse.csr_array((stacked.data, (stacked.row, columns[stacked.col])), shape=shape)
        shares.eliminate_zeros()
    else:
        shares = np.zeros(shape)
        shares[:, columns] = np.hstack([p.toarray() if issparse(p) else p for p in parts])
    rows = np.arange(dataset.n_rows)
    baseline = calibrated[rows, label] - calibrated[rows, against] - shares.sum(axis=1)
    if dataset.labels is not None and not issparse(shares):
        shares = pd.DataFrame(shares, dataset.index, pd.Index(dataset.labels.tolist()))
    result = Explanation(shares, baseline, model.classes[label], model.classes[against])
    result.names = names
    return result
