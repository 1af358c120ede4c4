"""Dual coordinate ascent, against the objective itself, L-BFGS and scikit-learn."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from djcore import JointDensityClassifier, LogLinearClassifier
from djcore._data.targets import Targets
from djcore._solvers import lbfgs
from djcore._solvers.base import Problem
from djcore._solvers.dual_cd import DualCD, _DualState
from djcore._solvers.lbfgs import LBFGS
from djcore._solvers.monitor import Monitor
from djcore._solvers.selection import SOLVERS
from djcore.sources import Multinomial

from ..helpers import build, corpus


def text(n_classes=3, n_rows=300, seed=0, dtype=np.float64):
    X, y = corpus(n_rows, 4000, n_classes, 60, seed)
    return TfidfTransformer(sublinear_tf=True).fit_transform(X).astype(dtype), y


@pytest.fixture
def finished(monkeypatch):
    """For each fit that began with dual coordinate descent, whether that did it all."""
    found, solve = [], DualCD.solve

    def recording(*arguments):
        result = solve(*arguments)
        found.append(result.monitor.reason is not None)
        return result

    monkeypatch.setattr(DualCD, "solve", recording)
    return found


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("seed", range(12))
def test_the_recorded_losses_are_the_objectives(seed, pool):
    rng, width = np.random.default_rng(seed), (2, 3, 9, 20, 35, 70)[seed % 6]
    X, y = text(width, seed=seed, dtype=(np.float64, np.float32)[seed // 6])
    targets = Targets(y, rng.uniform(0.2, 3, len(y)), np.arange(width + 1))
    g, C, alpha = 10 ** rng.uniform([-2.5, 0, -2], [-0.3, 2, 0])
    margins = rng.uniform(0, 2, width) if seed % 2 else None
    source = Multinomial(damping=0.3 * (seed % 3))
    objective = build([source], X, targets, g, C, alpha, margins=margins)
    problem = Problem(objective, cold=True)
    assert DualCD().supports(problem)
    theta = DualCD().solve(problem, None, monitor := Monitor(1e-4, 100)).theta
    start = objective.join(
        [np.zeros(objective.size - width)], np.log(objective.class_counts.weight_sum[:-1])
    )
    losses = [objective(point, np.empty_like(point)) for point in (start, theta)]
    slack = 30 * np.finfo(X.dtype).eps * losses[0].scale + 1e-8
    assert_allclose(monitor.history[:: monitor.n_iter], [x.value for x in losses], atol=slack)
    assert monitor.reason == "tolerance" and (np.diff(monitor.history) < 0).all()


@pytest.mark.parametrize("seed", range(16))
def test_it_stops_near_the_optimum(seed, finished):
    """Skewed classes, copies with other labels, empty rows, weights, and any settings."""
    rng = np.random.default_rng(seed)
    X, y = text(rng.choice([2, 3, 10]), seed=seed)
    kept = rng.random(len(y)) < 1 / (1 + y) ** rng.uniform(0, 1.2)
    X, y = sparse.vstack([X[kept], X[:10], 0 * X[:3]], "csr"), np.r_[y[kept], y[1:11], y[:3]]
    weights = rng.exponential(1, len(y)) * (rng.random(len(y)) > 0.1)
    g, C, alpha = 10 ** rng.uniform([-3, -0.5, -2.5], [-0.1, 3, 0])
    model = JointDensityClassifier(generative_weight=g, C=C, alpha=alpha, margin=seed % 2)
    found = model.fit(X, y, weights).history_[-1]
    usual = model.set_params(solver="native").fit(X, y, weights).history_[-1]
    best = model.set_params(tol=1e-10, max_iter=3000).fit(X, y, weights).history_[-1]
    # Twice the promised four nats a row, times tol. L-BFGS, if it took over, has no such bound.
    assert best - 1e-6 < found < (best if finished[0] else usual) + 8e-4 * weights.sum()


@pytest.mark.parametrize(("n_classes", "C"), [(2, 100), (3, 1), (10, 30)])
def test_logistic_regression_agrees_with_scikit_learn(n_classes, C, finished):
    X, y = text(n_classes)
    X = X.multiply(np.resize([1, -1, 2], X.shape[1])).tocsr()
    ours = LogLinearClassifier(C, tol=1e-9).fit(X, y)
    theirs = LogisticRegression(C=C, solver="newton-cg", tol=1e-10).fit(X, y)
    assert finished[0]
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_documents_take_few_iterations(finished):
    X, y = text(10, 1000, dtype=np.float32)
    by_dual, native = (
        JointDensityClassifier(loss="log", solver=s).fit(X, y) for s in ("auto", "native")
    )
    assert finished[0] and by_dual.converged_ and 2 * by_dual.n_iter_ < native.n_iter_
    assert np.mean(by_dual.predict(X) == native.predict(X)) > 0.99


def alike():
    """Rows that are mostly in a few directions, on which sweeps are slow."""
    X, y = text(3, 600)
    return sparse.hstack([X / 10, np.random.default_rng(0).normal(0, 10, (600, 5))], "csr"), y


def test_lbfgs_takes_over_where_the_dual_solver_are_slow(finished):
    model = LogLinearClassifier(10).fit(*alike())
    best = LogLinearClassifier(10, solver="native", tol=1e-10).fit(*alike())
    assert not finished[0] and model.converged_
    assert (np.diff(model.history_) <= 0).all() and len(model.history_) == model.n_iter_ + 1
    assert_allclose(model.history_[-1], best.history_[-1], rtol=1e-3)


def test_a_fit_resumes_after_the_handover(tmp_path, monkeypatch):
    model = LogLinearClassifier(10, checkpoint=tmp_path / "state", checkpoint_every=0)
    whole, accept, left = model.fit(*alike()).coef_, lbfgs._History.accept, iter(range(2))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(lbfgs._History, "accept", lambda *given: (next(left), accept(*given)))
        model.fit(*alike())
    monkeypatch.setattr(DualCD, "solve", None)
    assert_array_equal(model.fit(*alike()).coef_, whole)


def stopped_in_iteration(n, model, X, y):
    iterate, left = _DualState.iterate, list(range(n - 1))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(IndexError, match="pop from empty"):
        patch.setattr(_DualState, "iterate", lambda state: (left.pop(), iterate(state))[1])
        model.fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (JointDensityClassifier(loss="log", margin=1), text),
        (LogLinearClassifier(10), text),
        (LogLinearClassifier(10), alike),
    ],
)
def test_a_fit_resumes_with_the_same_bits(model, rows, dtype, tmp_path, monkeypatch):
    (X, y), path, calls, iterate = rows(), tmp_path / "state", [], _DualState.iterate
    monkeypatch.setattr(_DualState, "iterate", lambda state: calls.append(1) or iterate(state))
    X, model = X.astype(dtype), clone(model).set_params(tol=1e-7)
    whole, needed = clone(model).fit(X, y), len(calls)
    model.set_params(checkpoint=path, checkpoint_every=0)
    stopped_in_iteration(needed, model, X, y)
    before, calls[:] = path.read_bytes(), []
    for other, rows in (model, slice(None, None, -1)), (clone(model).set_params(C=3), slice(None)):
        with pytest.raises(ValueError, match="checkpoint of a fit to other data or settings"):
            other.fit(X[rows], y[rows])
    assert path.read_bytes() == before
    assert_array_equal(model.fit(X, y).history_, whole.history_)
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert len(calls) == 1 and not path.exists()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [
        JointDensityClassifier(loss="log"),
        JointDensityClassifier(C=10, generative_weight=0.05),
        LogLinearClassifier(10),
    ],
)
def test_at_a_small_tol_the_probabilities_are_those_of_lbfgs(model, dtype, finished):
    X, y = corpus(2000, 2000, 5, 30)
    by_dual, native = (
        clone(model).set_params(tol=1e-7, solver=solver).fit(X[:1600].astype(dtype), y[:1600])
        for solver in ("auto", "native")
    )
    assert finished and by_dual.converged_ and native.converged_
    assert_allclose(by_dual.predict_proba(X), native.predict_proba(X), rtol=0, atol=2e-4)


@pytest.mark.parametrize("make", [partial(JointDensityClassifier, loss="log"), LogLinearClassifier])
def test_threads_change_nothing(make, finished):
    X, y = text(20, 6000, dtype=np.float32)
    one, three = (make(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    assert all(finished) and len(finished) == 2
    assert_array_equal(one, three)


def test_max_iter_holds(finished):
    with pytest.warns(ConvergenceWarning):
        model = JointDensityClassifier(loss="log", max_iter=1).fit(*text(10))
    assert finished[0] and model.n_iter_ == 1 and not model.converged_


@pytest.mark.parametrize("make", [JointDensityClassifier, LogLinearClassifier])
@pytest.mark.parametrize("case", ["huge", "tiny", "outlier", "huge C", "tiny C", "faint class"])
def test_extremes_end_no_worse_than_under_lbfgs(make, case, finished):
    X, y = text(4, dtype=np.float32)
    X = X * np.float32({"huge": 1e6, "tiny": 1e-6}.get(case, 1))
    X.data[0] *= 1e6 if case == "outlier" else 1
    weights = np.where((y == 0) & (case == "faint class"), 1e-12, 1)
    settings = {"C": {"huge C": 1e12, "tiny C": 1e-9}.get(case, 10), "max_iter": 5000}
    by_dual, native = (make(solver=s, **settings).fit(X, y, weights) for s in ("auto", "native"))
    assert finished and np.isfinite(by_dual.predict_log_proba(X)).all()
    gain = native.history_[0] - native.history_[-1]
    rounding = 1e-5 * abs(native.history_[-1])
    assert by_dual.history_[-1] < native.history_[-1] + 0.01 * gain + 1e-3 * len(y) + rounding


@pytest.mark.parametrize("C", [1e-4, 1e-2])
@pytest.mark.parametrize("n_rare", [3, 15])
def test_intercepts_settle_under_a_stiff_penalty(C, n_rare, finished):
    X, y = text(n_rows=600)[0], np.arange(600) < n_rare
    model = JointDensityClassifier(C=C, margin=1.0)
    found = model.fit(X, y).history_[-1]
    best = model.set_params(solver="native", tol=1e-10).fit(X, y).history_[-1]
    assert finished and found - best < 4e-4 * len(y)


def test_a_fruitless_attempt_leaves_lbfgs_its_usual_start(finished, monkeypatch):
    monkeypatch.setitem(SOLVERS, "auto", (DualCD(min_iterations=100), LBFGS()))
    X, y = text(n_rows=600)
    by_dual, native = (
        JointDensityClassifier(solver=s, C=1e12).fit(X, y) for s in ("auto", "native")
    )
    assert not finished[0]
    assert_array_equal(by_dual.history_, native.history_)
