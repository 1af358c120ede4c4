"""Table 1: accuracies on Reuters and MNIST."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import euclidean_distances
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize

from djcore import JointDensityClassifier, LogLinearClassifier

from .. import datasets
from ..report import table
from .common import PAPER, mcnemar

#: Reuters, MNIST
PUBLISHED = {
    "Class centroids": (79.9, 64.1),
    "Class centroids (Hellinger)": (81.9, 76.0),
    "k-NN": (74.6, 84.8),
    "k-NN (Hellinger)": (86.9, 94.9),
    "Naive Bayes": (59.0, 68.9),
    "Log-linear": (92.2, 90.9),
    "d-MUM, 1 component": (92.5, 90.5),
    "d-MUM, 5 components": (92.3, 93.2),
}
#: With whether the paper found p < 0.01, where it says.
COMPARISONS = [
    ("d-MUM, 1 component", "k-NN (Hellinger)", "on Reuters"),
    ("d-MUM, 1 component", "Log-linear", "on MNIST"),
    ("d-MUM, 5 components", "Log-linear", "on MNIST"),
    ("djcore defaults, 5 components", "Log-linear, C=0.1", ""),
]
Distance = Callable[[Any, Any], Any]


def _reuters() -> datasets.Split:
    """Counts of the 1,952 commonest words, as many as the paper kept."""
    split = datasets.texts("reuters")
    vectorizer = CountVectorizer(analyzer=str.split, max_features=1952, dtype=np.float32)
    X = vectorizer.fit_transform(split.X_train).toarray()
    return split._replace(X_train=X, X_test=vectorizer.transform(split.X_test).toarray())


def _dot(A: Any, B: Any) -> Any:
    return -(A @ B.T)


def _hellinger(A: Any, B: Any) -> Any:
    return euclidean_distances(np.sqrt(normalize(A, "l1")), np.sqrt(normalize(B, "l1")))


def _centroids(X: Any, y: Any, new: Any, distance: Distance) -> Any:
    classes = np.unique(y)
    return classes[
        distance(new, np.array([X[y == k].mean(axis=0) for k in classes])).argmin(axis=1)
    ]


def _votes(X: Any, y: Any, new: Any, distance: Distance) -> dict[int, Any]:
    """The predictions of the k nearest rows, for odd k up to 15."""
    classes, codes = np.unique(y, return_inverse=True)
    parts = np.array_split(new, 10)
    nearest = np.vstack([np.argsort(distance(part, X), axis=1)[:, :15] for part in parts])
    tally = np.eye(len(classes))[codes[nearest]].cumsum(axis=1)
    return {k: classes[tally[:, k - 1].argmax(axis=1)] for k in range(1, 16, 2)}


def _neighbours(X: Any, y: Any, new: Any, distance: Distance) -> tuple[Any, int]:
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, random_state=0)
    trials = _votes(X_fit, y_fit, X_held, distance)
    best = max(trials, key=lambda k: (trials[k] == y_held).mean())
    return _votes(X, y, new, distance)[best], best


def _correct(split: datasets.Split) -> tuple[dict[str, Any], dict[str, str]]:
    """Where each method is right, and remarks."""
    X, y, new, truth = split
    predicted, remarks = {}, {}
    for suffix, distance in (("", _dot), (" (Hellinger)", _hellinger)):
        predicted["Class centroids" + suffix] = _centroids(X, y, new, distance)
        predicted["k-NN" + suffix], k = _neighbours(X, y, new, distance)
        remarks["k-NN" + suffix] = f" (k={k})"
    models = {
        "Naive Bayes": JointDensityClassifier(generative_weight=1, C=np.inf, alpha=1),
        "Log-linear": LogLinearClassifier(np.inf),
        "d-MUM, 1 component": JointDensityClassifier(**PAPER),
        "d-MUM, 5 components": JointDensityClassifier(n_components=5, **PAPER),
        "Log-linear, C=0.1": LogLinearClassifier(0.1),
        "djcore defaults, 1 component": JointDensityClassifier(),
        "djcore defaults, 5 components": JointDensityClassifier(n_components=5, random_state=0),
    }
    predicted |= {name: model.fit(X, y).predict(new) for name, model in models.items()}
    return {name: labels == truth for name, labels in predicted.items()}, remarks


def run() -> None:
    results = [_correct(_reuters()), _correct(datasets.mnist())]
    rows = []
    for name in PUBLISHED | results[0][0]:
        rows.append([name])
        for (correct, remarks), theirs in zip(results, PUBLISHED.get(name, ("", "")), strict=True):
            rows[-1] += [str(theirs), f"{100 * correct[name].mean():.1f}{remarks.get(name, '')}"]
    header = ["Method", "Reuters, paper", "Reuters sample, ours", "MNIST, paper", "MNIST, ours"]
    table("Table 1: test accuracy (%)", header, rows)
    table(
        "McNemar's test",
        ["Comparison", "The paper found p < 0.01", "p, Reuters sample", "p, MNIST"],
        (
            [f"{a} against {b}", where, *(mcnemar(right[a], right[b]) for right, _ in results)]
            for a, b, where in COMPARISONS
        ),
    )
