"""Scores, information and kernels, for every source and against independent truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture

from djcore import (
    HMM,
    FisherFeatures,
    JointDensityClassifier,
    Mixture,
    ProfileHMM,
    fisher_kernel,
    fisher_scores,
)
from djcore._linalg import lazy_matrix as parts
from djcore.fisher import _densities
from djcore.sequences import encode
from djcore.sources import Categorical, Gaussian, Poisson

from ..helpers import blanked, corpus, numerical_gradient
from ..sources.test_sources import CASES, fitted, rows

INFORMATIONS = ["identity", "diagonal", "complete", "empirical"]


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def differences(model, X, method="score_samples"):
    def function(theta):
        return getattr(model.with_parameters(theta), method)(X)

    return numerical_gradient(function, model.parameters_).T


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(
    ("target", "method"), [("density", "score_samples"), ("log_odds", "decision_function")]
)
def test_scores_are_the_gradient(case, missing, target, method):
    model, X = fitted(case), blanked(rows(case, 10, seed=1)[0], missing)
    U = fisher_scores(model, X, target=target)
    assert_allclose(U.toarray(), differences(model, X, method), atol=2e-7, rtol=1e-6)


def test_with_parameters_is_a_new_model(case):
    model, X = fitted(case), rows(case, 10)[0]
    before, theta = model.score_samples(X), model.parameters_
    assert_allclose(model.with_parameters(theta).score_samples(X), before, rtol=1e-10)
    moved = theta + np.random.default_rng(0).normal(size=len(theta)) / 10
    assert_allclose(model.with_parameters(moved).parameters_, moved, atol=1e-9)
    assert_array_equal(model.score_samples(X), before)
    for bad in (theta[1:], theta * np.nan):
        with pytest.raises(ValueError, match=f"{len(theta)} finite numbers"):
            model.with_parameters(bad)


def test_scores_have_mean_zero(case):
    model = fitted(case)
    U = fisher_scores(model, model.sample(20_000, random_state=0)[0]).toarray()
    assert (np.abs(U.mean(axis=0)) <= 4.5 * U.std(axis=0) / np.sqrt(len(U))).all()


@pytest.mark.slow
def test_one_components_information_is_exact(case):
    model = Mixture(case.source).fit(X := rows(case, 100)[0])
    sample = model.sample(200_000, random_state=0)[0]
    U, V = (fisher_scores(model, Z).toarray() for Z in (sample, X[::10]))
    information = U.T @ U / len(U)
    scale = np.abs(exact := V @ np.linalg.pinv(information, 1e-9) @ V.T).max()
    assert_allclose(fisher_kernel(model, X[::10], information="complete"), exact, atol=0.03 * scale)
    assert_allclose(fisher_kernel(model, X[::10], reference=sample), exact, atol=1e-8 * scale)
    assert_allclose(model._information_diagonal(), information.diagonal(), rtol=0.04, atol=1e-12)


def test_distant_components_information_is_complete():
    """Where the component is never in doubt, taking it as seen changes nothing."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2)) @ [[1, 0.6], [0, 1]] + 40 * (rng.random((400, 1)) < 0.25)
    for covariance in ("diag", "tied", "full"):
        model = Mixture(Gaussian(covariance=covariance), n_components=2, alpha=0, random_state=0)
        sample = model.fit(X).sample(200_000, random_state=0)[0]
        K = fisher_kernel(model, X[:20])
        assert_allclose(K, fisher_kernel(model, X[:20], reference=sample), atol=0.03 * K.max())
        U = fisher_scores(model, sample).toarray()
        assert_allclose(model._information_diagonal(), (U**2).mean(axis=0), rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("information", INFORMATIONS)
def test_kernels_features_and_missing_values(case, information):
    model, X = fitted(case), blanked(rows(case, 12, seed=2)[0], 0.2)
    K = fisher_kernel(model, X, information=information)
    assert_array_equal(K, K.T)
    assert np.linalg.eigvalsh(K)[0] > -1e-10 * K.max()
    tolerance = {"atol": 1e-9 * K.max()}
    assert_allclose(
        fisher_kernel(model, X[:3], X[5:], information=information), K[:3, 5:], **tolerance
    )
    for form in (np.asarray, sparse.csr_array):
        features = FisherFeatures(FrozenEstimator(model), information=information)
        F = features.fit_transform(form(X))
        assert sparse.issparse(F) == (form is not np.asarray)
        assert_allclose(sparse.csr_array(F @ F.T).toarray(), K, **tolerance)
    if information in ("identity", "diagonal"):
        U = fisher_scores(model, X).toarray()
        scale = 1 if information == "identity" else model._information_diagonal()
        assert_allclose(K, U / scale @ U.T, **tolerance)


def test_closed_form_for_independent_letters():
    rng = np.random.default_rng(0)
    X = encode(["".join(rng.choice(list("ACGT"), 9, p=[0.1, 0.2, 0.3, 0.4])) for _ in range(90)])
    model = Mixture("categorical").fit(X)
    theta = model.sources_[0].mean_.reshape(9, 4)[np.arange(9), X.astype(int)]
    expected = ((X[:, None] == X[None]) / theta[:, None] - 1).sum(axis=2)
    assert_allclose(fisher_kernel(model, X), expected, atol=1e-10)


def test_the_weights_score_is_posterior_less_prior():
    X, _ = corpus()
    model = Mixture(n_components=3, random_state=0).fit(X)
    expected = model.component_proba(X) - model.weights_
    assert_allclose(fisher_scores(model, X).toarray()[:, -3:], expected, atol=1e-12)


@pytest.mark.slow
def test_merged_columns_and_single_precision():
    X, y = corpus(n_rows=12, n_words=40, length=6)
    for source in ("multinomial", "bernoulli", "poisson"):
        model = JointDensityClassifier(source).fit(X.astype(np.float32), y)
        new = corpus(n_rows=6, n_words=40, seed=1)[0]
        assert len(model.sources_[0]._fitted.family.pooled) < 40
        assert_allclose(fisher_scores(model, new).toarray(), differences(model, new), atol=1e-6)


def test_mixed_sources_on_a_frame():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=60),
            "b": rng.choice(["x", "y", None], 60),
            "c": rng.poisson(2, 60),
            "same": 1.0,
            "none": None,
        }
    )
    sources = [Gaussian("a"), Categorical("b"), Poisson("c"), Gaussian("same"), Categorical("none")]
    model = Mixture(sources, n_components=2, random_state=0).fit(X)
    U = fisher_scores(model, X.iloc[:, ::-1]).toarray()
    assert_allclose(U, differences(model, X), atol=1e-6)
    assert np.isfinite(fisher_kernel(model, X)).all()


