"""Classifiers for many labels. Each takes rows and a CSR 0/1 matrix, and ranks or scores labels."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from .. import fasttext_peer
from ..race import lap

#: From test rows to each one's best label.
Ranker = Callable[[Any], Any]
_THREADS = os.cpu_count() or 1


def label_lists(Y: Any) -> list[list[int]]:
    return [Y.indices[start:stop].tolist() for start, stop in pairwise(Y.indptr)]


def linear_svc(X: Any, Y: Any, C: float) -> Callable[[Any], Any]:
    """One for each label, a label on each thread. The result gives every label's score."""
    by_label, X = Y.tocsc(), sparse.csr_matrix(X, dtype=np.float64)

    def fit(k: int) -> tuple[Any, float]:
        y = np.zeros(X.shape[0], np.int8)
        y[by_label.indices[by_label.indptr[k] : by_label.indptr[k + 1]]] = 1
        if not y.any():
            return np.zeros(X.shape[1]), -2.0
        # LIBLINEAR's own tolerance, which is as accurate here as scikit-learn's and quicker.
        model = LinearSVC(C=C, tol=0.1, dual=True).fit(X, y)
        return model.coef_[0], model.intercept_[0]

    with ThreadPoolExecutor(_THREADS) as pool:
        weights, intercepts = map(np.array, zip(*pool.map(fit, range(Y.shape[1])), strict=True))
    return lambda rows: rows @ weights.T + intercepts


def napkinxc(X: Any, Y: Any, folder: str, C: float) -> Ranker:
    from napkinxc.models import PLT

    model = PLT(folder, threads=_THREADS, seed=0, liblinear_c=C)
    model.fit(sparse.csr_matrix(X), label_lists(Y))
    return lambda rows: [(top or [0])[0] for top in model.predict(sparse.csr_matrix(rows), top_k=1)]


def omikuji(X: Any, Y: Any, folder: str) -> Ranker:
    """It trains from a file, so writing and reading that are part of its time."""
    import omikuji as library
    from sklearn.datasets import dump_svmlight_file

    # Its reader refuses a row with no feature or no label.
    kept = (np.diff(X.indptr) > 0) & (np.diff(Y.indptr) > 0)
    X, Y = X[kept], Y[kept]
    with open(path := Path(folder, "rows.txt"), "wb") as file:
        file.write(f"{X.shape[0]} {X.shape[1]} {Y.shape[1]}\n".encode())
        dump_svmlight_file(X, Y, file, multilabel=True)
    settings = library.Model.default_hyper_param()
    model = library.Model.train_on_data(str(path), settings, n_threads=_THREADS)

    def rank(rows: Any) -> list[int]:
        pairs = (zip(row.indices, row.data, strict=True) for row in sparse.csr_matrix(rows))
        return [model.predict(list(row), top_k=1)[0][0] for row in pairs]

    return rank


def pecos(X: Any, Y: Any, folder: str) -> Ranker:
    from pecos.utils import smat_util
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    # PECOS 1.2 builds its matrices by calls that NumPy 2 and SciPy no longer have.
    smat_util.cs_matrix = lambda arrays, kind, shape, dtype, **_: kind(arrays, shape, dtype)
    X, Y = (sparse.csr_matrix(matrix, dtype=np.float32) for matrix in (X, Y))
    tree = Indexer.gen(LabelEmbeddingFactory.create(Y, X, method="pifa"), threads=_THREADS)
    model = XLinearModel.train(X, Y, C=tree, threads=_THREADS)

    def rank(rows: Any) -> Any:
        found = model.predict(
            sparse.csr_matrix(rows, dtype=np.float32).sorted_indices(), only_topk=1
        )
        return found.indices[np.minimum(found.indptr[:-1], found.nnz - 1)]

    return rank


def fasttext(
    texts: Sequence[str], Y: Any, test: Sequence[str], **settings: Any
) -> tuple[float, Any]:
    """The seconds of training from strings, and the test texts' best labels."""
    result: tuple[float, Any] = fasttext_peer.apart(
        _fasttext, texts, label_lists(Y), test, settings
    )
    return result


def _fasttext(texts: Any, labels: Any, test: Any, settings: dict[str, Any]) -> tuple[float, Any]:
    import fasttext as library

    lines = [
        "".join(f"__label__{k} " for k in row) + fasttext_peer.line(text) + "\n"
        for text, row in zip(texts, labels, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text(
            "".join(np.random.default_rng(0).permutation(np.array(lines, object))), "utf-8"
        )
        seconds, model = lap(
            "fastText",
            lambda: library.train_supervised(str(path), thread=_THREADS, verbose=0, **settings),
        )
    found, _ = model.predict([fasttext_peer.line(text) for text in test])
    return seconds, [int(best[0].removeprefix("__label__")) if best else 0 for best in found]
