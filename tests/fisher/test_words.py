"""`FisherKernelClassifier` on text: its word features, its hinge, and empty rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import djcore
from bench import datasets
from djcore import HMM, FisherFeatures, FisherKernelClassifier, Mixture, fisher_scores
from djcore.fisher._base import classifier_features

from ..helpers import assert_probabilities, corpus, real_data


def classifier(n_topics=1, sources="multinomial", **settings):
    density = Mixture(sources, n_components=n_topics, random_state=0)
    return FisherKernelClassifier(density, **settings)


def features(model, X):
    return classifier_features(model._feature_maps, X, model._normalize, np.inf).dense()


@pytest.mark.parametrize(("scale", "power", "smoothing"), [(1, 0.8, 2), (0.3, 1, 30)])
def test_the_features_are_the_models_scores_without_their_dense_term(scale, power, smoothing):
    X, y = corpus(length=8)
    X = X * scale
    model = classifier(3, pooled_weight=0.7).fit(X, y)
    density, (n_rows, n_words) = model.models_[0], X.shape
    R, topics = density.component_proba(X), density.sources_[0].mean_
    scores = fisher_scores(density, X).toarray()[:, :-3].reshape(n_rows, 3, n_words)
    scores += X.sum(axis=1).A[..., None] * R[..., None] * topics
    scores *= X.toarray()[:, None] > 0
    information = density.weights_[:, None] * (topics + smoothing / np.count_nonzero(X.sum(axis=0)))
    pooled = (scores.sum(axis=1) / np.sqrt(information.sum(axis=0))) ** power
    likely = 0.05 * R.max(axis=1, keepdims=True) <= R
    own = ((scores * likely[..., None] / np.sqrt(information)) ** power).reshape(n_rows, -1)
    assert likely.sum(axis=1).max() > 1 and not likely.all()
    expected = np.c_[np.sqrt(0.7) * normalize(pooled), np.sqrt(0.3) * normalize(own)]
    assert_allclose(features(model, X), expected, atol=1e-6)
    alone = model.set_params(pooled_weight=0).fit(X, y)
    assert_allclose(features(alone, X), normalize(own), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("n_topics", [1, 8])
def test_the_default_keeps_up_with_linear_svc(n_classes, n_topics):
    X, y = corpus(1500, 2000, n_classes, length=40)
    model = classifier(n_topics).fit(X[:600], y[:600])
    peer = LinearSVC().fit(normalize(X[:600].sqrt()), y[:600])
    accuracy, P = model.score(X[600:], y[600:]), model.predict_proba(X[600:])
    assert (model.information_, model.loss_, model.converged_) == ("words", "squared_hinge", True)
    assert accuracy > peer.score(normalize(X[600:].sqrt()), y[600:]) - 0.02
    assert_probabilities(P, n_classes)
    assert P.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("n_topics", "allowance"), [(1, 0.007), (8, 0.015)])
def test_r8(n_topics, allowance):
    X, y, *test = real_data(datasets.vectors, "r8")
    peer = LinearSVC().fit(X, y).score(*test)
    assert classifier(n_topics).fit(X, y).score(*test) > peer - allowance


@pytest.mark.parametrize(
    ("settings", "information", "loss"),
    [
        ({"C": 1}, "words", "log"),
        ({"kernel": "poly"}, "words", "log"),
        ({"C": 1, "loss": "squared_hinge"}, "words", "squared_hinge"),
        ({"fit_on": "each"}, "words", "squared_hinge"),
        ({"information": "complete"}, "complete", "log"),
        ({"normalize": False}, "complete", "log"),
    ],
)
def test_settings_and_storage(settings, information, loss, tmp_path):
    X, y = corpus(200, length=60)
    model = classifier(2, **settings).fit(X[:150], y[:150])
    assert (model.information_, model.loss_) == (information, loss)
    assert information == "complete" or model.score(X[150:], y[150:]) > 0.8
    djcore.save(model, tmp_path / "model.djcore")
    for other in (djcore.load(tmp_path / "model.djcore"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))
    assert_allclose(model.predict_proba(X[:9].toarray()), model.predict_proba(X[:9]), atol=1e-6)


def test_weights_are_copies_and_threads_change_no_bit():
    (X, y), weights = corpus(300), np.arange(300) % 4
    rows = np.repeat(np.arange(300), weights)[::-1]
    weighted = classifier(tol=1e-7, max_iter=5000, n_jobs=1).fit(X, y, weights)
    copied = clone(weighted).fit(X[rows], y[rows])
    assert_allclose(weighted.predict_proba(X), copied.predict_proba(X), atol=2e-3)
    threaded = clone(weighted).set_params(n_jobs=3).fit(X, y, weights)
    assert_array_equal(weighted.predict_proba(X), threaded.predict_proba(X))


def test_texts_missing_counts_and_a_frozen_model():
    texts = [f"{a} {b} news" for a in ("goal", "match", "vote", "law") for b in ("today", "late")]
    model = classifier(2, "text").fit([*texts, "", None], [0] * 4 + [1] * 4 + [0, 1])
    assert model.predict(["a goal", "the vote"]).tolist() == [0, 1]
    assert_allclose(model.decision_function(["", None, "unseen"]), model.intercept_[0])
    X, y = corpus()
    gapped = X.astype(float)
    gapped.data[::9] = np.nan
    frozen = FisherKernelClassifier(FrozenEstimator(Mixture().fit(X))).fit(gapped, y)
    assert frozen.loss_ == "squared_hinge" and frozen.score(X, y) > 0.9


@pytest.mark.parametrize("n_topics", [1, 3])
@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
def test_an_empty_row_stays_zero(n_topics, form):
    X, y = corpus()
    X, empty = form(X.toarray()), form(np.zeros((1, X.shape[1])))
    density = Mixture(n_components=n_topics, random_state=0)
    for information in ("auto", "diagonal", "identity"):
        found = FisherFeatures(density, information=information, power=0.5, normalize=True)
        assert abs(found.fit(X).transform(empty)).sum() == 0
    for settings in ({}, {"C": 1}, {"normalize": True}):
        model = FisherKernelClassifier(density, **settings).fit(X, y)
        assert not features(model, empty).any()
        assert_allclose(model.decision_function(empty)[0], model.intercept_)


@pytest.mark.parametrize("source", ["gaussian", "categorical", "poisson", "bernoulli"])
def test_a_row_with_nothing_observed_stays_zero(source):
    X = np.random.default_rng(0).poisson(1, (60, 3)).astype(float)
    found = FisherFeatures(Mixture(source, n_components=2, random_state=0), normalize=True).fit(X)
    assert not found.transform([[np.nan] * 3]).any() and found.transform([[0, 0, 0]]).any()


def test_a_sequence_with_no_known_letter_stays_zero():
    found = FisherFeatures(HMM(random_state=0), normalize=True).fit(["ACGTTGCA", "GGCATT"])
    assert not found.transform(["", "NNN"]).any()


def test_errors_name_the_cause():
    X, y = corpus()
    for settings, cause in (
        ({"loss": "hinge"}, "loss"),
        ({"pooled_weight": 2}, "pooled_weight"),
        ({"pooled_weight": 0.5, "information": "complete"}, "pooled_weight needs"),
        ({"loss": "squared_hinge", "kernel": "rbf"}, "kernel and gamma"),
    ):
        with pytest.raises(ValueError, match=cause):
            classifier(**settings).fit(X, y)
