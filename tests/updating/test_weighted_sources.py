"""`partial_fit` where sources are trained apart and weighted."""

import functools

import numpy as np
import pandas as pd
import pytest

import djcore
from djcore import JointDensityClassifier
from djcore.sources import Categorical, Embedding, Gaussian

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


@pytest.mark.parametrize("useful", ["numbers", "vector"])
def test_every_group_learns_a_new_class(useful):
    def rows(classes, seed):
        rng, y = np.random.default_rng(seed), np.resize(classes, 300)
        cells = {name: rng.normal(size=(300, 3)) for name in ("numbers", "vector")}
        cells[useful] += 5 * np.eye(3)[y]
        return pd.DataFrame(cells["numbers"], columns=list("abc")).assign(
            vector=list(cells["vector"])
        ), y

    model = JointDensityClassifier([Gaussian(list("abc")), Embedding("vector")])
    model.fit(*rows([0, 1], 0)).partial_fit(*rows([2], 1))
    assert model.n_iter_ > 0
    assert model.score(*rows([0, 1, 2], 2)) > 0.95


@pytest.mark.parametrize("useful", ["number", "vector"])
def test_every_group_follows_a_drift(useful):
    def rows(sign, seed):
        rng, y = np.random.default_rng(seed), np.arange(400) % 2
        cells = {name: rng.normal(size=400) for name in ("number", "vector")}
        cells[useful] += sign * (4 * y - 2)
        return pd.DataFrame(cells).assign(vector=list(cells["vector"][:, None])), y

    model = JointDensityClassifier([Gaussian("number"), Embedding("vector")], half_life=100)
    model.fit(*rows(1, 0))
    for seed in (1, 2, 3):
        model.partial_fit(*rows(-1, seed))
    # The best rule is right on 97.7%.
    assert model.score(*rows(-1, 4)) > 0.94


@pytest.mark.parametrize("distance", [2.5, 5])
def test_new_classes_of_vectors_keep_old_ones_that_lie_apart(distance, tmp_path):
    def rows(classes, seed):
        y = np.resize(classes, 400)
        return np.random.default_rng(seed).normal(size=(400, 5)) + distance * np.eye(5)[y], y

    model = JointDensityClassifier(Embedding()).fit(*rows([0, 1], 0))
    for new in (2, 3, 4):
        djcore.save(model, tmp_path / "model")
        model = djcore.load(tmp_path / "model").partial_fit(*rows([new], new))
        X, y = rows(range(new + 1), 9)
        # The best rule takes the largest coordinate.
        assert model.score(X, y) > np.mean(X[:, : new + 1].argmax(axis=1) == y) - 0.04


def test_caps_apply_to_the_first_batch():
    sources = [TEXT, Categorical(NOISE), NUMBERS]
    capped, loose, free = (
        JointDensityClassifier(sources, max_features=cap).partial_fit(X, Y)
        for cap in (2, 10**9, None)
    )
    assert len(capped.sources_[0].vectorizer_.vocabulary_) == 2
    assert {len(values) for values in capped.sources_[1].categories_} == {2}
    assert held_out_loss(loose) == pytest.approx(held_out_loss(free), abs=0.02)
