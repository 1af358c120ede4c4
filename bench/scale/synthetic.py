"""A seeded synthetic corpus of RCV1's shape: 47,236 words, 79 of them in a mean document.

Four skewed classes have five Zipf topics each. A document draws a random share of its words from
a topic of any class, and one label in twenty is replaced by a random one. Rows are tf-idf.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

N_WORDS = 47_236
_SHARES, _TOPICS, _NOISE = (0.47, 0.15, 0.25, 0.13), 5, 0.05
_TOKENS, _TILT = 102, 0.8
_PIECE = 20_000
_LEVELS = 1 << 20


def _language() -> tuple[Any, Any]:
    """Each topic's word at evenly spaced levels of its distribution, and the words' idf."""
    rng = np.random.default_rng(0)
    zipf = 1 / (np.arange(N_WORDS) + 4.0) ** 1.1
    tilts = rng.normal(size=(4, 1, N_WORDS)) * 0.5 + rng.normal(size=(4, _TOPICS, N_WORDS)) * 0.87
    topics = (zipf * np.exp(_TILT * tilts)).reshape(-1, N_WORDS)
    topics /= topics.sum(axis=1, keepdims=True)
    # As in a real vocabulary, a word's column says nothing of how common it is.
    columns, levels = rng.permutation(N_WORDS), (np.arange(_LEVELS) + 0.5) / _LEVELS
    words = [columns[np.searchsorted(np.cumsum(topic), levels)] for topic in topics]
    idf = np.empty(N_WORDS, np.float32)
    idf[columns] = 1 - np.log(-np.expm1(-_TOKENS * topics.mean(axis=0)))
    return np.concatenate(words).astype(np.uint16), idf


def pieces(n_rows: int, seed: int) -> Iterator[tuple[sparse.csr_array, Any]]:
    """A smaller corpus is the start of a larger one, to a whole number of pieces."""
    words, idf = _language()
    for start in range(0, n_rows, _PIECE):
        rng, n = np.random.default_rng([seed, start]), min(_PIECE, n_rows - start)
        y = rng.choice(4, n, p=_SHARES)
        own, other = _TOPICS * y + rng.integers(_TOPICS, size=n), rng.integers(4 * _TOPICS, size=n)
        lengths = 5 + ((_TOKENS - 5) * rng.lognormal(-0.18, 0.6, n)).astype(int)
        stray = rng.binomial(lengths, 0.6 * rng.random(n))
        runs = np.column_stack([lengths - stray, stray]).ravel()
        at = np.repeat(np.column_stack([own, other]).ravel().astype(np.int32) * _LEVELS, runs)
        at += rng.integers(_LEVELS, size=len(at), dtype=np.int32)
        keys = np.sort(np.repeat(np.arange(n, dtype=np.int32) << 16, lengths) + words[at])
        firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        keys, counts = keys[firsts], np.diff(firsts, append=len(keys)).astype(np.float32)
        indptr, indices = np.searchsorted(keys, np.arange(n + 1) << 16), keys & 0xFFFF
        values = (1 + np.log(counts)) * idf[indices]
        values /= np.repeat(np.sqrt(np.add.reduceat(values**2, indptr[:-1])), np.diff(indptr))
        X = sparse.csr_array((values, indices, indptr.astype(np.int32)), shape=(n, N_WORDS))
        yield X, np.where(rng.random(n) < _NOISE, rng.choice(4, n, p=_SHARES), y)


def corpus(n_rows: int, seed: int = 1) -> tuple[sparse.csr_array, Any]:
    matrices, labels = zip(*pieces(n_rows, seed), strict=True)
    return sparse.vstack(matrices, format="csr"), np.concatenate(labels)


def write(folder: Path, n_rows: int, seed: int = 1) -> None:
    """The corpus as files that `mapped` opens, made a piece at a time."""
    lengths, labels = [], []
    with open(folder / "indices", "wb") as indices, open(folder / "values", "wb") as values:
        for X, y in pieces(n_rows, seed):
            X.indices.tofile(indices)
            X.data.tofile(values)
            lengths.append(np.diff(X.indptr))
            labels.append(y)
    indptr = np.cumsum(np.concatenate([[0], *lengths]))
    assert indptr[-1] < 2**31, "SciPy would copy the indices into a wider type"
    np.savez(folder / "rows.npz", indptr=indptr.astype(np.int32), y=np.concatenate(labels))


def mapped(folder: Path) -> tuple[sparse.csr_array, Any]:
    rows = np.load(folder / "rows.npz")
    values = np.memmap(folder / "values", np.float32, "r")
    entries = values, np.memmap(folder / "indices", np.int32, "r"), rows["indptr"]
    return sparse.csr_array(entries, shape=(len(rows["y"]), N_WORDS)), rows["y"]
