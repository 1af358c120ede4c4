"""`partial_fit` on strings, beside SGDClassifier on hashed words, Vowpal Wabbit and fastText."""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

from djcore import JointDensityClassifier, load, save

from . import datasets, fasttext_peer
from .options import options
from .report import figures, mebibytes, percent, ratio, skip, table

Batch = tuple[list[str], Any]
CORPORA = ("20news", "banking77", "sst2")
N_BATCHES, REDDIT_BATCH = 20, 50_000
# The most accurate in a stream of three quarters of each training set, on the other quarter.
# `python -m bench.streams` repeats the choice.
SGD_ALPHA = {"20news": 3e-4, "banking77": 1e-4, "sst2": 1e-4}
VW_RATE = {"20news": 2.0, "banking77": 4.0, "sst2": 2.0}
# Fewer columns than the default of 2^20, which makes SGD faster.
_HASH_BITS = 18


def shuffled_batches(split: datasets.Split, seed: int = 0) -> list[Batch]:
    order = np.random.default_rng(seed).permutation(len(split.y_train))
    parts = np.array_split(order, N_BATCHES)
    return [([split.X_train[k] for k in rows], split.y_train[rows]) for rows in parts]


def _ours(batches: list[Batch], classes: Any) -> Callable[[list[str]], Any]:
    model = JointDensityClassifier("text")
    for X, y in batches:
        model.partial_fit(X, y)
    # The first prediction after an update makes the densities, which belongs to the time.
    model.predict(batches[0][0][:1])
    return model.predict


def _sgd(alpha: float, batches: list[Batch], classes: Any) -> Callable[[list[str]], Any]:
    hasher = HashingVectorizer(n_features=1 << _HASH_BITS, alternate_sign=False, binary=True)
    model = SGDClassifier(alpha=alpha, random_state=0)
    for X, y in batches:
        model.partial_fit(hasher.transform(X), y, classes=classes)
    return lambda X: model.predict(hasher.transform(X))


def _vowpal_wabbit(rate: float, batches: list[Batch], classes: Any) -> Callable[[list[str]], Any]:
    from vowpalwabbit import Workspace

    def words(text: str) -> str:
        return " ".join(dict.fromkeys(fasttext_peer.line(text).split()))

    bits = _HASH_BITS + (len(classes) - 1).bit_length()
    model = Workspace(f"--oaa {len(classes)} -b {bits} -l {rate} --loss_function logistic --quiet")
    for X, y in batches:
        for text, code in zip(X, np.searchsorted(classes, np.asarray(y)).tolist(), strict=True):
            model.learn(f"{code + 1} | {words(text)}")
    return lambda X: classes[[model.predict(f"| {words(text)}") - 1 for text in X]]


def _accuracy(predicted: Any, y: Any) -> float:
    return float(np.mean(np.asarray(predicted) == y))


def _stream_rows(corpus: str, totals: dict[str, float]) -> Iterator[list[str]]:
    """Each learner's median seconds are added to `totals`."""
    split = datasets.texts(corpus)
    batches, classes = shuffled_batches(split), np.unique(split.y_train)
    learners: dict[str, Any] = {
        "djcore, partial_fit": _ours,
        "djcore, one fit": lambda *_: JointDensityClassifier("text").fit(*split[:2]).predict,
        "SGDClassifier, partial_fit": partial(_sgd, SGD_ALPHA[corpus]),
        "Vowpal Wabbit": partial(_vowpal_wabbit, VW_RATE[corpus]),
    }
    ours: Sequence[float] = ()
    for name, learn in learners.items():
        times = []
        try:
            for _ in range(min(options.repeats, 3)):
                start = time.perf_counter()
                predict = learn(batches, classes)
                times.append(time.perf_counter() - start)
        except ModuleNotFoundError as error:
            skip(name, error)
            continue
        ours, accuracy = ours or times, _accuracy(predict(split.X_test), split.y_test)
        totals[name] = totals.get(name, 0) + statistics.median(times)
        yield [
            corpus,
            name,
            percent(accuracy),
            figures(statistics.median(times)),
            ratio(times, ours),
        ]
    try:
        # fastText leaves part of its matrix as it was allocated, and a small one gets used memory.
        # This setting has glibc fill it with zeros.
        with mock.patch.dict(os.environ, MALLOC_PERTURB_="255"):
            predicted, seconds = fasttext_peer.fit_predict(*split[:3])
    except (ModuleNotFoundError, RuntimeError) as error:
        return skip("fastText", error)
    cell = percent(_accuracy(predicted, split.y_test))
    yield [corpus, "fastText, one fit", cell, figures(seconds), ratio([seconds], ours)]


