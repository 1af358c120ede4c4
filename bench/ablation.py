"""What each solver and tuner is worth: a fit with it, beside the same fit without."""

from __future__ import annotations

import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from sklearn.base import clone

from djcore import (
    JointDensityClassifier,
    JointDensityClassifierCV,
    KernelLogisticRegression,
    Mixture,
    auto,
    io,
)
from djcore._solvers import selection
from djcore._tuning.self_training import estimate_labels

from . import datasets
from .datasets import Split
from .options import options
from .race import interleave
from .report import figures, percent, table
from .scale import synthetic

Patch = Callable[[], AbstractContextManager[Any]]


class Case(NamedTuple):
    mechanism: str
    data: str
    load: Callable[[], Split]
    model: Any
    #: What takes the mechanism's place: another estimator, or a patch.
    instead: str
    other: Any = None
    patch: Patch = nullcontext


def _without(solver: str) -> Patch:
    kept = tuple(s for s in selection.SOLVERS["auto"] if type(s).__name__ != solver)
    return partial(mock.patch.dict, selection.SOLVERS, auto=kept)


def _tall() -> Split:
    return Split(*synthetic.corpus(800_000), *synthetic.corpus(20_000, seed=2))


def _adult_numbers() -> Split:
    X, y, X_test, y_test = datasets.adult()
    return Split(X.select_dtypes("number")[:5000], y[:5000], X_test.select_dtypes("number"), y_test)


def _few_labels(corpus: str) -> Split:
    split = datasets.vectors(corpus)
    return split._replace(y_train=np.where(np.arange(len(split.y_train)) % 40, "?", split.y_train))


def _files(corpus: str) -> Split:
    """A corpus's tf-idf, read back from svmlight files."""
    X, y, X_test, y_test = datasets.vectors(corpus)
    with tempfile.TemporaryDirectory() as folder:
        path, classes = Path(folder, "rows.svm"), sorted(set(y))
        auto.write_features(path, X, y, classes=classes)
        train = io.read(path)
        auto.write_features(path, X_test, y_test, classes=classes)
        return Split(train, None, io.read(path, like=train.schema), None)


class _Trained:
    """`djcore train --model loglinear`, on rows that were read."""

    def __init__(self, keep_C: bool) -> None:
        self._keep_C = keep_C

    def fit(self, data: io.Data, _: None) -> _Trained:
        self._model = auto.fit(auto.choose(data, model="loglinear"), data, keep_C=self._keep_C)
        return self

    def score(self, data: io.Data, _: None) -> float:
        return auto.evaluate(self._model, data).accuracy


def _cases() -> Iterator[Case]:
    joint, native = JointDensityClassifier(loss="log"), JointDensityClassifier(solver="native")
    news, r52 = partial(datasets.vectors, "20news"), partial(datasets.vectors, "r52")
    yield Case("The squared hinge", "r52", r52, JointDensityClassifier(), "The log loss", joint)
    yield Case("Dual coordinate descent", "20news", news, joint, "L-BFGS", native)
    yield Case(
        "Compiled L-BFGS", "20news", news, native, "SciPy's", JointDensityClassifier(solver="scipy")
    )
    yield Case(
        "SciPy's L-BFGS",
        "Adult",
        datasets.adult,
        JointDensityClassifier("infer"),
        "The compiled one",
        JointDensityClassifier("infer", solver="native"),
    )
    yield Case(
        "Variance-reduced steps",
        "800,000 synthetic",
        _tall,
        joint,
        "L-BFGS",
        patch=_without("VarianceReducedLBFGS"),
    )
    yield Case(
        "EM",
        "r8 counts",
        partial(datasets.vectors, "r8", True),
        Mixture(n_components=8, random_state=0),
        "L-BFGS",
        patch=_without("EM"),
    )
    kernel = KernelLogisticRegression(fit_intercept=True)
    yield Case(
        "Primal Newton",
        "Adult's numbers",
        _adult_numbers,
        kernel,
        "Dual Newton alone",
        patch=_without("PrimalNewton"),
    )
    yield Case(
        "The search, on the log loss",
        "r52",
        r52,
        JointDensityClassifierCV(loss="log"),
        '"auto"',
        joint,
    )
    yield Case(
        "The choice of C",
        "trec6",
        partial(_files, "trec6"),
        _Trained(False),
        "The default",
        _Trained(True),
    )
    unchecked = partial(mock.patch, "djcore._tuning.unlabeled.estimate_labels", _unchecked)
    yield Case(
        "The check of soft labels",
        "tweets, 1 label in 40",
        partial(_few_labels, "tweets"),
        JointDensityClassifier(unlabeled="?"),
        "Always using them",
        patch=unchecked,
    )


def _unchecked(*arguments: Any, check: bool) -> Any:
    return estimate_labels(*arguments, check=False)


def _fit(model: Any, patch: Patch, split: Split) -> Any:
    with patch(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return clone(model, safe=False).fit(split.X_train, split.y_train)


def _score(model: Any, split: Split) -> str:
    score = model.score(split.X_test, split.y_test)
    shown = f"{score:.1f} nats" if isinstance(model, Mixture) else percent(score)
    return shown if getattr(model, "converged_", True) else f"{shown}, not converged"


def _row(case: Case) -> list[str]:
    split = case.load()
    jobs = {
        case.mechanism: partial(_fit, case.model, nullcontext, split),
        case.instead: partial(_fit, case.other or case.model, case.patch, split),
    }
    cells = [
        f"{_score(laps.result, split)} in {figures(statistics.median(laps.seconds))} s"
        for laps in interleave(jobs).values()
    ]
    return [case.mechanism, case.data, cells[0], case.instead, cells[1]]


def run() -> None:
    cases = {case.mechanism: case for case in _cases()}
    header = ["Mechanism", "Data", "With it", "In its place", "Without it"]
    rows = (_row(cases[name]) for name in options.pick(cases, []))
    table("Each solver and tuner: test score, and median time", header, rows)
