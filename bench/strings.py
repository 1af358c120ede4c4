"""From strings to predictions: training, predicting in bulk, and one document at a time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from djcore import JointDensityClassifier

from . import datasets, fasttext_peer, results
from .datasets import Split
from .options import options
from .peers import chosen
from .race import each_case, interleave
from .report import Table, percent, ratio, spread
from .results import Cases, Row
from .solvers import installed, peers

_SINGLES = 300


class _ColumnMajorSGD(SGDClassifier):
    """With `coef_` as it is fitted, each prediction starts by copying it."""

    def fit(self, X: Any, y: Any) -> Any:
        self.coef_: Any = np.asfortranarray(super().fit(X, y).coef_)
        return self


def _tfidf(classifier: Any, dtype: Any) -> Any:
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, dtype=dtype), classifier)


def _makers(case: str) -> dict[str, Callable[[], Any]]:
    makers = {
        'JointDensityClassifier("text")': lambda: JointDensityClassifier("text"),
        "TfidfVectorizer, LinearSVC": lambda: _tfidf(LinearSVC(random_state=0), np.float64),
    }
    if settings := chosen(case):
        svc, sgd = (peer.settings | settings[peer.name] for peer in (peers.SVC, peers.SGD))
        makers["TfidfVectorizer, tuned LinearSVC"] = lambda: _tfidf(LinearSVC(**svc), np.float64)
        makers["TfidfVectorizer, tuned SGDClassifier"] = lambda: _tfidf(
            _ColumnMajorSGD(**sgd, tol=None), np.float32
        )
    return makers


def _stages(make: Callable[[], Any], split: Split) -> tuple[dict[str, float], float]:
    """The seconds of each stage, and the accuracy."""
    texts, y, test_texts, y_test = split
    start = time.perf_counter()
    model = make().fit(texts, y)
    fitted = time.perf_counter()
    found = model.predict(test_texts)
    end = time.perf_counter()
    singles = []
    for text in test_texts[:: max(len(test_texts) // (20 if options.quick else _SINGLES), 1)]:
        before = time.perf_counter()
        model.predict([text])
        singles.append(time.perf_counter() - before)
    times = {"whole": end - start, "bulk": end - fitted, "single": statistics.median(singles)}
    return times, float(np.mean(np.array(found) == y_test))


def _in_turns(makers: dict[str, Callable[[], Any]], split: Split) -> list[Row]:
    rows: dict[str, Row] = {name: {"solver": name} for name in makers}

    def job(name: str) -> Callable[[], None]:
        def run() -> None:
            arguments = _stages, makers[name], split
            apart = makers[name] is fasttext_peer.Classifier
            times, score = fasttext_peer.apart(*arguments) if apart else _stages(*arguments[1:])
            rows[name]["accuracy"] = score
            for stage, seconds in times.items():
                rows[name].setdefault(stage, []).append(seconds)

        return run

    interleave({name: job(name) for name in makers})
    return list(rows.values())


def tables(cases: Cases) -> Iterator[Table]:
    header = ["Model", "Accuracy (%)", "Train and predict, s", "Times ours", "Predict, s"]
    header += ["Times ours", "One document, ms", "Times ours"]
    for case, found in cases.items():
        rows = []
        for row in found["rows"]:
            cells = [row["solver"], percent(row["accuracy"])]
            for stage, unit in (("whole", 1), ("bulk", 1), ("single", 1000)):
                cells.append(spread([unit * seconds for seconds in row[stage]]))
                cells.append(ratio(row[stage], found["rows"][0][stage]))
            rows.append(cells)
        yield Table(f"{case}: from strings to predictions", header, rows)


def run() -> None:
    for case, split in each_case(["20news"], ["toy"], datasets.texts):
        makers = _makers(case)
        if not options.quick and installed("fastText", "fasttext"):
            makers["fastText"] = fasttext_peer.Classifier
        rows = _in_turns(makers, split)
        results.record(case, rows)
        next(tables({case: {"rows": rows}})).show()