def _shuffled() -> None:
    def rows() -> Iterator[list[str]]:
        totals: dict[str, float] = {}
        for corpus in CORPORA:
            yield from _stream_rows(corpus, totals)
        ours = next(iter(totals.values()))
        for name, seconds in totals.items():
            yield ["All three", name, "", figures(seconds), figures(seconds / ours)]

    table("Shuffled batches", ["Data", "Learner", "Accuracy (%)", "Seconds", "Times ours"], rows())


def _reddit_rows() -> Iterator[list[str]]:
    X, y = datasets.columns(*(f"reddit-train-{k}.tsv.gz" for k in range(1, 5)))
    test = datasets.columns("reddit-test.tsv.gz")
    model, times, n_batches = JointDensityClassifier("text"), [], len(y) // REDDIT_BATCH
    for k, first in enumerate(range(0, len(y), REDDIT_BATCH), 1):
        rows, start = slice(first, first + REDDIT_BATCH), time.perf_counter()
        model.partial_fit(X[rows], y[rows])
        times.append(time.perf_counter() - start)
        if (k % 10 == 0 and k < n_batches) or rows.stop >= len(y):
            yield [
                f"{model.n_samples_seen_:,.0f}",
                f"{len(model.classes_):,}",
                f"{model._stream.table.pattern.size:,}",
                figures(statistics.median(times[:n_batches][-5:])),
                figures(sum(times)),
                f"{mebibytes('VmHWM'):,.0f}",
                percent(model.score(*test)) if rows.stop >= len(y) else "",
            ]


def _reddit() -> None:
    header = ["Rows", "Classes", "Weights", "Seconds a batch", "Seconds so far", "Peak MiB"]
    header += ["Accuracy (%)"]
    table("Reddit in time order", header, _reddit_rows())


def _new_class_rows() -> Iterator[list[str]]:
    X, y, X_test, y_test = datasets.texts("banking77")
    classes, texts = np.unique(y), np.array(X, object)
    is_new, is_new_test = (np.isin(labels, classes[::10]) for labels in (y, y_test))
    old, new = ((texts[rows].tolist(), y[rows]) for rows in (~is_new, is_new))

    def row(name: str, before: Any, after: Any) -> list[str]:
        hits = [np.asarray(predict(X_test)) == y_test for predict in (before, after)]
        shares = hits[0][~is_new_test], hits[1][~is_new_test], hits[1][is_new_test]
        return [name, *(percent(share.mean()) for share in shares)]

    first = JointDensityClassifier("text").fit(*old)
    with tempfile.TemporaryDirectory() as folder:
        save(first, path := Path(folder, "old.djc"))
        yield row(
            "djcore, load and partial_fit", first.predict, load(path).partial_fit(*new).predict
        )
    whole = JointDensityClassifier("text").fit(X, y)
    yield row("djcore, one fit to all the rows", first.predict, whole.predict)
    # The peers must be told of all the classes at the start.
    batches = shuffled_batches(datasets.Split(*old, None, None))
    later = shuffled_batches(datasets.Split(*new, None, None))
    peers = {
        "SGDClassifier, partial_fit": partial(_sgd, SGD_ALPHA["banking77"]),
        "Vowpal Wabbit": partial(_vowpal_wabbit, VW_RATE["banking77"]),
    }
    for name, learn in peers.items():
        try:
            yield row(name, learn(batches, classes), learn(batches + later, classes))
        except ModuleNotFoundError as error:
            skip(name, error)


def _new_classes() -> None:
    header = ["Learner", "Old classes before (%)", "Old classes after (%)", "New classes (%)"]
    table("New classes", header, _new_class_rows())


def run() -> None:
    cases = {"shuffled": _shuffled, "new-classes": _new_classes, "reddit": _reddit}
    for case in options.pick(cases, ()):
        cases[case]()


def _compare() -> None:
    grids = {_sgd: (1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3), _vowpal_wabbit: (0.25, 0.5, 1, 2, 4)}
    for corpus in CORPORA:
        split = datasets.held_out(datasets.texts(corpus))
        batches, classes = shuffled_batches(split), np.unique(split.y_train)
        for learn, values in grids.items():
            for value in values:
                accuracy = _accuracy(learn(value, batches, classes)(split.X_test), split.y_test)
                print(corpus, learn.__name__, value, percent(accuracy), flush=True)


if __name__ == "__main__":
    _compare()
