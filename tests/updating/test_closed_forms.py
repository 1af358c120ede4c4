"""With `generative_weight=1` and no penalty, a stream adds the rows' statistics exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

from djcore import JointDensityClassifier, Mixture
from djcore.sources import Gaussian, Text
from djcore.text import Vectorizer

from .cases import N_CLASSES, data, streamed

CUTS = [0, 1, 3, 50, 51, 350, 600]


def generative(sources, alpha=0.5, **settings):
    return JointDensityClassifier(sources, generative_weight=1, C=np.inf, alpha=alpha, **settings)


@pytest.mark.parametrize(
    ("source", "peer"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)]
)
def test_naive_bayes_partial_fit(source, peer):
    (X, y, X_test, _), weights = data("counts"), np.random.default_rng(0).uniform(0.5, 2, 600)
    ours, theirs = generative(source), peer(alpha=0.5)
    for rows in map(slice, CUTS, CUTS[1:]):
        ours.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        theirs.partial_fit(X[rows], y[rows], range(N_CLASSES), weights[rows])
    assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(X_test), atol=1e-6)


def test_new_words_give_naive_bayes_over_the_whole_vocabulary():
    X, y, X_test, _ = data("texts")
    ours = streamed(generative(Text(vectorizer=Vectorizer(counts=True))), X, y, CUTS)
    counter = CountVectorizer().fit(X)
    theirs = MultinomialNB(alpha=0.5).fit(counter.transform(X), y)
    assert_allclose(
        ours.predict_proba(X_test), theirs.predict_proba(counter.transform(X_test)), atol=1e-5
    )


def test_new_categories_give_categorical_naive_bayes():
    X, y, *_ = data("codes")
    codes = X.map(lambda value: int(value[1:]))
    ours, theirs = streamed(generative("categorical"), X, y, CUTS), CategoricalNB(alpha=0.5)
    assert_allclose(ours.predict_proba(X), theirs.fit(codes, y).predict_proba(codes), atol=1e-6)


def test_half_life_is_a_weight_for_each_batch():
    X, y, X_test, _ = data("counts")
    ours = streamed(generative("multinomial", half_life=200), X, y, [0, 200, 400, 600])
    theirs = MultinomialNB(alpha=0.5).fit(X, y, np.repeat([0.25, 0.5, 1], 200))
    assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(X_test), atol=1e-6)


@pytest.mark.parametrize("covariance", ["diag", "tied", "full"])
def test_gaussians_have_the_rows_moments(covariance):
    X, y, *_ = data("reals")
    (source,) = streamed(generative(Gaussian(covariance=covariance), 0), X, y, CUTS).sources_
    parts = [X[y == k] for k in range(N_CLASSES)]
    full = np.array([np.cov(part.T, bias=True) for part in parts])
    tied = np.average(full, axis=0, weights=np.bincount(y))
    expected = {"diag": full.diagonal(axis1=1, axis2=2), "tied": tied, "full": full}[covariance]
    assert_allclose(source.mean_, [part.mean(axis=0) for part in parts], atol=1e-6)
    assert_allclose(source.covariance_, expected, atol=1e-5)


# Poisson's pseudo-rows have the rates of the stream's first rows, and not those of all.
@pytest.mark.parametrize(
    ("source", "alpha"), [("multinomial", 1), ("bernoulli", 1), ("poisson", 1e-6)]
)
def test_a_mixture_of_one_component_is_a_whole_fit(source, alpha):
    X, y, *_ = data("counts")
    ours = streamed(Mixture(source, alpha=alpha), X, y, CUTS)
    whole = Mixture(source, alpha=alpha).fit(X)
    assert_allclose(ours.sources_[0].mean_, whole.sources_[0].mean_, 1e-5, 1e-8)
