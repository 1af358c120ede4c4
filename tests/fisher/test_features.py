import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from djcore import FisherFeatures, JointDensityClassifier, Mixture, fisher_kernel, fisher_scores
from djcore.fisher import _densities, _sparse

from ..helpers import corpus


@pytest.mark.slow
@parametrize_with_checks(
    [
        FisherFeatures(Mixture("gaussian", random_state=0)),
        FisherFeatures(Mixture(random_state=0), power=0.5),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(12))
def test_sparse_features_give_the_exact_kernel(seed):
    rng = np.random.default_rng(seed)
    X, _ = corpus(
        30, int(rng.choice([1, 2, 7, 64, 500])), length=int(rng.integers(1, 40)), seed=seed
    )
    X = sparse.vstack([X, 0 * X[:1]], format="csr")
    X.eliminate_zeros()
    source = ["multinomial", "bernoulli", "poisson"][seed % 3]
    model = Mixture(source, n_components=1 + seed % 4, random_state=0).fit(X)
    F = FisherFeatures(FrozenEstimator(model)).fit_transform(X)
    dense = FisherFeatures(FrozenEstimator(model)).fit_transform(X.toarray())
    K = dense @ dense.T
    assert sparse.isspmatrix_csr(F) and F.has_canonical_format
    assert_allclose((F @ F.T).toarray(), K, atol=1e-12 * K.max() + 1e-20)
    assert_allclose(fisher_kernel(model, X), K, atol=1e-12 * K.max() + 1e-12)


def test_text_is_never_dense():
    X, y = corpus(n_rows=600, n_words=40_000, length=20)
    model = JointDensityClassifier(n_components=2, random_state=0).fit(X, y)
    tracemalloc.start()
    U = fisher_scores(model, X)
    assert (U.T @ (U @ np.ones(U.shape[1]))).shape == (240_006,)
    fisher_kernel(model, X)
    F = FisherFeatures(FrozenEstimator(model)).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert F.nnz < 6 * 10 * X.nnz and peak < 0.05 * 8 * np.prod(U.shape)


@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: X.toarray()])
def test_power_and_length(form):
    X = form(corpus()[0])
    frozen = FrozenEstimator(Mixture(n_components=2, random_state=0).fit(X))
    plain, improved = (
        sparse.csr_array(FisherFeatures(frozen, **settings).fit_transform(X)).toarray()
        for settings in ({}, {"power": 0.5, "normalize": True})
    )
    roots = np.sign(plain) * np.sqrt(np.abs(plain))
    assert_allclose(improved, roots / np.linalg.norm(roots, axis=1, keepdims=True), atol=1e-14)


def test_a_rows_features_depend_on_it_alone():
    X, _ = corpus(n_rows=2000)
    features = FisherFeatures(Mixture(n_components=3, random_state=0), power=0.5).fit(X)
    F = features.transform(X).toarray()
    assert_allclose(features.transform(X[5:6]).toarray(), F[5:6], atol=1e-9)
    assert_allclose(features.transform(X[:9].toarray()), F[:9], atol=1e-9)
    copy = pickle.loads(pickle.dumps(features)).set_params(n_jobs=1)
    assert_array_equal(copy.transform(X).toarray(), F)


def test_faint_components_are_dropped_past_the_budget(monkeypatch):
    X, _ = corpus(length=8)
    features = FisherFeatures(FrozenEstimator(Mixture(n_components=8, random_state=0).fit(X)))
    exact = features.fit_transform(X)
    monkeypatch.setattr(_sparse, "_MAX_BYTES", 0)
    with pytest.warns(UserWarning, match="min_posterior=0 keeps them all"):
        F = features.fit_transform(X)
    assert F.nnz < 0.3 * exact.nnz and (F.multiply(F - exact)).nnz == 0
    assert features.set_params(min_posterior=0).fit_transform(X).nnz >= exact.nnz


def test_fit_on():
    X, y = corpus(length=80)
    labels = np.array(["all", "b", "c"])[y]
    each = FisherFeatures(Mixture(), fit_on="each").fit(X, labels)
    assert len(each.models_) == 3 and len(each.get_feature_names_out()) == 3 * 301
    for k, fit_on in enumerate([["all"], "b", "c"]):
        (model,) = FisherFeatures(Mixture(), fit_on=fit_on).fit(X, labels).models_
        assert_array_equal(model.parameters_, Mixture().fit(X[y == k]).parameters_)
        assert_array_equal(model.parameters_, each.models_[k].parameters_)
    with pytest.raises(ValueError, match="among the labels"):
        each.set_params(fit_on="d").fit(X, labels)
    assert len(each.models_) == 3
    pipeline = make_pipeline(FisherFeatures(Mixture(), power=0.5, normalize=True), LinearSVC())
    assert pipeline.fit(X[:90], y[:90]).score(X[90:], y[90:]) > 0.8


def test_fisher_vectors_of_sets(monkeypatch):
    monkeypatch.setattr(_densities, "_CHUNK_ENTRIES", 1)
    rng = np.random.default_rng(0)
    sets = [rng.normal(size=(n, 4)) + n / 300 for n in (600, 1, 0, 80)]
    gmm = GaussianMixture(3, covariance_type="diag", random_state=0).fit(np.vstack(sets))
    F = FisherFeatures(FrozenEstimator(gmm)).fit_transform(sets)
    assert not F[2].any()
    for X, vector in zip([*sets[:2], sets[3]], F[[0, 1, 3]], strict=True):
        # Sanchez, Perronnin, Mensink and Verbeek (2013).
        p, u = gmm.predict_proba(X)[:, :, None], (X[:, None] - gmm.means_) / gmm.covariances_**0.5
        own = (
            np.dstack([p * u, p * (u**2 - 1) / 2**0.5]).mean(axis=0) / gmm.weights_[:, None] ** 0.5
        )
        weights = (p.mean(axis=0)[:, 0] - gmm.weights_) / gmm.weights_**0.5
        assert_allclose(vector, np.r_[own.ravel(), weights], atol=1e-9)
    assert FisherFeatures(Mixture("gaussian")).fit_transform(sets).shape == (4, 9)


def test_precision_and_a_dense_fit():
    X = np.random.default_rng(0).normal(size=(40, 2)).astype(np.float32)
    for form in (pd.DataFrame(X), [X, X[:9]], pd.Series([X, X[:9]], [5, 7])):
        assert FisherFeatures(Mixture("gaussian")).fit_transform(form).dtype == np.float32
    X, _ = corpus(n_rows=900, n_words=10_000)
    with pytest.raises(ValueError, match="Fit them on sparse rows"):
        FisherFeatures(Mixture()).fit(X[:9].toarray()).transform(X)


@pytest.mark.parametrize("information", ["identity", "complete"])
def test_a_set_is_the_mean_of_its_rows(information):
    X = np.random.default_rng(0).normal(size=(2500, 3))
    features = FisherFeatures(
        Mixture("gaussian", n_components=3, random_state=0, tol=1e-2), information=information
    )
    features.fit(X)
    gappy = np.where(X > 1.5, np.nan, X)
    for rows in (X, X[::-2], gappy, X.round().astype(int)):
        assert_allclose(
            features.transform([rows])[0], features.transform(rows).mean(axis=0), atol=1e-10
        )
    with pytest.raises(ValueError, match="infinity"):
        features.transform([np.where(X > 1.5, np.inf, X)])