@pytest.mark.parametrize("model", [HMM(3), ProfileHMM(5, n_components=2, alphabet="dna")])
@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_sequence_models(model, monkeypatch):
    X = ["ACGTTG", "acgu", "", "GGGNCA", "TTTTACG", "ACGTAC"]
    model.set_params(random_state=0).fit(X)
    U = fisher_scores(model, X).toarray()
    assert_allclose(U, differences(model, X), atol=1e-6)
    F = FisherFeatures(FrozenEstimator(model)).fit_transform(X)
    monkeypatch.setattr(_densities, "_MAX_EAGER_ENTRIES", 1)
    assert_allclose(fisher_kernel(model, X), F @ F.T, atol=1e-9)
    with pytest.raises(ValueError, match="6"):
        fisher_scores(model, [*X, "A!"])


@pytest.mark.slow
@pytest.mark.parametrize("kept", [0, 1 << 25])
def test_the_operator_is_its_array(case, kept, monkeypatch):
    monkeypatch.setattr(parts, "_MAX_CACHED_ENTRIES", kept)
    rng, X = np.random.default_rng(0), blanked(rows(case, 15)[0], 0.1)
    U = fisher_scores(fitted(case), X)
    A = U.toarray()
    assert isinstance(U, LinearOperator)
    for width in ((), (1,), (6,)):
        v, w = rng.normal(size=(A.shape[1], *width)), rng.normal(size=(len(A), *width))
        assert_allclose(U.T @ w, A.T @ w, atol=1e-9)
        assert_allclose(U @ v, A @ v, atol=1e-9)
    for key in (slice(3, 9), slice(None, None, -2), [4, 4, -1], X[:, 0] > 0, slice(0, 0)):
        assert_allclose(U[key].toarray(), A[key], atol=1e-12)
    assert_allclose(U[7, :].toarray(), A[[7]], atol=1e-12)


def test_top_kernel():
    X, y = corpus(n_rows=40, n_words=20, n_classes=2)
    model = JointDensityClassifier().fit(X, y)
    U, odds = fisher_scores(model, X, target="log_odds").toarray(), model.decision_function(X)
    K = fisher_kernel(model, X, information="identity", target="log_odds")
    assert_allclose(K, U @ U.T + np.outer(odds, odds), atol=1e-8)
    for other in (Mixture().fit(X), JointDensityClassifier().fit(*corpus(n_words=20))):
        with pytest.raises(ValueError, match="two classes"):
            fisher_scores(other, X, target="log_odds")


