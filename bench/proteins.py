"""Remote homology: find a protein family from the rest of its superfamily."""

from __future__ import annotations

import functools
import gzip
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from djcore import FisherKernelClassifier, ProfileHMM
from djcore._kernels.arrays import Array

from .datasets import Split, data_file
from .options import options
from .report import table

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "proteins.png"

FAMILIES = [
    *("a.4.1.3", "a.39.1.5", "b.6.1.1", "b.47.1.2", "c.1.8.1", "c.2.1.3"),
    *("c.3.1.5", "c.37.1.8", "c.47.1.1", "c.55.3.5", "d.3.1.1", "d.38.1.5"),
]
# The shares of unrelated sequences that phmmer's filters may pass.
_FILTERS = (0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0)


@functools.cache
def _domains() -> tuple[Any, list[list[str]]]:
    with gzip.open(data_file("scop40.fasta.gz"), "rt") as file:
        lines = file.read().splitlines()
    return np.array(lines[1::2], object), [line.split()[1].split(".") for line in lines[::2]]


def tuning_families() -> list[str]:
    """The other families that the protocol allows. Defaults are chosen on these."""
    labels = _domains()[1]
    sizes = Counter(".".join(label[:depth]) for label in labels for depth in (3, 4))
    return [
        name
        for name, size in sizes.items()
        if name.count(".") == 3
        and not name.endswith(".0")
        and name not in FAMILIES
        and 10 <= size <= sizes[name.rpartition(".")[0]] - 20
    ]


def split(family: str) -> Split:
    """Negatives are every fifth domain of other folds: even folds train, and odd ones test."""
    (sequences, labels), own = _domains(), family.split(".")
    parts = []
    for test in (False, True):
        kin = [i for i, s in enumerate(labels) if s[:3] == own[:3] and (s == own) == test]
        others = [i for i, s in enumerate(labels) if s[:2] != own[:2] and int(s[1]) % 2 == test][
            ::5
        ]
        parts += [sequences[kin + others], np.repeat([1, 0], [len(kin), len(others)])]
    return Split(*parts)


def roc50(y: Any, scores: Any) -> float:
    """The mean share of positives above each of the 50 highest negatives."""
    return float(np.mean(scores[y == 1, None] > np.sort(scores[y == 0])[-50:]))


def _kmers(data: Split) -> Array:
    kmers = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), use_idf=False)
    model = make_pipeline(kmers, LinearSVC(class_weight="balanced", random_state=0))
    return model.fit(data.X_train, data.y_train).decision_function(data.X_test)


def _e_values(data: Split, rows: Array, passing: float) -> Array:
    """The best with any training positive as the query; infinite where there is no hit."""
    import pyhmmer
    from pyhmmer import easel

    amino = easel.Alphabet.amino()
    queries: Any
    targets: Any
    queries, targets = (
        [easel.TextSequence(name=b"%d" % i, sequence=x).digitize(amino) for i, x in enumerate(X)]
        for X in (data.X_train[data.y_train == 1], data.X_test[rows])
    )
    loose: Any = dict.fromkeys(("F1", "F2", "F3"), passing)
    loose.update(bias_filter=False, E=1e9, Z=len(data.X_test))
    best = np.full(len(targets), np.inf)
    for hits in pyhmmer.hmmer.phmmer(queries, targets, cpus=1, **loose):
        for hit in hits:
            best[int(hit.name)] = min(best[int(hit.name)], hit.evalue)
    return best


def _in_rounds(data: Split) -> tuple[Array, float]:
    """Searches again, with looser filters, only what has no hit yet. Also the loosest needed."""
    best, needed = np.full(len(data.X_test), np.inf), _FILTERS[0]
    for passing in _FILTERS:
        if len(rows := np.flatnonzero(np.isinf(best))):
            best[rows] = _e_values(data, rows, passing)
            needed = passing if np.isfinite(best[rows]).any() else needed
    return best, needed


def _timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def _ours(data: Split) -> dict[str, tuple[Array, float]]:
    """The two parts of the decision come from the same fit, so they have no time of their own."""
    profiles = ProfileHMM(n_components=4, random_state=0, n_jobs=1)
    model = FisherKernelClassifier(profiles, fit_on=1, kernel="rbf", n_jobs=1)
    both, seconds = _timed(
        lambda: model.fit(data.X_train, data.y_train).decision_function(data.X_test)
    )
    odds, stacking = model.models_[0].log_odds(data.X_test), model._stacking
    assert stacking is not None
    return {
        "FisherKernelClassifier": (both, seconds),
        "Fisher scores alone": ((both - stacking.odds * odds) / stacking.kernel, np.nan),
        "Profiles' log-odds": (odds, np.nan),
        "3-mer SVM": _timed(_kmers, data),
    }


def _phmmer(data: Split) -> dict[str, tuple[Array, float]]:
    """The search for the tightest filters that rank every sequence is not charged to one pass."""
    (rounds, needed), in_rounds = _timed(_in_rounds, data)
    once, at_once = _timed(_e_values, data, np.arange(len(data.X_test)), needed)
    return {
        "phmmer, one pass": (-np.minimum(once, 1e9), at_once),
        "phmmer, in rounds": (-np.minimum(rounds, 1e9), in_rounds),
    }


def measure(methods: Callable[[Split], dict[str, Any]], family: str) -> dict[str, list[float]]:
    """Each method's AUC, ROC50, and CPU seconds to fit and to score."""
    data = split(family)
    return {
        name: [roc_auc_score(data.y_test, scores), roc50(data.y_test, scores), seconds]
        for name, (scores, seconds) in methods(data).items()
    }


def draw(results: dict[str, Array]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for column, (axes, name) in enumerate(zip(panels, ("AUC", "ROC50"), strict=True)):
        for k, (method, rows) in enumerate(results.items()):
            values = np.append(rows[:, column], rows[:, column].mean())
            style: Any = {"marker": "osD^x+"[k], "s": 22 if k else 60, "label": method}
            axes.scatter(values, np.arange(len(values)) + 0.1 * (k - 2), **style)
        axes.set_xlabel(name)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(range(len(FAMILIES) + 1), [*FAMILIES, "Mean"])
    panels[0].set_ylabel("Family left out")
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=100)


def _report(title: str, found: list[dict[str, list[float]]]) -> dict[str, Array]:
    results = {name: np.array([row[name] for row in found]) for name in found[0]}
    rows = []
    for name, values in results.items():
        (auc, roc, _), seconds = values.mean(axis=0), values[:, 2].sum()
        rows.append([name, f"{auc:.3f}", f"{roc:.3f}", f"{seconds:.0f}" if seconds > 0 else ""])
    table(f"Proteins: {title}", ["Method", "Mean AUC", "Mean ROC50", "CPU seconds"], rows)
    return results


def run() -> None:
    if "tuning" in options.cases:
        _report("the families for tuning", [measure(_ours, name) for name in tuning_families()])
    else:
        found = [measure(_ours, family) | measure(_phmmer, family) for family in FAMILIES]
        draw(_report("twelve families", found))
