"""Attributes a wrong prediction to the words and the columns of its row."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._inference import DocumentEncoder, explain, explain_labels
from .._kernels import Array
from ..sources import Embedding, Text
from ..text import Vectorizer

# Only a window of this many characters of a document is attributed.
_WINDOW = 10_000
_MAX_NGRAM = 5


class Passage(NamedTuple):
    document: str
    #: A row (start, stop) for each word, and each word's contribution to the log-odds.
    spans: Array
    contributions: Array


class Attribution(NamedTuple):
    """Positive contributions favour the predicted class, and negative ones `against`."""

    against: Any
    passages: list[Passage]
    #: The name, value and contribution of the columns that count most, other than texts.
    cells: list[tuple[Any, Any, float]]


def _spans(vectorizer: Any, text: str) -> Array:
    if isinstance(vectorizer, Vectorizer):
        return vectorizer._fitted.spans(text)[:, 1:]
    return np.array([match.span() for match in re.finditer(r"\w+", text)], int).reshape(-1, 2)


def word_contributions(
    vectorizer: Any, text: str, term_values: Any, names: Array
) -> tuple[Array, Array]:
    """Spans (n_words, 2) and contributions (n_words,), from a CSR row of `explain`'s shares."""
    spans = _spans(vectorizer, text)
    if not (isinstance(vectorizer, Vectorizer) and (encoder := vectorizer._fitted).n_fragments):
        return spans, _split_terms(vectorizer, text, spans, term_values)
    # The other names are words known only by their fragments, and marks such as "?".
    n_terms = sum(encoder.group_sizes) - encoder.n_fragments
    contributions = _split_terms(vectorizer, text, spans, term_values[:, :n_terms])
    tokens = np.array([match.span() for match in re.finditer(r"\S+", text)], int).reshape(-1, 2)
    marks = tokens[np.diff(np.searchsorted(spans[:, 0], tokens))[:, 0] == 0]
    spans, others = np.vstack([spans, marks]), term_values[:, n_terms:]
    words = [encoder.normalized(text[start:stop]) for start, stop in spans.tolist()]
    shares = dict(zip(names[n_terms + others.indices], others.data, strict=True))
    counts, order = Counter(words), np.argsort(spans[:, 0], kind="stable")
    contributions = np.pad(contributions, (0, len(marks)))
    contributions += [shares.get(word, 0) / counts[word] for word in words]
    return spans[order], contributions[order]


def _split_terms(vectorizer: Any, text: str, spans: Array, term_values: Any) -> Array:
    """A term's value is split evenly over the shortest runs of words that contain it. So a pair
    counts for both of its words."""
    contributions, unassigned = np.zeros(len(spans)), term_values.data.astype(float)
    longest = getattr(vectorizer, "ngram_range", (1, 1))[1]
    if longest > 1 and getattr(vectorizer, "stop_words", None):
        longest = _MAX_NGRAM
    for n in range(1, min(longest, _MAX_NGRAM, len(spans)) + 1):
        ngrams = [text[a:b] for a, b in zip(spans[:, 0], spans[n - 1 :, 1], strict=False)]
        contains = sparse.csr_array(vectorizer.transform(ngrams))[:, term_values.indices] != 0
        counts = contains.sum(axis=0)
        per_ngram = contains @ (unassigned / np.maximum(counts, 1))
        contributions += np.convolve(per_ngram, np.full(n, 1 / n))
        unassigned[counts > 0] = 0
    return contributions


def _passage(vectorizer: Any, document: str, term_values: Any, names: Array) -> Passage:
    start = 0
    if len(document) > _WINDOW:
        for column in term_values.indices[np.argsort(-term_values.data)[:3]]:
            word = re.escape(names[column][:_WINDOW])
            if match := re.search(rf"\b{word}\b", document, re.IGNORECASE):
                start = max(min(match.start() - _WINDOW // 2, len(document) - _WINDOW), 0)
                break
    window = document[start : start + _WINDOW]
    spans, contributions = word_contributions(vectorizer, window, term_values, names)
    return Passage(document, spans + start, contributions)


def _explain_against_true(model: Any, X: Any, y_true: Array) -> tuple[Any, Any]:
    """As `model.explain`, but against the true class wherever the model knows it."""
    against = np.where(y_true < len(model.classes_), y_true, -1)
    with model._thread_pool():
        dataset = model._fitted.read(X)
        return explain(model._fitted, dataset, against), dataset


def attribute_rows(model: Any, X: Any, y_true: Array, n_cells: int) -> list[Attribution] | None:
    """An attribution for each row of X, or None if the model has no `explain`."""
    if not hasattr(model, "explain"):
        return None
    return _attributions(model, *_explain_against_true(model, X, y_true), n_cells)


def attribute_labels(model: Any, X: Any, labels: Array, n_cells: int) -> list[Attribution] | None:
    """As `attribute_rows`, for one of a `MultiLabelClassifier`'s labels in each row."""
    if not hasattr(model, "explain"):
        return None
    with model._thread_pool():
        dataset = model._fitted.read(X)
        explanation = explain_labels(model._fitted, dataset, labels)
    return _attributions(model, explanation, dataset, n_cells)


def _attributions(model: Any, explanation: Any, dataset: Any, n_cells: int) -> list[Attribution]:
    values, names = explanation.shares, explanation.names
    values = sparse.csr_array(values if sparse.issparse(values) else np.asarray(values))
    attributions = [Attribution(against, [], []) for against in explanation.against.tolist()]
    # The column of X behind each contribution, or -1 for a term of a text.
    column_of = np.arange(len(names))
    if any(isinstance(source, Text) for source in model.sources_):
        start = 0
        for source, width in zip(model.sources_, explanation._widths, strict=True):
            part = slice(start, start := start + width)
            column_of[part] = -1 if isinstance(source, Text) else source.columns_
            if not isinstance(encoder := source._fitted.encoder, DocumentEncoder):
                continue
            for row, document in enumerate(encoder.documents(dataset)):
                passage = _passage(
                    source.vectorizer_, document, values[[row]][:, part], names[part]
                )
                attributions[row].passages.append(passage)
    embeddings = [s for s in model.sources_ if isinstance(s, Embedding) and s._encoder.width]
    embedded = {position for source in embeddings for position in source.columns_.tolist()}
    for row, attribution in enumerate(attributions):
        row_values = values[[row]]
        cells = np.flatnonzero(column_of[row_values.indices] >= 0)
        for k in cells[np.argsort(-np.abs(row_values.data[cells]), kind="stable")[:n_cells]]:
            position = int(column_of[row_values.indices[k]])
            name = f"column {position}" if dataset.labels is None else dataset.labels[position]
            if position in embedded:
                cell = "its embedding"
            elif dataset.is_flat:
                cell = dataset.strings(0)[row]
            else:
                cell = dataset.column(position).iloc[row]
            attribution.cells.append((name, cell, float(row_values.data[k])))
    return attributions