class Reparameterized:
    """A user's model: another's scores, in other coordinates."""

    def __init__(self, model, jacobian):
        self.model, self.jacobian = model, jacobian

    def score_gradients(self, X):
        return fisher_scores(self.model, X) @ self.jacobian

    def sample(self, n, random_state):
        return self.model.sample(n, random_state=random_state)[0]


@pytest.mark.slow
def test_full_information_ignores_the_parameterisation(case):
    model, X = fitted(case), rows(case, 5)[0]
    size = len(model.parameters_)
    jacobian = np.random.default_rng(0).normal(size=(size, size)) / 20 + np.eye(size)
    other = Reparameterized(model, jacobian * np.logspace(-4, 4, size))
    K = fisher_kernel(model, X, information="empirical")
    assert_allclose(fisher_kernel(other, X), K, atol=1e-3 * K.max())
    assert not np.allclose(fisher_kernel(other, X, information="diagonal"), K, atol=0.1)


class Exponential:
    def __init__(self, rate):
        self.parameters_ = np.array([rate])

    def with_parameters(self, theta):
        return Exponential(theta[0])

    def score_samples(self, X):
        return np.log(self.parameters_[0]) - self.parameters_[0] * np.asarray(X)


def test_a_users_model():
    X, model = [0.1, 0.7, 3.0], Exponential(2.0)
    u = 0.5 - np.array(X)
    assert_allclose(fisher_kernel(model, X), np.outer(u, u), atol=1e-8)
    assert_allclose(FisherFeatures(model).fit_transform(X)[:, 0], u / np.sqrt(np.mean(u**2)))
    with pytest.raises(ValueError, match="fisher_information"):
        fisher_kernel(model, X, information="complete")
    model.score_gradients = lambda X: sparse.csr_array(0.5 - np.array(X)[:, None])
    for information in ([0.25], [[0.25]]):
        model.fisher_information = lambda information=information: information
        assert_allclose(fisher_kernel(model, X), 4 * np.outer(u, u))
    model.score_gradients = lambda X: np.zeros(3)
    with pytest.raises(ValueError, match="a row for each"):
        fisher_scores(model, X)
    with pytest.raises(TypeError, match="score_gradients"):
        fisher_scores(object(), X)


@pytest.mark.parametrize("kind", ["diag", "spherical", "tied", "full"])
def test_scikit_learns_mixture(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 1e3, 1e-2] + [0, 5e4, 0] + 5 * (rng.random((300, 1)) < 0.5)
    X[:40] = X[0] + 1e4
    reference = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    actual = Mixture.from_sklearn(reference)
    # Both libraries lose digits to squares, with one component a million deviations away.
    assert_allclose(actual.score_samples(X[40:]), reference.score_samples(X[40:]), atol=1e-4)
    assert_allclose(actual.sources_[0].mean_, reference.means_, atol=1e-9)
    assert_array_equal(fisher_kernel(reference, X[:5]), fisher_kernel(actual, X[:5]))


@pytest.mark.slow
def test_extremes_are_finite(case):
    model, X = fitted(case), rows(case, 5)[0]
    X[0] = np.nan
    if case.source._signed:
        X[1] *= 1000
    elif case is not CASES["dirichlet"]:
        X[1], X[2] = 0, X[2] * 1000
    theta = model.parameters_
    theta[-1] = -2000
    for each in (model, model.with_parameters(theta)):
        for information in INFORMATIONS:
            K = fisher_kernel(each, X, information=information)
            assert np.isfinite(K).all() and abs(K[0, 0]) < 1e-9


def test_warnings_and_limits():
    X, y = corpus(n_words=2000)
    with pytest.warns(UserWarning, match="not identified"):
        fisher_kernel(JointDensityClassifier(generative_weight=0).fit(X, y), X)
    model = JointDensityClassifier().fit(X, y)
    with pytest.raises(ValueError, match="past the limit of 4,096"):
        fisher_kernel(model, X, information="empirical")
    with pytest.raises(ValueError, match="reference= is for"):
        fisher_kernel(model, X, information="complete", reference=X)
    with pytest.raises(ValueError, match="not fitted"):
        fisher_scores(Mixture(), X)
    with pytest.warns(UserWarning, match="too few"):
        fisher_kernel(Mixture().fit(X[:, :50]), X[:, :50], reference=X[:9, :50])
