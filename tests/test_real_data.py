"""Accuracy with default settings. These skip without the data."""

import pytest

from bench import datasets
from djcore import JointDensityClassifier, LogLinearClassifier

from .helpers import real_data


@pytest.mark.parametrize(
    ("corpus", "counts", "least"),
    [("20news", False, 0.86), ("r8", False, 0.97), ("20news", True, 0.82)],
)
def test_text(corpus, counts, least):
    X, y, X_test, y_test = real_data(datasets.vectors, corpus, counts)
    assert JointDensityClassifier().fit(X, y).score(X_test, y_test) >= least


def test_log_linear_ends_near_the_optimum_that_scikit_learn_finds():
    X, y, _, _ = real_data(datasets.vectors, "20news")
    assert LogLinearClassifier(100).fit(X, y).history_[-1] == pytest.approx(774.14, rel=1e-3)
