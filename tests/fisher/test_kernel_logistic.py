import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import entr
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from djcore import KernelLogisticRegression, LogLinearClassifier
from djcore.fisher import _base_classifier


@pytest.mark.slow
@parametrize_with_checks([KernelLogisticRegression(kernel) for kernel in ("linear", "poly", "rbf")])
def test_estimator_checks(estimator, check):
    check(estimator)


def data(n_classes, n=90):
    X, y = make_classification(n, 6, n_informative=4, n_classes=n_classes, random_state=0)
    return X + 0.5, y


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("C", [0.01, 1, 300])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_dual_agrees_with_the_primal(n_classes, C, form):
    (X, y), weights = data(n_classes), np.random.default_rng(0).integers(0, 4, 90)
    settings = {"C": C, "class_weight": "balanced"}
    primal = LogLinearClassifier(tol=1e-15, **settings).fit(X, y, weights)
    dual = KernelLogisticRegression(fit_intercept=True, tol=1e-13, **settings).fit(
        form(X), y, weights
    )
    assert_allclose(dual.predict_proba(form(X)), primal.predict_proba(X), atol=2e-5)
    assert_allclose(dual.dual_coef_ @ X, primal.coef_, atol=2e-4)


def test_it_maximises_the_slides_dual():
    X, y = data(2, n=30)
    S, K = 2 * y - 1, pairwise_kernels(X, metric="rbf", gamma=0.2)

    def loss(lam):
        return (S * lam) @ K @ (S * lam) / 2 - (entr(lam) + entr(1 - lam)).sum()

    best = optimize.minimize(loss, np.full(30, 0.5), bounds=[(1e-6, 1 - 1e-6)] * 30, tol=1e-14)
    model = KernelLogisticRegression("rbf", gamma=0.2).fit(X, y)
    assert_allclose(S * model.dual_coef_[0], best.x, atol=1e-5)
    assert_allclose(model.decision_function(X), K @ model.dual_coef_[0], atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_kernels_are_scikit_learns(kernel, form, monkeypatch):
    monkeypatch.setattr(_base_classifier, "_MAX_PRIMAL_WEIGHTS", 0)
    X, y = data(3)
    X = np.hstack([X, sparse.random(90, 200, 0.02, random_state=0).toarray()])
    options = {"gamma": 1 / (X.shape[1] * X[:60].var()), "degree": 3, "filter_params": True}
    K = pairwise_kernels(X, X[:60], metric=kernel, **options)
    model = KernelLogisticRegression(kernel, degree=3).fit(form(X[:60]), y[:60])
    given = KernelLogisticRegression("precomputed").fit(K[:60], y[:60])
    assert_allclose(model.predict_proba(X[60:]), given.predict_proba(K[60:]), atol=1e-4)


def test_low_rank_past_the_budget():
    X, y = make_moons(1500, noise=0.2, random_state=0)
    exact = KernelLogisticRegression("rbf").fit(X, y)
    with pytest.warns(UserWarning, match="approximated with rank"):
        small = KernelLogisticRegression("rbf", memory=2).fit(X, y)
    assert exact.rank_ is None and 8 * 1500 * small.rank_ < 2 << 20
    assert_allclose(small.predict_proba(X), exact.predict_proba(X), atol=0.01)


def test_bad_input():
    X, y = data(2)
    K = X @ X.T
    for bad, message in [(X, "square"), (np.triu(K), "symmetric"), (-K, "semi-definite")]:
        with pytest.raises(ValueError, match=message):
            KernelLogisticRegression("precomputed").fit(bad, y)
    with pytest.raises(ValueError, match="overflows"):
        KernelLogisticRegression("poly", degree=500, gamma=10).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        KernelLogisticRegression(max_iter=1).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_unscaled_columns(n_classes):
    X, y = data(n_classes, n=400)
    X[:, 0] = 1e6 + 3e5 * X[:, 0]
    primal = LogLinearClassifier(C=100, tol=1e-14).fit(X, y)
    model = KernelLogisticRegression(C=100, fit_intercept=True).fit(X, y)
    assert_allclose(model.predict_proba(X), primal.predict_proba(X), atol=1e-3)
    with pytest.warns(ConvergenceWarning, match="Scale X"):
        KernelLogisticRegression("precomputed", C=100, fit_intercept=True).fit(X @ X.T, y)
