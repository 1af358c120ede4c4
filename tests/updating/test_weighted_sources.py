"""`partial_fit` where sources are trained apart and weighted."""

import functools

import numpy as np
import pytest

from djcore import JointDensityClassifier
from djcore.sources import Categorical, Embedding

from ..models.test_source_weights import NOISE, NUMBERS, TEXT, X_TEST, Y_TEST, X, Y


def with_vectors(rows, y, seed):
    means, rng = np.random.default_rng(0).normal(size=(8, 20)), np.random.default_rng(seed)
    return rows.assign(vector=list(0.4 * means[y] + rng.normal(size=(len(y), 20))))


X, X_TEST = with_vectors(X, Y, 1), with_vectors(X_TEST, Y_TEST, 2)
SOURCES = {
    "text and numbers": [NUMBERS, TEXT],
    "text and vectors": [TEXT, Embedding("vector")],
    "vectors": [Embedding("vector")],
    "text and noise": [TEXT, Categorical(NOISE)],
    "numbers and noise": [Categorical(NOISE), NUMBERS],
}
each = pytest.mark.parametrize("sources", list(map(tuple, SOURCES.values())), ids=SOURCES)


@functools.cache
def whole_fit(sources):
    return JointDensityClassifier(sources).fit(X, Y)


def held_out_loss(model):
    return -model.predict_log_proba(X_TEST)[np.arange(len(Y_TEST)), Y_TEST].mean()


@each
def test_batches_after_a_fit_come_near_a_whole_fit(sources):
    whole = whole_fit(sources)
    model = JointDensityClassifier(sources).fit(X[:400], Y[:400])
    for first in range(400, len(Y), 400):
        model.partial_fit(X[first : first + 400], Y[first : first + 400])
    assert model.n_samples_seen_ == len(Y)
    assert model.score(X_TEST, Y_TEST) > whole.score(X_TEST, Y_TEST) - 0.035
    assert held_out_loss(model) < held_out_loss(whole) + 0.12


@each
def test_a_batch_of_one_new_class_keeps_the_old_ones(sources):
    is_new, is_tested = Y == 3, Y_TEST == 3
    whole = whole_fit(sources).predict(X_TEST) == Y_TEST
    model = JointDensityClassifier(sources).fit(X[~is_new], Y[~is_new])
    right = model.partial_fit(X[is_new], Y[is_new]).predict(X_TEST) == Y_TEST
    assert right[is_tested].mean() > whole[is_tested].mean() - 0.15
    assert right[~is_tested].mean() > whole[~is_tested].mean() - 0.06


@each
def test_a_stream_may_begin_with_one_row(sources):
    model = JointDensityClassifier(sources)
    for rows in (
        slice(0, 1),
        slice(1, 3),
        slice(3, 20),
        slice(20, 300),
        slice(300, 750),
        slice(750, None),
    ):
        model.partial_fit(X[rows], Y[rows])
    whole = whole_fit(sources)
    assert model.score(X_TEST, Y_TEST) > whole.score(X_TEST, Y_TEST) - 0.07
