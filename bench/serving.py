"""A stored text model beside fastText: a new process's first prediction, and one document's."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import djcore

from . import datasets, fasttext_peer, results
from .datasets import Split
from .options import options
from .publish import ROOT
from .race import each_case, interleave
from .report import Table, figures, percent, ratio, spread
from .results import Cases, Row
from .solvers import installed

_SUBWORDS = {"wordNgrams": 2, "minn": 2, "maxn": 5, "bucket": 100_000}
_PEERS: dict[str, dict[str, dict[str, Any]]] = {
    "banking77": {
        "fastText, pairs and characters": {"epoch": 25, "lr": 1.0, **_SUBWORDS},
        "fastText, words": {"epoch": 25, "lr": 1.0, "dim": 50},
    },
    "20news": {"fastText, words": fasttext_peer.SETTINGS},
}
_SINGLES = 1000
# Each script takes a model's path and a text, and ends by printing its peak memory.
_PEAK = """
print(*[line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line])
"""
_FIRST = {
    "Predictor": "import djcore; djcore.Predictor(sys.argv[1]).predict([sys.argv[2]])",
    "load": "import djcore; djcore.load(sys.argv[1]).predict([sys.argv[2]])",
    "fastText": "import fasttext; fasttext.load_model(sys.argv[1]).predict(sys.argv[2], k=1)",
    "djcore predict": "from djcore.cli import main\n"
    "main(['predict', sys.argv[1]], standalone_mode=False)",
}


def _first_prediction(script: str, model: Path, text: str) -> float:
    """Run the script in a new process, and return its peak MiB."""
    # As after `pip install`, every module has its bytecode, from an untimed first run.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(model.with_name("bytecode"))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    code = f"import sys\n{script}" + (_PEAK if sys.platform == "linux" else "\nprint('nan')")
    output = subprocess.check_output(
        [sys.executable, "-c", code, model, text], input=text.encode(), env=environment, cwd=ROOT
    )
    return float(output.split()[-1]) / 1024


def _microseconds_each(predict: Callable[[Any], Any], inputs: list[Any]) -> float:
    start = time.perf_counter()
    for one in inputs:
        predict(one)
    return 1e6 * (time.perf_counter() - start) / len(inputs)


def _train_fasttext(split: Split, path: Path, settings: dict[str, Any]) -> float:
    """Save the model, and return its accuracy."""
    peer = fasttext_peer.Classifier(**settings).fit(split.X_train, split.y_train)
    peer.save(path)
    return float(np.mean(np.array(peer.predict(split.X_test)) == split.y_test))


def _measure(case: str, split: Split, folder: Path) -> list[Row]:
    texts = split.X_test[:: max(len(split.X_test) // _SINGLES, 1)]
    lines, path = list(map(fasttext_peer.line, texts)), folder / "djcore"
    estimator = djcore.JointDensityClassifier("text").fit(split.X_train, split.y_train)
    djcore.save(estimator, path)
    predictor = djcore.Predictor(path)
    singly = np.vstack([predictor.predict_proba([text]) for text in split.X_test])
    if not np.array_equal(singly, estimator.predict_proba(split.X_test)):
        raise AssertionError("The Predictor's probabilities differ from the estimator's.")
    accuracy = float(np.mean(predictor.predict(split.X_test) == split.y_test))

    rows: dict[str, Row] = {}
    starts: dict[str, Callable[[], float]] = {}
    singles: dict[str, Callable[[], float]] = {}

    def add(name: str, script: str, model: Path, accuracy: float) -> None:
        rows[name] = {"program": name, "accuracy": accuracy, "file": model.stat().st_size / 2**20}
        starts[name] = partial(_first_prediction, _FIRST[script], model, lines[0])

    add("Predictor", "Predictor", path, accuracy)
    singles["Predictor"] = partial(_microseconds_each, predictor.predict, [[t] for t in texts])
    peers = _PEERS[case] if not options.quick and installed("fastText", "fasttext") else {}
    for number, (name, settings) in enumerate(peers.items()):
        import fasttext

        model = folder / f"fasttext{number}"
        add(name, "fastText", model, fasttext_peer.apart(_train_fasttext, split, model, settings))
        singles[name] = partial(_microseconds_each, fasttext.load_model(str(model)).predict, lines)
    add("djcore predict", "djcore predict", path, accuracy)
    if not options.quick:
        add("load, and the estimator", "load", path, accuracy)
        singles["load, and the estimator"] = partial(
            _microseconds_each, estimator.predict, [[t] for t in texts]
        )

    for name, start in starts.items():
        rows[name]["mebibytes"] = start()
    for name, laps in interleave(starts).items():
        rows[name]["first"] = laps.seconds
    for _ in range(options.repeats):
        for name, single in singles.items():
            rows[name].setdefault("single", []).append(single())
    return list(rows.values())


def tables(cases: Cases) -> Iterator[Table]:
    header = ["Program", "Accuracy (%)", "File, MiB", "First prediction, s", "Times ours"]
    header += ["Peak MiB", "One document, µs", "Times ours"]
    for case, found in cases.items():
        ours, rows = found["rows"][0], []
        for row in found["rows"]:
            cells = [row["program"], percent(row["accuracy"]), figures(row["file"], 2)]
            cells += [spread(row["first"]), ratio(row["first"], ours["first"])]
            cells.append(f"{row['mebibytes']:.0f}")
            single = row.get("single")
            cells += [spread(single), ratio(single, ours["single"])] if single else ["", ""]
            rows.append(cells)
        yield Table(f"{case}: serving a stored model", header, rows)


def run() -> None:
    for case, split in each_case(_PEERS, ["toy"], datasets.texts):
        with tempfile.TemporaryDirectory() as folder:
            rows = _measure(case, split, Path(folder))
        results.record(case, rows)
        next(tables({case: {"rows": rows}})).show()
