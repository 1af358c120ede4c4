"""Fisher vectors beside scikit-image's; and on text, the classifier and the features' memory."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.mixture import GaussianMixture
from sklearn.svm import LinearSVC

from djcore import FisherFeatures, FisherKernelClassifier, Mixture
from djcore.text import Vectorizer

from . import datasets
from .options import options
from .report import figures, fit_seconds, in_fresh_process, percent, seconds, table

CORPORA = ("20news", "r8", "ohsumed23")


def _vectors() -> Iterator[list[str]]:
    from skimage.feature import fisher_vector

    rng = np.random.default_rng(0)
    for n_sets, n, width, k in ((50, 1000, 64, 64), (50, 1000, 128, 16), (1, 100_000, 64, 64)):
        centres = rng.normal(size=(k, width)) / 2
        sets = [
            rng.normal(size=(n, width)) + centres[rng.integers(k, size=n)] for _ in range(n_sets)
        ]
        gmm = GaussianMixture(k, covariance_type="diag", max_iter=5, random_state=0)
        gmm.fit(np.vstack(sets)[:10_000])
        features = FisherFeatures(FrozenEstimator(gmm), power=0.5, normalize=True).fit(sets)

        def theirs(sets: Any = sets, gmm: Any = gmm) -> Any:
            return np.array([fisher_vector(X, gmm, improved=True) for X in sets])

        # Their order is weights, means, variances; and the variances have the opposite sign.
        weights, means, variances = np.split(theirs(), [k, k + k * width], axis=1)
        own = np.concatenate([b.reshape(n_sets, k, -1) for b in (means, -variances)], axis=2)
        error = np.abs(
            np.hstack([own.reshape(n_sets, -1), weights]) - features.transform(sets)
        ).max()
        ours, peer = seconds(lambda f=features, s=sets: f.transform(s), 7), seconds(theirs, 7)  # type: ignore[misc]
        shape = f"{n_sets} x {n:,} x {width}, {k} components"
        yield [shape, f"{ours:.3f}", f"{peer:.3f}", f"{peer / ours:.1f}", f"{error:.0e}"]


def _text(counts: bool, explicit: bool) -> list[str]:
    split = datasets.texts("20news")
    settings: Any = {"use_idf": False, "sublinear_tf": False, "norm": None} if counts else {}
    X, n = Vectorizer(**settings).fit_transform(split.X_train + split.X_test), len(split.y_train)
    start = time.perf_counter()
    density = FrozenEstimator(Mixture(n_components=20, random_state=0).fit(X))
    model: Any = FisherKernelClassifier(density)
    size, train, test = "word features", X[:n], X[n:]
    if explicit:
        features = FisherFeatures(density, power=0.5, normalize=True).fit(X)
        train, test = features.transform(train), features.transform(test)
        model = SGDClassifier(alpha=1e-5, random_state=0)
        size = f"{(train.nnz + test.nnz) / 1e6:.0f} M entries"
    accuracy = model.fit(train, split.y_train).score(test, split.y_test)
    return [size, percent(accuracy), f"{time.perf_counter() - start:.0f}"]


def _texts() -> Iterator[list[str]]:
    for counts in (True, False):
        for explicit in (False, True):
            row, peak = in_fresh_process(_text, counts, explicit)
            route = "FisherFeatures, SGDClassifier" if explicit else "FisherKernelClassifier"
            yield ["Counts" if counts else "tf-idf", route, *row, f"{peak:.0f}"]


def _classifiers() -> Iterator[list[str]]:
    def fisher(n_topics: int, **settings: Any) -> Any:
        density = Mixture(n_components=n_topics, random_state=0, n_jobs=1)
        return FisherKernelClassifier(density, n_jobs=1, **settings)

    for corpus in CORPORA:
        tfidf, counts = datasets.vectors(corpus), datasets.vectors(corpus, counts=True)
        times = []
        for name, model, split in (
            ("`LinearSVC`", LinearSVC(random_state=0), tfidf),
            ("One topic", fisher(1), tfidf),
            ("One topic, on counts", fisher(1), counts),
            ("Eight topics", fisher(8), tfidf),
            ("Eight topics, `pooled_weight=0`", fisher(8, pooled_weight=0), tfidf),
        ):
            times.append(fit_seconds(model, *split[:2], repeats=3))
            accuracy = percent(model.score(*split[2:]))
            yield [corpus, name, accuracy, figures(times[-1]), f"{times[-1] / times[0]:.2f}"]


def run() -> None:
    cases = options.pick(("vectors", "classifier", "memory"), ())
    if "vectors" in cases:
        header = ["Sets x rows x columns", "djcore, s", "scikit-image, s", "Ratio"]
        title = "Improved Fisher vectors of synthetic descriptors"
        table(title, [*header, "Largest difference"], _vectors())
    if "classifier" in cases:
        header = ["Corpus", "Model", "Accuracy (%)", "Seconds", "Time over `LinearSVC`'s"]
        table("FisherKernelClassifier on text", header, _classifiers())
    if "memory" in cases:
        header = ["Input", "Route", "Features", "Accuracy (%)", "Seconds"]
        title = "All of 20 Newsgroups under 20 components"
        table(title, [*header, "Peak MiB of the process"], _texts())
