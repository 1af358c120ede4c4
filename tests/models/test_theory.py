"""The links that docs/internals/derivation.md draws."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

from djcore import JointDensityClassifier

from ..helpers import corpus


def test_one_component_a_class_is_a_generalised_linear_model():
    X, y = corpus()
    model = JointDensityClassifier("poisson").fit(X, y)
    rates = model.sources_[0].mean_
    B, intercept = np.log(rates).T, np.log(model.weights_) - rates.sum(axis=1)
    assert_allclose(model.predict_proba(X), softmax(X @ B + intercept, axis=1), atol=1e-12)


def test_the_conditional_optimum_matches_the_datas_moments_as_a_glm_does():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 500)
    X = rng.poisson(rng.uniform(1, 3, (3, 4))[y] * rng.gamma(2, size=(500, 1)))

    def mismatch(g):
        model = JointDensityClassifier("poisson", generative_weight=g, C=np.inf, tol=1e-14)
        residuals = np.eye(3)[y] - model.fit(X, y).predict_proba(X)
        return np.abs(np.c_[X, np.ones(500)].T @ residuals).max()

    assert mismatch(0) < 1e-3 and mismatch(1) > 1


def test_the_posterior_is_the_sigmoid_of_the_maximum_entropy_discriminant():
    X, y = corpus(n_classes=2)
    model = JointDensityClassifier(n_components=2, random_state=0).fit(X, y)
    scores = X @ np.log(model.sources_[0].mean_).T + np.log(model.weights_)
    discriminant = logsumexp(scores[:, 2:], axis=1) - logsumexp(scores[:, :2], axis=1)
    assert_allclose(model.decision_function(X), discriminant, atol=1e-10)
    assert_allclose(model.predict_proba(X)[:, 1], expit(discriminant), atol=1e-12)


def test_the_conditional_likelihood_leaves_the_density_open():
    """From two starts it ends at one classifier, with two densities; a generative term fixes it."""
    X, y = corpus(n_words=30)
    for g, fixed in ((0, False), (0.01, True)):
        settings = {"generative_weight": g, "C": 1, "alpha": 1, "tol": 1e-13}
        cold = JointDensityClassifier("bernoulli", **settings).fit(X, y)
        warm = JointDensityClassifier("bernoulli", generative_weight=0.01, C=1, alpha=100)
        warm.fit(X, y).set_params(warm_start=True)
        warm.set_params(**settings).fit(X, y)
        assert_allclose(warm.predict_proba(X), cold.predict_proba(X), atol=1e-4)
        difference = np.abs(warm.score_samples(X) - cold.score_samples(X)).mean()
        assert difference < 1e-3 if fixed else difference > 1
