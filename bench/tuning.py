"""Strings to a tuned classifier, beside a tuned SVM, tuned logistic regression and fastText."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from djcore import JointDensityClassifierCV, LogLinearClassifier

from . import datasets, fasttext_peer
from .report import percent, table

CORPORA = ("20news", "r8", "r52", "reuters", "tweets")
_GRID = [
    {
        "model": [LinearSVC(random_state=0)],
        "model__C": [0.1, 0.3, 1, 3],
        "model__class_weight": [None, "balanced"],
    },
    {"model": [ComplementNB()], "model__alpha": [0.1, 0.3, 1]},
]


def _scores(y: Any, predicted: Any, seconds: float) -> str:
    f1 = f1_score(y, predicted, average="macro")
    return f"{percent(accuracy_score(y, predicted))} / {100 * f1:.1f} in {seconds:.1f} s"


def compare(split: datasets.Split) -> tuple[float, list[str]]:
    """Our lead in accuracy, and the cells for ours, the peer and the two log-losses."""
    texts, y, test_texts, y_test = split
    start = time.perf_counter()
    ours = JointDensityClassifierCV("text").fit(texts, y)
    our_seconds, start = time.perf_counter() - start, time.perf_counter()

    # The peer vectorises once, not in each fold, and its fits run side by side on every core.
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    X = vectorizer.fit_transform(texts)
    with joblib.parallel_config(backend="threading"):
        peer = GridSearchCV(Pipeline([("model", LinearSVC())]), _GRID, cv=3, n_jobs=-1).fit(X, y)
    peer_seconds, X_test = time.perf_counter() - start, vectorizer.transform(test_texts)

    # Our own solver of scikit-learn's model, with C chosen for the log-loss itself.
    grid = {"C": [1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]}
    logistic = GridSearchCV(LogLinearClassifier(tol=1e-3), grid, scoring=_held_out_log_loss, cv=3)
    logistic.fit(X.astype(np.float32), y)
    losses = [
        log_loss(y_test, model.predict_proba(rows), labels=model.classes_)
        for model, rows in ((ours, test_texts), (logistic, X_test))
    ]
    cells = [
        _scores(y_test, ours.predict(test_texts), our_seconds),
        _scores(y_test, peer.predict(X_test), peer_seconds),
        *(f"{loss:.3f}" for loss in losses),
    ]
    return 100 * (ours.score(test_texts, y_test) - peer.score(X_test, y_test)), cells


def _held_out_log_loss(model: Any, X: Any, y: Any) -> float:
    """A fold may lack a class, so only the rows of the classes that it has count."""
    known = np.isin(y, model.classes_)
    return -float(log_loss(y[known], model.predict_proba(X[known]), labels=model.classes_))


def _rows() -> Iterator[list[str]]:
    leads = []
    for corpus in CORPORA:
        split = datasets.texts(corpus)
        lead, (ours, peer, *losses) = compare(split)
        fasttext = _scores(split.y_test, *fasttext_peer.fit_predict(*split[:3]))
        leads.append(lead)
        yield [corpus, ours, peer, f"{lead:+.2f}", fasttext, *losses]
    yield ["Mean", "", "", f"{np.mean(leads):+.2f}", "", "", ""]


def run() -> None:
    header = ["Corpus", "JointDensityClassifierCV", "Tuned SVM or naive Bayes", "Lead", "fastText"]
    header += ["Our log-loss", "Logistic regression's"]
    table("Self-tuning: test accuracy / macro-F1 (%), and the time to fit", header, _rows())
