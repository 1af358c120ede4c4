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
from .scores import softmax, top_indices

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
        Positive where a column favours `label`. A missing value has no share. With a `Text`
        source it is CSR, with a column for each of `names`.
    baseline : ndarray of shape (rows,)
        What no column of `shares` accounts for: the classes' prior odds and, in sparse input,
        the evidence of the absent entries.
    label, against : ndarray of shape (rows,)
        The predicted class, and the one that it is compared with. From a `MultiLabelClassifier`,
        `against` is None, and the sum is the label's `decision_function`.
    names : ndarray
        The name or number of each column of `shares`; for texts, the words and any pairs of
        words. The shares of n-grams of characters are summed into their words, so a word that
        training never saw can have one.
    """

    names: Array
    #: With a `Text` source, the number of `names` that each source has.
    _widths: list[int]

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


def explain(model: FittedModel, dataset: Dataset, against: Array | None = None) -> Explanation:
    """Compare each row's class with the one at its position in `against` (n_samples,). For -1, or
    for the class itself, that is the likeliest of the others."""
    assert model.classes is not None and model.component_offsets is not None
    component_class = np.repeat(np.arange(len(model.classes)), np.diff(model.component_offsets))

    def compare(scores: Array, rows: slice) -> _Comparison:
        by_class = model.by_class(scores)
        calibrated = model.calibration.apply(by_class)
        pairs = top_indices(calibrated, 2)
        if model.rule.threshold is not None:
            chosen = model.rule.choose(softmax(calibrated))
            pairs = np.column_stack([chosen, 1 - chosen])
        if against is not None:
            given = against[rows]
            pairs[:, 1] = np.where((given < 0) | (given == pairs[:, 0]), pairs[:, 1], given)
        signs = 1.0 * (component_class == pairs[:, :1]) - (component_class == pairs[:, 1:])
        D = model.calibration.scale * signs * np.exp(scores - by_class[:, component_class])
        return D, np.take_along_axis(calibrated, pairs, axis=1) @ [1, -1], pairs

    shares, baseline, pairs, names = _split(model, dataset, compare)
    return _named(Explanation(shares, baseline, *model.classes[pairs.T]), names)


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
    against = np.full(len(chosen), None)
    return _named(Explanation(shares, baseline, model.classes[chosen], against), names)


def _named(explanation: Explanation, names: list[Array]) -> Explanation:
    explanation.names, explanation._widths = np.concatenate(names), list(map(len, names))
    return explanation


def _split(
    model: FittedModel, dataset: Dataset, compare: Callable[[Array, slice], _Comparison]
) -> tuple[Any, Array, Array, list[Array]]:
    """The shares, the baseline, what was compared, and the shares' names: with texts, by source."""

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
    names = [np.arange(dataset.n_columns) if dataset.labels is None else dataset.labels]
    shares: Any
    if any(isinstance(source.encoder, DocumentEncoder) for source in model.sources):
        found = [
            source.encoder.by_word(dataset, sparse.csr_array(part), model.input_format.names)
            for source, part in zip(model.sources, parts, strict=True)
        ]
        shares = sparse.csr_array(sparse.hstack([part for part, _ in found], format="csr"))
        names = [part for _, part in found]
        shares.eliminate_zeros()
    elif dataset.is_sparse:
        stacked = sparse.hstack([sparse.coo_array(part) for part in parts], format="coo")
        shares = sparse.csr_array((stacked.data, (stacked.row, columns[stacked.col])), shape=shape)
        shares.eliminate_zeros()
    else:
        shares = np.zeros(shape)
        for source, part in zip(model.sources, parts, strict=True):
            shares[:, source.encoder.columns.positions] += (
                part.toarray() if issparse(part) else part
            )
    baseline = decisions - shares.sum(axis=1)
    if dataset.labels is not None and not issparse(shares):
        shares = pd.DataFrame(shares, dataset.index, pd.Index(dataset.labels.tolist()))
    return shares, baseline, compared, names
