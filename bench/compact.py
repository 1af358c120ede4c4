"""What `save(compact=True)` saves and costs, and how its rounding was chosen."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from djcore import JointDensityClassifier, JointDensityClassifierCV
from djcore._store.compact import compacted
from djcore._store.model_file import load, save
from djcore.sources import Text
from djcore.text import Vectorizer

from . import datasets
from .report import percent, seconds, table

NOISES = (0.01, 0.02, 0.05, 0.1, 0.2)
TUNING: list[tuple[str, dict[str, Any]]] = [
    ("20news", {}),
    ("r52", {}),
    ("r8", {"counts": True}),
    ("r8", {"analyzer": "word+char"}),
    ("tweets", {"analyzer": "word+char"}),
]


def _megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.2f}"


def _noises(path: Path) -> Iterator[list[str]]:
    for corpus, settings in TUNING:
        texts, labels, _, _ = datasets.texts(corpus)
        X, X_held, y, _ = train_test_split(texts, labels, test_size=0.25, random_state=0)
        model = JointDensityClassifier(Text(vectorizer=Vectorizer(**settings))).fit(X, y)
        before, row = model.predict(X_held), [corpus + (f" {settings}" if settings else "")]
        for noise in NOISES:
            save(compacted(model, noise), path, compact=True)
            changed = float(np.mean(load(path).predict(X_held) != before))
            row.append(f"{_megabytes(path)} MB, {percent(changed)}")
        yield row


def _files(path: Path) -> Iterator[list[str]]:
    for corpus in ("20news", "r52", "tweets"):
        X, y, X_test, y_test = datasets.texts(corpus)
        for model in (JointDensityClassifier("text"), JointDensityClassifierCV("text")):
            model.fit(X, y)
            for compact in (False, True):
                saving = seconds(partial(save, model, path, compact=compact), 3)
                loading = seconds(partial(load, path), 3)
                name = type(model).__name__ + ", compact" * compact
                accuracy = percent(load(path).score(X_test, y_test))
                yield [corpus, name, _megabytes(path), accuracy, f"{saving:.2f}", f"{loading:.2f}"]


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.djcore")
        header = ["Corpus", "Model", "MB", "Test accuracy (%)", "Save (s)", "Load (s)"]
        table("Model files", header, _files(path))
        title = "Rounding: size, and predictions changed (%) on a quarter of the training rows"
        table(title, ["Corpus", *(f"Noise {noise}" for noise in NOISES)], _noises(path))
