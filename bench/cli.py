"""Whole commands, from start to exit, beside scripts that do the same job."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sklearn.metrics import accuracy_score

from . import fasttext_peer
from .datasets import data_file
from .report import percent, seconds, table

_FILES = {"20 Newsgroups": "20news-{}.jsonl.gz", "Adult": "adult-{}.csv.gz"}
_TARGETS = {"20 Newsgroups": 0.860, "Adult": 0.865}
# Each peer is the quickest that comes near in accuracy, with no tuning in its time.
_SETUPS = {
    "20 Newsgroups": """
import gzip, json
def read(path):
    rows = list(map(json.loads, gzip.open(path)))
    return [row["text"] for row in rows], [row["label"] for row in rows]
def build():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC
    return make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
""",
    "Adult": """
import pandas as pd
def read(path):
    X = pd.read_csv(path)
    y = X.pop("income")
    return X.astype({name: "category" for name in X.select_dtypes(exclude="number")}), y
def build():
    from sklearn.ensemble import HistGradientBoostingClassifier
    return HistGradientBoostingClassifier(random_state=0)
""",
}
_PEERS = {"20 Newsgroups": "tf-idf and LinearSVC", "Adult": "gradient boosting"}
_TRAIN = """
import pickle, sys
with open(sys.argv[2], "wb") as file:
    pickle.dump(build().fit(*read(sys.argv[1])), file)
"""
_SCORE = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    print(pickle.load(file).score(*read(sys.argv[2])))
"""


def _python(*arguments: Any) -> str:
    command, root = [sys.executable, *map(str, arguments)], Path(__file__).resolve().parents[1]
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=root).stdout


def _timed(*arguments: Any, repeats: int = 3) -> float:
    return seconds(lambda: _python(*arguments), repeats)


def _rows(name: str, model: Path) -> Iterator[list[str]]:
    train, test = (data_file(_FILES[name].format(part)).resolve() for part in ("train", "test"))
    ours = ("-m", "djcore")
    training = {}
    for flags in (("--fast",), ()):
        training[flags] = _timed(
            *ours, "train", train, "-o", model, *flags, repeats=3 if flags else 1
        )
        scoring: tuple[Any, ...] = (*ours, "evaluate", model, test, "--json")
        accuracy = json.loads(_python(*scoring))["accuracy"]
        verdict = "" if accuracy >= _TARGETS[name] else " (under the target)"
        times = (f"{training[flags]:.2f}", "", f"{_timed(*scoring):.2f}")
        yield [" ".join(("djcore train", *flags)), percent(accuracy) + verdict, *times]

    def compared(time: float) -> tuple[str, str]:
        return f"{time:.2f}", f"{time / training['--fast',]:.1f}"

    time = _timed("-c", _SETUPS[name] + _TRAIN, train, model)
    scoring = ("-c", _SETUPS[name] + _SCORE, model, test)
    accuracy = float(_python(*scoring))
    title = f"scikit-learn: {_PEERS[name]}"
    yield [title, percent(accuracy), *compared(time), f"{_timed(*scoring):.2f}"]
    if name == "20 Newsgroups":
        time = _timed("-m", "bench.fasttext_peer", train, model)
        texts, labels = fasttext_peer.read(test)
        found, _ = fasttext_peer.fit_predict(*fasttext_peer.read(train), texts)
        title = f"fastText: {', '.join(f'{k}={v}' for k, v in fasttext_peer.SETTINGS.items())}"
        yield [title, percent(accuracy_score(labels, found)), *compared(time), ""]


def run() -> None:
    header = ["Program", "Accuracy, %", "File to model, s", "Times --fast", "Model to score, s"]
    with tempfile.TemporaryDirectory() as folder:
        for name in _FILES:
            table(f"The command line: {name}", header, _rows(name, Path(folder, "model")))
    print(f"\n`djcore --help` takes {_timed('-m', 'djcore', '--help'):.2f} s.")
