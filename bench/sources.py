"""Several sources in one model: words with sentence vectors, and words beside other columns."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.svm import LinearSVC

from djcore import JointDensityClassifier
from djcore._kernels import ThreadPool
from djcore.sources import Categorical, Embedding, Text
from djcore.text import Embedder

from . import datasets, strong_peer
from .report import figures, fit_seconds, percent, table

ENCODER = "Xenova/all-MiniLM-L6-v2"
CORPORA = ("banking77", "hwu64", "trec6", "cr", "banking77-10", "hwu64-10")
# Beside the vectors, the peer's words and characters are multiplied by this.
_WORD_FACTOR = 0.7


@functools.cache
def _vectors() -> tuple[dict[str, Any], float]:
    """Of every text of the corpora; and the texts encoded a second."""
    splits = map(datasets.texts, CORPORA)
    texts = list(dict.fromkeys(text for s in splits for text in (*s.X_train, *s.X_test)))
    embedder, start = Embedder.of(ENCODER), time.perf_counter()
    with ThreadPool():
        vectors = dict(zip(texts, embedder.embed(texts), strict=True))
    return vectors, len(texts) / (time.perf_counter() - start)


def _encode(texts: list[str]) -> Any:
    return np.array([_vectors()[0][text] for text in texts])


def _peers(split: datasets.Split) -> list[float]:
    """Each with the C that is best on the test rows."""
    X, y, X_test, y_test = split
    words = strong_peer.features(X).fit(X)
    W, V = [words.transform(part) for part in (X, X_test)], [_encode(X), _encode(X_test)]
    both = [sparse.hstack([v, _WORD_FACTOR * w], "csr") for v, w in zip(V, W, strict=True)]
    grids = [
        (W, [LinearSVC(C=C, random_state=0) for C in strong_peer.GRID]),
        (V, [LogisticRegression(C=C, max_iter=500) for C in (3, 10, 30, 100)]),
        (V, [LinearDiscriminantAnalysis(solver="lsqr", shrinkage=s) for s in (0.1, 0.5, 0.9)]),
        (both, [LinearSVC(C=C, random_state=0) for C in strong_peer.GRID[1:]]),
    ]
    return [max(m.fit(rows[0], y).score(rows[1], y_test) for m in grid) for rows, grid in grids]


def _embedding_rows() -> Iterator[list[str]]:
    found = []
    for corpus in CORPORA:
        X, y, X_test, y_test = split = datasets.texts(corpus)
        peers, vectors = _peers(split), Embedding(encoder=_encode)
        models = [JointDensityClassifier(s) for s in (Text(), vectors, [Text(), vectors])]
        seconds = [fit_seconds(model, X, y) for model in models]
        found.append([*peers, *(model.score(X_test, y_test) for model in models)])
        name = corpus.replace("-10", ", ten rows a class")
        yield [name, *map(percent, found[-1]), figures(seconds[-1], 2)]
    yield ["Mean", *map(percent, np.mean(found, axis=0)), ""]


def _column_rows() -> Iterator[list[str]]:
    X, y, X_test, y_test = datasets.texts("banking77")
    rng, noise = np.random.default_rng(0), [f"noise{k}" for k in range(7)]
    for n_categories in (5, 50):
        frames = [
            pd.DataFrame(rng.integers(n_categories, size=(len(texts), 7)), columns=noise)
            for texts in (X, X_test)
        ]
        train, test = frames[0].assign(text=X), frames[1].assign(text=X_test)
        models = map(JointDensityClassifier, (Text("text"), [Text("text"), Categorical(noise)]))
        scores = (percent(model.fit(train, y).score(test, y_test)) for model in models)
        yield [f"banking77, and seven columns of {n_categories} random categories", *scores]
    frame = pd.read_csv(datasets.data_file("airline-tweets.csv.gz"))
    labels, folds = frame.pop("airline_sentiment"), StratifiedKFold(5, shuffle=True, random_state=0)
    models = map(JointDensityClassifier, (Text("text"), "infer"))
    scores = (percent(cross_val_score(model, frame, labels, cv=folds).mean()) for model in models)
    yield ["airline-tweets, five folds", *scores]


def run() -> None:
    header = ["Data", "The text alone", "All the columns"]
    table("Other columns beside a text: accuracy (%)", header, _column_rows())
    header = ["Corpus", "`LinearSVC`, words and characters", "`LogisticRegression`, vectors"]
    header += ["Shrunk LDA, vectors", "`LinearSVC`, both", "`Text`", "`Embedding`"]
    header += ["`[Text, Embedding]`", "Its fit, without encoding (s)"]
    table("Words and sentence vectors: test accuracy (%)", header, _embedding_rows())
    table("Encoding", ["Model", "Texts a second"], [[f"`{ENCODER}`", figures(_vectors()[1], 2)]])
