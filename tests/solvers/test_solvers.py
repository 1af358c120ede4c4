import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from djcore import JointDensityClassifier, LogLinearClassifier
from djcore._sklearn import logistic_regression
from djcore._solvers.lbfgs import _History

from ..helpers import corpus


def test_both_solvers_reach_one_optimum(make):
    X, y = corpus()
    X = normalize(X)
    scipy, native = (make(solver=name, C=3, warm_start=True) for name in ("scipy", "native"))
    for model in (scipy, native):
        if getattr(model, "n_components", 1) > 1:
            # A mixture has many optima, so both set out from the slope of one.
            solver = model.solver
            model.set_params(solver="native", tol=1e-6).fit(X, y).set_params(solver=solver)
        model.set_params(tol=1e-13, max_iter=3000).fit(X, y)
    assert native.history_[-1] == pytest.approx(scipy.history_[-1], abs=1e-7)
    assert_allclose(native.predict_proba(X), scipy.predict_proba(X), atol=1e-4)
    for model in (scipy, native):
        assert model.converged_ and len(model.history_) == model.n_iter_ + 1
        assert (np.diff(model.history_) <= 0).all()


def test_direction_is_that_of_dense_bfgs(pool):
    rng, n = np.random.default_rng(0), 40
    root = rng.normal(size=(n, n))
    hessian, x, trial = root @ root.T / n + 0.01 * np.eye(n), rng.normal(size=n), np.empty(n)
    history, pairs = _History(rng.uniform(0.2, 0.5, n)), []
    history.rescale(history.scaling, hessian @ x)
    for turn in range(26):
        gradient = hessian @ x
        if turn == 7:
            history.rescale(rng.uniform(0.2, 0.5, n), gradient)
        inverse = np.diag(history.scaling)
        if pairs:
            s, y = pairs[-1]
            inverse *= s @ y / (y @ inverse @ y)
        for s, y in pairs[-20:]:
            left = np.eye(n) - np.outer(s, y) / (s @ y)
            inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
        coefficients, c, slope = history.direction()
        history.step(coefficients, c, gradient, x, trial)
        assert_allclose(trial - x, -inverse @ gradient, atol=1e-9)
        assert slope == pytest.approx((trial - x) @ gradient)
        history.accept(hessian @ trial, gradient)
        pairs.append((trial - x, hessian @ (trial - x)))
        x = trial.copy()


@pytest.mark.parametrize("solver", ["scipy", "native"])
def test_float32_stops_when_rounding_hides_the_gain(make, solver):
    X, y = corpus()
    X = normalize(X)
    single = make(solver=solver, C=1, tol=0, max_iter=2000).fit(X.astype(np.float32), y)
    double = make(solver=solver, C=1, tol=1e-10, max_iter=2000).fit(X, y)
    assert single.n_iter_ < 500
    assert single.history_[-1] == pytest.approx(double.history_[-1], abs=5e-3)


@pytest.mark.parametrize("solver", ["scipy", "native"])
def test_max_iter_warns(make, solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = make(solver=solver, max_iter=2).fit(*corpus())
    assert model.n_iter_ == 2 and not model.converged_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_warm_start_resumes(make, n_classes):
    X, y = corpus(n_classes=n_classes)
    model = make(warm_start=True, tol=1e-9, max_iter=2000).fit(X, y)
    cold, loss = model.n_iter_, model.history_[-1]
    model.set_params(tol=1e-4).fit(X, y)
    assert model.history_[0] == pytest.approx(loss, abs=1e-8)
    assert model.n_iter_ == 1 < cold


@pytest.mark.parametrize("shape", [{}, {"n_classes": 4}, {"n_words": 200}])
@pytest.mark.parametrize("kind", ["multinomial", "bernoulli", "loglinear"])
def test_warm_start_on_other_data_ends_where_a_cold_one_does(kind, shape):
    def make(**settings):
        settings.update(C=1, tol=1e-12, max_iter=3000)
        if kind == "loglinear":
            return LogLinearClassifier(**settings)
        return JointDensityClassifier(kind, generative_weight=0.3, **settings)

    X, y = corpus(seed=1, **shape)
    warm = make(warm_start=True).fit(*corpus()).fit(X, y)
    assert_allclose(warm.predict_proba(X), make().fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("solver", ["scipy", "native"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("factor", "shift"), [(1e4, 0), (1, 1e4), (1e4, 1e8), (1, 5)])
def test_log_linear_with_one_badly_scaled_column(solver, dtype, container, factor, shift):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 12))
    y = (X @ rng.normal(size=(12, 3)) + rng.gumbel(size=(2000, 3))).argmax(axis=1)
    # The same problem, but for one column's penalty, which is slight among 2,000 rows.
    expected = logistic_regression(C=10, tol=1e-8, max_iter=1000).fit(X, y).predict_proba(X)
    X[:, 0] = X[:, 0] * factor + shift
    X = container(X.astype(dtype))
    model = LogLinearClassifier(10, solver=solver).fit(X, y)
    assert model.n_iter_ < 50
    assert_allclose(model.predict_proba(X), expected, atol=0.01)


def test_em_never_loses_and_agrees_with_descent():
    X, y = corpus(length=8, n_words=30)
    y[30:] = -1
    settings = {"generative_weight": 1, "alpha": 1, "unlabeled": -1, "tol": 1e-13, "max_iter": 5000}
    em = JointDensityClassifier(C=np.inf, **settings).fit(X, y)
    descent = JointDensityClassifier(C=1e12, **settings).fit(X, y)
    assert em.n_iter_ > 5 and (np.diff(em.history_) < 1e-9).all()
    assert_allclose(em.sources_[0].mean_, descent.sources_[0].mean_, atol=1e-5)


@pytest.mark.parametrize("solver", ["scipy", "native"])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("outlier", [1e3, 1e5, 1e7])
def test_log_linear_with_one_outlying_cell(solver, side, outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5))
    y = (3 * X[:, 0] + X[:, 1] + rng.logistic(size=500) > 0).astype(int)
    X[np.argmax(y == side), 0] = outlier
    model = LogLinearClassifier(solver=solver).fit(X, y)
    peer = logistic_regression(solver="newton-cholesky", tol=1e-12, max_iter=1000).fit(X, y)
    margins = peer.decision_function(X) * (2 * y - 1)
    assert model.history_[-1] < 1.01 * (np.logaddexp(0, -margins).sum() + (peer.coef_**2).sum() / 2)


def test_a_warm_start_worse_than_none_is_dropped(make):
    X, y = corpus()
    warm = make(warm_start=True).fit(X * 1e-6, y).fit(X, y)
    assert warm.history_[-1] == pytest.approx(make().fit(X, y).history_[-1], rel=0.01)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_overflowing_loss_is_an_error(make):
    X, y = corpus()
    with pytest.raises(ValueError, match="overflows"):
        make().fit(X.astype(np.float32), y, np.full(len(y), 1e39))


def test_a_warning_raised_as_an_error_keeps_the_model(make):
    X, y = corpus()
    model = make().fit(X, y)
    with pytest.raises(ConvergenceWarning):
        model.set_params(max_iter=1).fit(X[:, :50], y)
    assert model.n_features_in_ == 300
