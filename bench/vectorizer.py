"""The vectoriser's time and memory, beside scikit-learn's at the same settings."""

from __future__ import annotations

import multiprocessing
import pickle
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from djcore.text import Vectorizer

from . import datasets
from .report import mebibytes, seconds, table

SETTINGS: dict[str, dict[str, Any]] = {
    "words": {},
    "word 1-2-grams": {"ngram_range": (1, 2)},
    "character 2-5-grams": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}


def _peer(**settings: Any) -> Any:
    return TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **settings)


def _measure(vectorizer: Any, path: Path) -> tuple[float, float]:
    # Parsing the corpus here would leave free memory about, and hide what is used next.
    with path.open("rb") as file:
        texts = pickle.load(file)
    clone(vectorizer).fit_transform(texts[:2])
    before = mebibytes("VmRSS")
    time = seconds(lambda: vectorizer.fit_transform(texts))
    return time, mebibytes("VmHWM") - before


def _in_fresh_processes(vectorizer: Any, corpus: str, repeats: int) -> tuple[float, float]:
    """The median time, and the median growth of the resident memory to its peak."""
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as executor,
    ):
        path = Path(folder, "texts")
        path.write_bytes(pickle.dumps(datasets.texts(corpus).X_train))
        results = [executor.submit(_measure, vectorizer, path).result() for _ in range(repeats)]
    time, memory = np.median(results, axis=0)
    return time, memory


def _corpus_rows(repeats: int) -> Iterator[list[str]]:
    for corpus in ("20news", "r8", "tweets"):
        for name, settings in SETTINGS.items():
            vectorizers = (
                _peer(**settings),
                Vectorizer(**settings),
                Vectorizer(n_jobs=1, **settings),
            )
            peer, *ours = (_in_fresh_processes(each, corpus, repeats) for each in vectorizers)
            yield [
                f"{corpus}, {name}",
                f"{peer[0]:.2f} s, {peer[1]:.0f} MiB",
                *(f"{time:.3f} s ({peer[0] / time:.1f}x), {size:.0f} MiB" for time, size in ours),
            ]


def _microseconds_each(vectorizer: Any, texts: list[str]) -> str:
    time = seconds(lambda: [vectorizer.transform([text]) for text in texts], repeats=5)
    return f"{1e6 * time / len(texts):.0f}"


def _single_rows() -> Iterator[list[str]]:
    train, _, test, _ = datasets.texts("tweets")
    for name, settings in SETTINGS.items():
        vectorizers = _peer(**settings), Vectorizer(**settings)
        yield [name, *(_microseconds_each(each.fit(train), test[:500]) for each in vectorizers)]


def run(repeats: int = 3) -> None:
    table(
        "Vectorizer: fit_transform's time (speed-up) and added peak memory, in a fresh process",
        ["Corpus", "TfidfVectorizer", "Vectorizer", "Vectorizer, one thread"],
        _corpus_rows(repeats),
    )
    table(
        "Vectorizer: microseconds to transform one tweet",
        ["Terms", "TfidfVectorizer", "Vectorizer"],
        _single_rows(),
    )
