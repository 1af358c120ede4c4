"""The default classifier on text, beside the usual peers."""

from __future__ import annotations

from collections.abc import Iterator

from sklearn.naive_bayes import ComplementNB
from sklearn.svm import LinearSVC

from djcore import JointDensityClassifier

from . import datasets
from .report import fit_seconds, percent, table

CORPORA = [(name, False) for name in ("20news", "r8", "r52", "reuters", "tweets")]


def _rows() -> Iterator[list[str]]:
    for corpus, counts in [*CORPORA, ("20news", True)]:
        X, y, X_test, y_test = datasets.vectors(corpus, counts)
        row = [corpus + (", raw counts" if counts else "")]
        for model in (JointDensityClassifier(), LinearSVC(random_state=0), ComplementNB()):
            time = fit_seconds(model, X, y, repeats=1 if counts else 5)
            row.append(f"{percent(model.score(X_test, y_test))} in {time:.2f} s")
        yield row


def run() -> None:
    header = ["Corpus", "JointDensityClassifier", "LinearSVC", "ComplementNB"]
    table("Text: test accuracy (%) and fit time, all at default settings", header, _rows())
