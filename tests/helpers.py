import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from djcore._data.dataset import as_dataset
from djcore._data.training_set import WeightedRows
from djcore._families.base import Regularizer
from djcore._kernels.threads import slices
from djcore._losses.softmax import SoftmaxLoss
from djcore._shards.local import LocalShards
from djcore._solvers.preconditioning import Preconditioned
from djcore.sources._selection import select_columns
from djcore.training.objective import Objective, Term

ROOT = Path(__file__).resolve().parents[1]


def corpus(n_rows=120, n_words=300, n_classes=3, length=30, seed=0):
    """Zipf word counts with a tilt for each class. Some words occur once, and some never."""
    rng = np.random.default_rng(seed)
    topics = np.exp(0.6 * rng.normal(size=(n_classes, n_words))) / np.arange(1, n_words + 1) ** 1.1
    y = np.arange(n_rows) % n_classes
    rows = np.repeat(np.arange(n_rows), rng.poisson(length, n_rows) + 1)
    words = np.empty_like(rows)
    for k, topic in enumerate(topics):
        own = y[rows] == k
        words[own] = rng.choice(n_words, own.sum(), p=topic / topic.sum())
    entries = np.ones(len(rows)), (rows.astype(np.int32), words.astype(np.int32))
    return sparse.csr_matrix(entries, shape=(n_rows, n_words)), y


def long_rows(n_rows):
    """As `corpus` with 900 words a row, out of 250, but quick to draw and dense."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    topics = np.exp(0.6 * rng.normal(size=(3, 250))) / np.arange(1, 251) ** 1.1
    return rng.poisson((900 * topics / topics.sum(axis=1, keepdims=True))[y]).astype(float), y


def python(code, **options):
    options.setdefault("cwd", ROOT)
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def real_data(loader, *arguments):
    try:
        return loader(*arguments)
    except FileNotFoundError as error:
        if os.environ.get("DJCORE_REQUIRE_DATA"):
            raise
        pytest.skip(str(error))


def assert_probabilities(P, n_classes):
    assert P.shape[1] == n_classes
    assert np.isfinite(P).all() and (P >= 0).all()
    np.testing.assert_allclose(P.sum(axis=1), 1, rtol=1e-12)


def numerical_gradient(function, x, step=1e-5):
    steps = step * np.eye(len(x))
    return np.array([function(x + h) - function(x - h) for h in steps]) / (2 * step)


def build(sources, X, targets, g, C, alpha, cuts=(), margins=None, **options):
    """With `cuts`, the rows are shards that begin there."""
    dataset, terms = as_dataset(X), []
    runs = slices([0, *cuts, dataset.n_rows])
    rows = LocalShards([WeightedRows(dataset.take_rows(run), targets.weights[run]) for run in runs])
    for source in sources:
        binding = source._bind(select_columns(source, dataset), rows, targets.component_offsets[-1])
        source._damp(binding, LocalShards([targets.weights[run] for run in runs]), 0)
        terms.append(Term(binding.family, binding.data, Regularizer(g, alpha, C)))
    return Objective(
        terms, LocalShards([targets.take(run) for run in runs]), SoftmaxLoss(g, margins), **options
    )


def check_gradient(objective):
    """Through all that the solvers see, the redundant variables included."""
    problem = Preconditioned(objective)
    size = len(problem.to_variables(np.zeros(objective.size)))
    theta, gradient = np.random.default_rng(1).normal(size=size) / 3, np.empty(size)
    expected = numerical_gradient(lambda t: problem(t, gradient).value, theta)
    problem(theta, gradient)
    np.testing.assert_allclose(gradient, expected, rtol=2e-6, atol=2e-6)
    assert (problem.scaling(theta) > 0).all()


def blanked(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def documents(**settings):
    """`corpus`, as strings."""
    X, y = corpus(**settings)
    rows = X.toarray().astype(int)
    return [" ".join(f"w{v}" for v in np.repeat(np.arange(len(row)), row)) for row in rows], y


def tagged(n_rows=600, n_words=400, n_labels=40, labels_a_row=1, length=12, seed=0):
    """Word counts, and a 0/1 array of skewed labels. Each label has a few words of its own.

    With `labels_a_row=1` each row has just one label, and each label a row. With more, some rows
    have none.
    """
    rng, shares = np.random.default_rng(seed), 1 / np.arange(3, n_labels + 3)
    drawn = rng.choice(n_labels, (n_rows, labels_a_row), p=shares / shares.sum())
    drawn[:n_labels, 0] = np.arange(min(n_labels, n_rows))
    own, zipf = (
        np.random.default_rng(0).integers(n_words, size=(n_labels, 6)),
        1 / np.arange(1, n_words + 1),
    )
    rows = np.repeat(np.arange(n_rows), rng.poisson(length, n_rows) + 1)
    labels = drawn[rows, rng.integers(labels_a_row, size=len(rows))]
    has_label = (rng.random(n_rows) < 0.9) | (labels_a_row == 1)
    words = np.where(
        (rng.random(len(rows)) < 0.35) & has_label[rows],
        own[labels, rng.integers(6, size=len(rows))],
        rng.choice(n_words, len(rows), p=zipf / zipf.sum()),
    )
    Y = np.zeros((n_rows, n_labels), np.int8)
    Y[np.arange(n_rows)[:, None], drawn] = has_label[:, None]
    entries = np.ones(len(rows)), (rows.astype(np.int32), words.astype(np.int32))
    return sparse.csr_array(entries, shape=(n_rows, n_words)), Y


def as_texts(X):
    """A string for each row of sparse counts."""
    rows = np.split(X.indices.repeat(X.data.astype(int)), np.cumsum(X.sum(axis=1), dtype=int)[:-1])
    return [" ".join(f"w{v}" for v in row) for row in rows]


def peak(job):
    """The job's result, and the most bytes that it held."""
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
