"""At the corners of its settings the model is one of scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.preprocessing import normalize, scale

from djcore import JointDensityClassifier, LogLinearClassifier
from djcore._sklearn import logistic_regression
from djcore.sources import Gaussian

from ..helpers import corpus

pytestmark = pytest.mark.parametrize("n_classes", [2, 3])
both_solvers = pytest.mark.parametrize("solver", ["scipy", "native"])


def exact_logistic(C, **settings):
    return logistic_regression(C=C, solver="newton-cg", tol=1e-10, max_iter=1000, **settings)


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


def table(n_classes):
    X, y = load_wine(return_X_y=True)
    return X[y < n_classes], y[y < n_classes]


def generative(source, alpha=0):
    return JointDensityClassifier(source, generative_weight=1, C=np.inf, alpha=alpha)


def test_categorical_naive_bayes(n_classes):
    X, y = table(n_classes)
    X = stats.rankdata(X, axis=0, method="ordinal") % [2, 3, 4, 5, 6, 7, 2, 3, 4, 5, 6, 7, 30]
    ours = generative("categorical", 0.3).fit(X, y, weights_for(y))
    theirs = CategoricalNB(alpha=0.3).fit(X, y, weights_for(y))
    assert_allclose(np.log(ours.sources_[0].mean_), np.hstack(theirs.feature_log_prob_))
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), rtol=1e-12)


def test_gaussian_naive_bayes(n_classes):
    X, y = table(n_classes)
    ours = generative("gaussian").fit(X, y, weights_for(y))
    theirs = GaussianNB(var_smoothing=0).fit(X, y, weights_for(y))
    assert_allclose(ours.sources_[0].mean_, theirs.theta_, rtol=1e-10)
    assert_allclose(ours.sources_[0].covariance_, theirs.var_, rtol=1e-10)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), rtol=1e-10)


def test_linear_discriminant_analysis(n_classes):
    X, y = table(n_classes)
    ours = generative(Gaussian(covariance="tied")).fit(X, y)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(ours.sources_[0].covariance_, theirs.covariance_, rtol=1e-8)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


def test_quadratic_discriminant_analysis(n_classes):
    """From SciPy, since scikit-learn's divisor depends on its version."""
    X, y = table(n_classes)
    joint = [
        np.log(len(own) / len(X))
        + stats.multivariate_normal(own.mean(axis=0), np.cov(own.T, bias=True)).logpdf(X)
        for own in (X[y == k] for k in range(n_classes))
    ]
    ours = generative(Gaussian(covariance="full")).fit(X, y)
    assert_allclose(ours.predict_joint_log_proba(X), np.transpose(joint), rtol=1e-8)
    assert_allclose(ours.predict_log_proba(X), log_softmax(np.transpose(joint), axis=1), atol=1e-6)


def test_alpha_adds_rows_with_the_pooled_statistics(n_classes):
    X, y = table(n_classes)
    copies = np.tile(X, (n_classes, 1)), np.arange(n_classes).repeat(len(X))
    weights = np.r_[np.ones(len(X)), np.full(len(copies[1]), 7 / len(X))]
    for source in ("gaussian", "poisson", Gaussian(covariance="full"), Gaussian(covariance="tied")):
        (ours,) = generative(source, 7).fit(X, y).sources_
        (padded,) = (
            generative(source).fit(np.r_[X, copies[0]], np.r_[y, copies[1]], weights).sources_
        )
        assert_allclose(ours.mean_, padded.mean_)
        assert_allclose(getattr(ours, "covariance_", 0), getattr(padded, "covariance_", 0))


@both_solvers
@pytest.mark.parametrize("covariance", ["tied", np.arange(1.0, 14)], ids=["tied", "fixed"])
def test_discriminative_lda_is_logistic_regression(solver, covariance, n_classes):
    X, y = table(n_classes)
    X = 5 + 3 * scale(X)
    ours = JointDensityClassifier(
        Gaussian(covariance=covariance), generative_weight=0, C=0.1, solver=solver, tol=1e-13
    )
    theirs = exact_logistic(0.2 if n_classes == 2 else 0.1).fit(scale(X), y)
    assert_allclose(ours.fit(X, y).predict_proba(X), theirs.predict_proba(scale(X)), atol=1e-5)
