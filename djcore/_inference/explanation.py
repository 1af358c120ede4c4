"""Each column's share of a decision.

With q the posterior of a class's components, log p(class, row) is exactly the mean under q of
log p(component, row), plus q's entropy. The first part is a sum over the columns.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data import Dataset
from .._kernels import Array, parallel_map
from .._lazy import issparse, pd, sparse
from .._settings import check_count
from .encoders import DocumentEncoder
from .model import FittedModel
from .multilabel import MultiLabelModel
from .scores import top_indices

#: For some rows: each decision's derivatives in the components' scores, the decisions, and the
#: positions of the classes that they are about.
_Comparison = tuple[Array, Array, Array]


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
        The likeliest class and the next. From a `MultiLabelClassifier`, `against` is None, and
        the sum is the label's `decision_function`.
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
            f"  {label!r}{'' if against is None else f' over {against!r}'}: "
            + ", ".join(f"{name!r} {x:+.2f}" for name, x in top)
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
    component_class = np.repeat(np.arange(len(model.classes)), np.diff(model.component_offsets))

    def compare(scores: Array, rows: slice) -> _Comparison:
        by_class = model.by_class(scores)
        calibrated = model.calibration.apply(by_class)
        ranked = calibrated if among is None else np.where(among[rows], calibrated, -np.inf)
        pairs = top_indices(ranked, 2)
        signs = 1.0 * (component_class == pairs[:, :1]) - (component_class == pairs[:, 1:])
        D = model.calibration.scale * signs * np.exp(scores - by_class[:, component_class])
        return D, np.take_along_axis(calibrated, pairs, axis=1) @ [1, -1], pairs

    shares, baseline, pairs, names = _split(model, dataset, compare)
    result = Explanation(shares, baseline, *model.classes[pairs.T])
    result.names = names
    return result


def explain_labels(
    model: MultiLabelModel, dataset: Dataset, label: int | Array | None
) -> Explanation:
    """Split the score of the label at this position, or each row's own, or else its likeliest."""
    assert model.classes is not None

    def compare(scores: Array, rows: slice) -> _Comparison:
        chosen = (
            scores.argmax(axis=1) if label is None else np.broadcast_to(label, dataset.n_rows)[rows]
        )
        D = chosen[:, None] == np.arange(scores.shape[1])
        return D, scores[D] - model.threshold_scores()[chosen], chosen

    shares, baseline, chosen, names = _split(model, dataset, compare)
    result = Explanation(shares, baseline, model.classes[chosen], np.full(len(chosen), None))
    result.names = names
    return result


def _split(
    model: FittedModel, dataset: Dataset, compare: Callable[[Array, slice], _Comparison]
) -> tuple[Any, Array, Array, Array]:
    """The shares, the baseline, what was compared, and the shares' names."""

    def split_block(rows: slice) -> tuple[Any, ...]:
        prepared = model.prepare(dataset.take_rows(rows))
        scores = model.component_scores(prepared, rows.stop - rows.start)
        D, decisions, compared = compare(scores, rows)
        pairs = zip(model.sources, prepared, strict=True)
        parts = [s.family.contributions(s.params, data, D).unwrap() for s, data in pairs]
        return decisions, compared, *parts

    blocks = zip(*parallel_map(split_block, model.row_blocks(dataset)), strict=True)
    parts: list[Any]
    decisions, compared, *parts = (
        sparse.vstack(list(map(sparse.csr_array, block)), "csr")
        if any(map(issparse, block))
        else np.concatenate(block)
        for block in blocks
    )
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
    baseline = decisions - shares.sum(axis=1)
    if dataset.labels is not None and not issparse(shares):
        shares = pd.DataFrame(shares, dataset.index, pd.Index(dataset.labels.tolist()))
    return shares, baseline, compared, names
