"""2.2 million titles in 2,491 classes, from strings and from the files, each in a new process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .. import datasets
from ..race import lap
from ..report import figures, in_fresh_process, percent, table

_FILES = [f"reddit-train-{k}.tsv.gz" for k in range(1, 5)]


def _vectorize() -> tuple[float, None]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, _ = datasets.columns(*_FILES)
    return lap("TfidfVectorizer", lambda: TfidfVectorizer().fit_transform(texts))[0], None


def _train() -> tuple[float, float]:
    from djcore import JointDensityClassifier

    texts, labels = datasets.columns(*_FILES)
    seconds, model = lap("djcore", lambda: JointDensityClassifier("text").fit(texts, labels))
    return seconds, model.score(*datasets.columns("reddit-test.tsv.gz"))


def _command_line() -> tuple[tuple[float, float], float]:
    command = [sys.executable, "-m", "djcore"]
    with tempfile.TemporaryDirectory() as folder:
        model, start = Path(folder, "reddit.djc"), time.perf_counter()
        process = subprocess.Popen(
            [*command, "train", *map(datasets.data_file, _FILES), "-o", model], stdout=sys.stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        test = datasets.data_file("reddit-test.tsv.gz")
        found = subprocess.check_output([*command, "evaluate", model, test, "--json"])
    return (seconds, json.loads(found)["accuracy"]), usage.ru_maxrss / 1024


def _rows() -> Iterator[list[str]]:
    (unit, _), peak = in_fresh_process(_vectorize)
    yield ["TfidfVectorizer alone", "", figures(unit), "1.00", f"{peak:,.0f}"]
    for name, measure in [
        ('JointDensityClassifier("text")', lambda: in_fresh_process(_train)),
        # A child's peak starts from its parent's, so the parent must be new too.
        ("djcore train, on the four files", lambda: in_fresh_process(_command_line)[0]),
    ]:
        (seconds, accuracy), peak = measure()
        yield [name, percent(accuracy), figures(seconds), f"{seconds / unit:.2f}", f"{peak:,.0f}"]


def run() -> None:
    header = ["Work", "Accuracy (%)", "Seconds", "Times the vectoriser", "Peak MiB of the process"]
    table("All of reddit", header, _rows())
