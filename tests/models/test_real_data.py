"""Accuracy with default settings. These skip without the data."""

import pytest

from bench import datasets
from djcore import JointDensityClassifier, LogLinearClassifier

from ..helpers import real_data


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "counts", "least"),
    [("20news", False, 0.86), ("r8", False, 0.97), ("20news", True, 0.82)],
)
def test_text(corpus, counts, least):
    X, y, X_test, y_test = real_data(datasets.vectors, corpus, counts)
    assert JointDensityClassifier().fit(X, y).score(X_test, y_test) >= least


@pytest.mark.slow
def test_log_linear_ends_near_the_optimum_that_scikit_learn_finds():
    X, y, _, _ = real_data(datasets.vectors, "20news")
    assert LogLinearClassifier(100).fit(X, y).history_[-1] == pytest.approx(774.14, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "missing", "least"), [("multinomial", 0, 0.935), ("bernoulli", 0.75, 0.91)]
)
def test_mnist_with_five_components(source, missing, least):
    X, y, X_test, y_test = real_data(datasets.mnist)
    X = datasets.blanked(X, missing)
    model = JointDensityClassifier(source, n_components=5, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) >= least


def test_adult():
    X, y, X_test, y_test = real_data(datasets.adult)
    model = JointDensityClassifier("infer").fit(X, y)
    assert model.score(X_test, y_test) >= 0.865
    assert model.score(datasets.blanked(X_test, 0.3), y_test) >= 0.84
