"""At the corners of its settings the model is one of scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.preprocessing import normalize

from djcore import JointDensityClassifier, LogLinearClassifier

from .helpers import corpus

pytestmark = pytest.mark.parametrize("n_classes", [2, 3])
both_solvers = pytest.mark.parametrize("solver", ["scipy", "native"])


def exact_logistic(C, **settings):
    return LogisticRegression(C=C, solver="newton-cg", tol=1e-10, max_iter=1000, **settings)


def weights_for(y):
    return np.random.default_rng(0).uniform(0.2, 3, len(y))


@pytest.mark.parametrize("alpha", [0.01, 1])
@pytest.mark.parametrize(
    ("source", "peer"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)]
)
def test_naive_bayes(source, peer, alpha, n_classes):
    X, y = corpus(n_classes=n_classes)
    ours = JointDensityClassifier(source, generative_weight=1, C=np.inf, alpha=alpha)
    ours.fit(X, y, weights_for(y))
    theirs = peer(alpha=alpha).fit(X, y, weights_for(y))
    new, _ = corpus(seed=1)
    assert ours.n_iter_ == 1
    assert_allclose(np.log(ours.sources_[0].mean_), theirs.feature_log_prob_, rtol=1e-11)
    assert_allclose(np.log(ours.weights_), theirs.class_log_prior_, rtol=1e-11)
    assert_allclose(ours.predict_log_proba(new), theirs.predict_log_proba(new), atol=1e-10)


@both_solvers
def test_bernoulli_is_logistic_regression(solver, n_classes):
    X, y = corpus(n_classes=n_classes)
    ours = JointDensityClassifier("bernoulli", generative_weight=0, C=0.5, solver=solver, tol=1e-12)
    theirs = exact_logistic(1 if n_classes == 2 else 0.5).fit(X > 0, y)
    new, _ = corpus(seed=1)
    assert_allclose(ours.fit(X, y).predict_proba(new), theirs.predict_proba(new > 0), atol=1e-5)


@both_solvers
def test_multinomial_is_logistic_regression_with_many_words(solver, n_classes):
    X, y = corpus(n_classes=n_classes)
    X, new = normalize(X), normalize(corpus(seed=1)[0])
    ours = JointDensityClassifier(generative_weight=0, C=3, solver=solver, tol=1e-12, max_iter=5000)
    theirs = exact_logistic(6 if n_classes == 2 else 3).fit(X, y)
    assert_allclose(ours.fit(X, y).predict_proba(new), theirs.predict_proba(new), atol=1e-4)


@both_solvers
def test_log_linear(solver, n_classes):
    X, y = corpus(n_classes=n_classes)
    shared = {"class_weight": {0: 3}}
    ours = LogLinearClassifier(0.3, solver=solver, tol=1e-13, **shared).fit(X, y, weights_for(y))
    theirs = exact_logistic(0.3, **shared).fit(X, y, weights_for(y))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    log_loss = -theirs.predict_log_proba(X)[np.arange(len(y)), y]
    loss = (weights_for(y) * np.where(y == 0, 3, 1)) @ log_loss + (theirs.coef_**2).sum() / 0.6
    assert ours.history_[-1] == pytest.approx(loss, rel=1e-8)


@both_solvers
def test_log_linear_on_unscaled_tables(solver, n_classes):
    X, y = (load_breast_cancer if n_classes == 2 else load_wine)(return_X_y=True)
    ours = LogLinearClassifier(solver=solver, tol=1e-12, max_iter=2000).fit(X, y)
    assert_allclose(ours.predict_proba(X), exact_logistic(1).fit(X, y).predict_proba(X), atol=1e-4)
