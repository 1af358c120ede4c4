"""fastText as a peer. `python -m bench.fasttext_peer` repeats the choice of its settings.

`python -m bench.fasttext_peer TRAIN MODEL` trains on JSON lines, as a user's script would.
"""

from __future__ import annotations

import gzip
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Self
from unittest import mock

#: The most accurate of `CANDIDATES` on a fifth of the 20 Newsgroups training set.
SETTINGS: dict[str, Any] = {"epoch": 25, "lr": 1.0, "dim": 50, "loss": "ova"}
CANDIDATES: list[dict[str, Any]] = [
    {"epoch": 25, "lr": 1.0, "dim": 50},
    {"epoch": 50, "lr": 1.0, "dim": 50},
    {"epoch": 12, "lr": 1.0, "dim": 50},
    {"epoch": 25, "lr": 1.0, "dim": 50, "loss": "ova"},
    {"epoch": 25, "lr": 1.0, "dim": 50, "wordNgrams": 2},
]
_WORD = re.compile(r"\w\w+")


def line(text: str) -> str:
    """fastText only splits at spaces, and gains much from this."""
    return " ".join(_WORD.findall(text.lower()))


def fit(texts: Sequence[str], labels: Sequence[Any], **settings: Any) -> tuple[Any, list[Any]]:
    """The model, whose labels are positions in the list beside it."""
    import fasttext

    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    lines = [f"__label__{codes[y]} {line(text)}\n" for text, y in zip(texts, labels, strict=True)]
    random.Random(0).shuffle(lines)  # It learns in the file's order.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text("".join(lines), "utf-8")
        usual = {"thread": os.cpu_count() or 1, "verbose": 0}
        return fasttext.train_supervised(str(path), **usual | (settings or SETTINGS)), list(codes)


class Classifier:
    """Use it only inside `apart`."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def fit(self, texts: Sequence[str], labels: Sequence[Any]) -> Self:
        self._model, self._classes = fit(texts, labels, **self._settings)
        return self

    def predict(self, texts: Sequence[str]) -> list[Any]:
        found, _ = self._model.predict([line(text) for text in texts])
        return [self._classes[int(best[0].removeprefix("__label__"))] for best in found]

    def save(self, path: Path) -> None:
        self._model.save_model(str(path))


def fit_predict(
    train_texts: Sequence[str],
    train_labels: Sequence[Any],
    test_texts: Sequence[str],
    **settings: Any,
) -> tuple[list[Any], float]:
    """The test texts' labels, and the seconds from raw texts to those."""
    return apart(_timed, train_texts, train_labels, test_texts, settings)


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    # Training can stop with "Encountered NaN" when its matrices get used memory. In a new
    # process with this setting, glibc gives them fresh pages.
    with (
        mock.patch.dict(os.environ, MALLOC_MMAP_THRESHOLD_="65536"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
    ):
        return executor.submit(job, *arguments).result()


def _timed(
    train_texts: Sequence[str],
    train_labels: Sequence[Any],
    test_texts: Sequence[str],
    settings: dict[str, Any],
) -> tuple[list[Any], float]:
    start = time.perf_counter()
    labels = Classifier(**settings).fit(train_texts, train_labels).predict(test_texts)
    return labels, time.perf_counter() - start


def _compare() -> None:
    from sklearn.metrics import accuracy_score
    from sklearn.model_selection import train_test_split

    from .datasets import data_file

    texts, labels = read(data_file("20news-train.jsonl.gz"))
    train, held, y_train, y_held = train_test_split(
        texts, labels, test_size=0.2, stratify=labels, random_state=0
    )
    for settings in CANDIDATES:
        found, seconds = fit_predict(train, y_train, held, **settings)
        print(f"{accuracy_score(y_held, found):.2%} {seconds:6.1f} s  {settings}", flush=True)


def read(path: str | Path) -> tuple[list[str], list[str]]:
    with gzip.open(path, "rb") as file:
        rows = list(map(json.loads, file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


if __name__ == "__main__":
    if len(sys.argv) == 3:
        fit(*read(sys.argv[1]))[0].save_model(sys.argv[2])
    else:
        _compare()
