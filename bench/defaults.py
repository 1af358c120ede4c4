"""How far the "auto" settings are from the best of a grid, on a fold of the training rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from sklearn.model_selection import train_test_split

from djcore import JointDensityClassifier
from djcore.sources import Multinomial

from . import datasets
from .report import percent, table


def _rows() -> Iterator[list[str]]:
    for corpus, counts in itertools.product(("20news", "r8", "r52", "reuters", "tweets"), (0, 1)):
        X, y, _, _ = datasets.vectors(corpus, bool(counts))
        X, X_held, y, y_held = train_test_split(X, y, test_size=1 / 3, random_state=0)
        auto = JointDensityClassifier(loss="log").fit(X, y)
        g, (source,) = auto.generative_weight_, auto.sources_
        assert isinstance(source, Multinomial)
        best = max(
            JointDensityClassifier(
                Multinomial(damping=source.damping_), generative_weight=g * a, C=source.C_ * b
            )
            .fit(X, y)
            .score(X_held, y_held)
            for a, b in itertools.product((0.2, 1, 5), (0.1, 1, 10))
        )
        settings = (f"{value:.2g}" for value in (g, source.C_, source.damping_))
        name = corpus + (", raw counts" if counts else "")
        yield [name, *settings, percent(auto.score(X_held, y_held)), percent(best)]


def run() -> None:
    header = ["Corpus", "g", "C", "damping", "Automatic", "Best of 9"]
    table("Automatic settings: accuracy (%) on a third of the training rows", header, _rows())
