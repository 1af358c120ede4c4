"""Traces a wrong decision to the words and the cells of its row."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._inference import DocumentEncoder, explain
from .._kernels import Array
from ..sources import Text
from ..text import Vectorizer

# Words are credited within this many characters of a document.
_SEARCHED = 10_000
_LONGEST_RUN = 5


class Passage(NamedTuple):
    document: str
    #: A row (start, stop) for each word, and each word's part in the decision.
    spans: Array
    credits: Array


class Evidence(NamedTuple):
    """Positive shares speak for the model's guess, and negative ones for `against`."""

    against: Any
    passages: list[Passage]
    #: The name, value and share of the columns that count most, other than texts.
    cells: list[tuple[Any, Any, float]]


def _spans(vectorizer: Any, text: str) -> Array:
    if isinstance(vectorizer, Vectorizer):
        return vectorizer._fitted.spans(text)[:, 1:]
    return np.array([match.span() for match in re.finditer(r"\w+", text)], int).reshape(-1, 2)


def credit(vectorizer: Any, text: str, shares: Any) -> tuple[Array, Array]:
    """The words' spans and credits. `shares` is one CSR row over the vectoriser's terms.

    A term's share is split evenly over the shortest runs of words that hold it. So a character
    n-gram counts for the words that it is in, and a pair for both of its words.
    """
    spans = _spans(vectorizer, text)
    credits, left = np.zeros(len(spans)), shares.data.astype(float)
    longest = getattr(vectorizer, "ngram_range", (1, 1))[1]
    if longest > 1 and getattr(vectorizer, "stop_words", None):
        longest = _LONGEST_RUN
    for n in range(1, min(longest, _LONGEST_RUN, len(spans)) + 1):
        runs = [text[a:b] for a, b in zip(spans[:, 0], spans[n - 1 :, 1], strict=False)]
        holds = sparse.csr_array(vectorizer.transform(runs))[:, shares.indices] != 0
        counts = holds.sum(axis=0)
        credits += np.convolve(holds @ (left / np.maximum(counts, 1)), np.full(n, 1 / n))
        left[counts > 0] = 0
    return spans, credits


def _passage(vectorizer: Any, document: str, shares: Any, names: Array) -> Passage:
    start = 0
    if len(document) > _SEARCHED:
        for column in shares.indices[np.argsort(-shares.data)[:3]]:
            if match := re.search(rf"\b{re.escape(names[column])}\b", document, re.IGNORECASE):
                start = max(min(match.start() - _SEARCHED // 2, len(document) - _SEARCHED), 0)
                break
    spans, credits = credit(vectorizer, document[start : start + _SEARCHED], shares)
    return Passage(document, spans + start, credits)


def _explained(model: Any, X: Any, guess: Array, truth: Array) -> tuple[Any, Any]:
    """As `model.explain`, but against the true class wherever the model knows it."""
    classes = np.arange(len(model.classes_))
    among = (
        (classes == guess[:, None]) | (classes == truth[:, None]) | (truth >= len(classes))[:, None]
    )
    with model._thread_pool() as pool:
        dataset = model._fitted.read(X, pool)
        return explain(model._fitted, dataset, pool, among), dataset


def gather(model: Any, X: Any, guess: Array, truth: Array, n_cells: int) -> list[Evidence] | None:
    """The evidence in each row of X, or None if the model cannot give it."""
    if not hasattr(model, "explain"):
        return None
    explanation, dataset = _explained(model, X, guess, truth)
    shares, names = explanation.shares, explanation.names
    shares = sparse.csr_array(shares if sparse.issparse(shares) else np.asarray(shares))
    found = [Evidence(against, [], []) for against in explanation.against.tolist()]
    # The column of X behind each share, or -1 for a term of a text.
    origins = np.arange(len(names))
    if any(isinstance(source, Text) for source in model.sources_):
        start = 0
        for source in model.sources_:
            part = slice(start, start := start + len(source._fitted.encoder.feature_names(None)))
            origins[part] = -1 if isinstance(source, Text) else source.columns_
            if not isinstance(encoder := source._fitted.encoder, DocumentEncoder):
                continue
            for row, document in enumerate(encoder.documents(dataset)):
                own = shares[[row]][:, part]
                found[row].passages.append(_passage(source.vectorizer_, document, own, names[part]))
    for row, evidence in enumerate(found):
        own = shares[[row]]
        cells = np.flatnonzero(origins[own.indices] >= 0)
        for k in cells[np.argsort(-np.abs(own.data[cells]), kind="stable")[:n_cells]]:
            position = int(origins[own.indices[k]])
            name = f"column {position}" if dataset.labels is None else dataset.labels[position]
            evidence.cells.append((name, dataset.column(position).iloc[row], float(own.data[k])))
    return found
