"""The default classifiers beside their peers, on the same tf-idf."""

from __future__ import annotations

import contextlib
import importlib.util
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import train_test_split

from djcore import JointDensityClassifier, MultiLabelClassifier

from .. import datasets
from ..race import Laps, added_by, interleave
from ..report import percent, ratio, skip, spread, table
from . import peers

#: For each corpus, fastText's settings.
_FASTTEXT: dict[str, dict[str, Any]] = {
    "reddit50": {"loss": "hs", "epoch": 25, "lr": 1.0, "dim": 100},
    "cooking": {"loss": "ova", "epoch": 50, "lr": 0.5, "dim": 50},
    "reuters90": {"loss": "ova", "epoch": 50, "lr": 0.5, "dim": 50},
    "goemotions": {"loss": "ova", "epoch": 5, "lr": 0.3, "dim": 50},
}
_SVC_GRID, _PLT_GRID = (0.1, 0.3, 1.0), (3.0, 10.0)


def _precision_at_1(best: Any, Y: Any) -> float:
    return float(Y[np.arange(Y.shape[0]), np.asarray(best)].mean())


def _best_f1(scores: Any, Y: Any) -> float:
    """Micro-averaged, at the threshold that is best on the test rows."""
    precision, recall, _ = precision_recall_curve(Y.toarray().ravel(), scores.ravel())
    return float(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12)))


def _best_C(rank: Any, grid: tuple[float, ...], X: Any, Y: Any) -> float:
    X, X_held, Y, Y_held = train_test_split(X, Y, test_size=0.2, random_state=0)
    return max(grid, key=lambda C: _precision_at_1(rank(X, Y, C=C)(X_held), Y_held))


def _installed(module: str) -> bool:
    if not (found := importlib.util.find_spec(module) is not None):
        skip(module, "it is not installed")
    return found


def _tree_peers(X: Any, Y: Any, folder: str) -> dict[str, Any]:
    jobs = {}
    if _installed("napkinxc"):
        plt = partial(peers.napkinxc, folder=folder)
        C = _best_C(plt, _PLT_GRID, X, Y)
        jobs[f"napkinXC PLT, C={C:g}"] = partial(plt, X, Y, C=C)
    if _installed("omikuji"):
        jobs["Omikuji"] = partial(peers.omikuji, X, Y, folder)
    if _installed("pecos"):
        jobs["PECOS XR-Linear"] = partial(peers.pecos, X, Y, folder)
    return jobs


def _fasttext(corpus: str, Y: Any, Y_test: Any, ours: Laps) -> Iterator[list[str]]:
    if corpus in _FASTTEXT and _installed("fasttext"):
        split = datasets.texts(corpus)
        settings = dict(_FASTTEXT[corpus])
        for _ in range(4):
            with contextlib.suppress(RuntimeError):
                seconds, best = peers.fasttext(split.X_train, Y, split.X_test, **settings)
                break
            settings["lr"] /= 2
        else:
            skip(f"fastText on {corpus}", "it stops with NaN at each learning rate")
            return
        found = percent(_precision_at_1(best, Y_test))
        yield [
            f"fastText, {settings['loss']}, lr={settings['lr']:g}",
            found,
            spread([seconds]),
            ratio([seconds], ours.seconds),
        ]


def _class_rows() -> Iterator[list[str]]:
    X, y, X_test, y_test = datasets.vectors("reddit50")
    names, codes = np.unique(y, return_inverse=True)
    one_hot = sparse.eye_array(len(names), format="csr", dtype=np.int8)
    Y, Y_test = one_hot[codes], one_hot[np.searchsorted(names, y_test)]
    with tempfile.TemporaryDirectory() as folder:
        jobs = {"JointDensityClassifier": partial(JointDensityClassifier().fit, X, codes)}
        laps = interleave(jobs | _tree_peers(X, Y, folder))
        ours = laps["JointDensityClassifier"]
        for name, (seconds, result) in laps.items():
            best = getattr(result, "predict", result)(X_test)
            added = (
                f"{added_by(JointDensityClassifier().fit, X, codes):.0f}" if name in jobs else ""
            )
            found = percent(_precision_at_1(best, Y_test))
            yield [name, found, spread(seconds), ratio(seconds, ours.seconds), added]
    yield from ([*row, ""] for row in _fasttext("reddit50", Y, Y_test, ours))


def classes() -> None:
    header = ["Model", "Accuracy (%)", "Seconds", "Times ours", "Added MiB"]
    table("reddit50: 2,477 classes", header, _class_rows())


def _svc_ranker(X: Any, Y: Any, C: float) -> peers.Ranker:
    score = peers.linear_svc(X, Y, C)
    return lambda rows: score(rows).argmax(axis=1)


def _label_rows() -> Iterator[list[str]]:
    for corpus in ("cooking", "reuters90", "goemotions", "bibtex", "delicious"):
        X, Y, X_test, Y_test = datasets.multilabel(corpus)
        C = _best_C(_svc_ranker, _SVC_GRID, X, Y)
        jobs: dict[str, Any] = {
            "MultiLabelClassifier": partial(MultiLabelClassifier().fit, X, Y),
            f"A LinearSVC a label, C={C:g}": partial(peers.linear_svc, X, Y, C),
        }
        with tempfile.TemporaryDirectory() as folder:
            laps = interleave(jobs | _tree_peers(X, Y, folder))
            ours, svc, *others = laps.values()
            scores = svc.result(X_test)
            best = [ours.result.predict_top(X_test, 1)[0][:, 0], scores.argmax(axis=1)]
            best += [other.result(X_test) for other in others]
        f1 = [
            f1_score(Y_test, ours.result.predict(X_test), average="micro"),
            _best_f1(scores, Y_test),
        ]
        cells = [*map(percent, f1), *[""] * len(others)]
        for (name, (seconds, _)), top, cell in zip(laps.items(), best, cells, strict=True):
            found = percent(_precision_at_1(top, Y_test))
            yield [corpus, name, found, cell, spread(seconds), ratio(seconds, ours.seconds)]
        yield from ([corpus, *row[:2], "", *row[2:]] for row in _fasttext(corpus, Y, Y_test, ours))


def labels() -> None:
    header = ["Corpus", "Model", "P@1 (%)", "Micro-F1 (%)", "Seconds", "Times ours"]
    table("Several labels a row", header, _label_rows())
