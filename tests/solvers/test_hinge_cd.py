"""The squared hinge's optimum, against other libraries; and stopping and resuming its solver."""

import os
import signal
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from bench.scale import synthetic
from djcore import JointDensityClassifier, MultiLabelClassifier
from djcore._linalg import SparseMatrix, SparsityPattern
from djcore._shards import Batch, LocalShards
from djcore._shards.disk import Disk
from djcore._solvers import Monitor, Problem, minimize
from djcore._solvers.hinge_cd import HingeCD
from djcore._solvers.label_block import LabelBlock, Lanes
from djcore.training import HingeObjective, HingeRows

from ..helpers import tagged

C, INTERCEPT_GRAM = 0.7, 0.2


def objective_of(X, Y, weights, n_held_out=0, cuts=()):
    """The first rows are held out, and the shards begin at `cuts`."""
    rows = HingeRows(SparseMatrix.of(X), sparse.csr_array(Y.T.astype(bool)), weights)
    others = rows._replace(weights=weights * (np.arange(len(Y)) >= n_held_out))
    shards = LocalShards([others.take(part) for part in np.split(np.arange(len(Y)), cuts)])
    sums, held_out = rows.label_sums(), rows.take(np.arange(n_held_out))
    pattern, frequencies = SparsityPattern.of(sums.T.tocsr()), weights @ Y / weights.sum()
    return HingeObjective(shards, held_out, sums, pattern, frequencies, C, INTERCEPT_GRAM)


def solved(objective, tol=1e-9):
    return minimize(Problem(objective), lambda: None, Monitor(tol, 2000)).theta


def stored(X, Y):
    """The mask (n_features, n_labels) of the pairs seen, and of the features that are common."""
    seen = X.T @ Y > 0
    return seen | (seen.mean(axis=1, keepdims=True) > 0.1)


def optimum(X, has_label, weights, center):
    """By SciPy: the weights, and then the intercept."""
    signs = 2.0 * has_label - 1

    def loss(theta):
        w, b = theta[:-1], theta[-1]
        slack = np.maximum(1 - signs * (X @ w + b), 0)
        pull, slope = (b - center) / INTERCEPT_GRAM, -2 * C * weights * slack * signs
        value = (w @ w + pull * (b - center)) / 2 + C * weights @ slack**2
        return value, np.append(w + slope @ X, pull + slope.sum())

    options = {"ftol": 1e-15, "gtol": 1e-8}
    start = np.zeros(X.shape[1] + 1)
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x


def assert_optimal(solution, X, Y, weights, free, centers):
    found, X = solution.weights.rows(slice(None)), X.toarray().astype(float)
    assert not found[~free].any()
    for label in np.unique(np.linspace(0, Y.shape[1] - 1, 5).astype(int)):
        best = optimum(X[:, free[:, label]], Y[:, label], weights, centers[label])
        assert_allclose(found[free[:, label], label], best[:-1], atol=2e-4)
        assert solution.intercepts[label] == pytest.approx(best[-1], abs=2e-4)


def example(n_labels, dtype=np.float64, index=np.int32):
    X, Y = tagged(200, 150, n_labels, 2)
    X = normalize(X).astype(dtype)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    return X, Y, np.random.default_rng(0).uniform(0.2, 3, len(Y))


# Blocks are 16, 32, 48 and 64 labels wide.
@pytest.mark.parametrize(
    ("n_labels", "dtype", "index"),
    [(3, "f8", "i4"), (50, "f4", "i8"), (80, "f8", "i8"), (131, "f4", "i4")],
)
def test_the_optimum_is_scipys_on_each_labels_own_columns(n_labels, dtype, index, isa, pool):
    X, Y, weights = example(n_labels, dtype, index)
    objective = objective_of(X, Y, weights)
    assert objective.shards.single_item.X.values.dtype == dtype
    centers = np.average(2 * Y - 1, 0, weights)
    assert_optimal(solved(objective).final, X, Y, weights, stored(X, Y), centers)


@pytest.mark.parametrize("cuts", [(), (10, 90, 91)])
def test_held_out_rows_join_after_the_others_have_converged(cuts, pool):
    X, Y, weights = example(40)
    final, without = solved(objective_of(X, Y, weights, 30, cuts))
    centers = np.average(2 * Y - 1, 0, weights)
    assert_optimal(final, X, Y, weights, stored(X, Y), centers)
    assert_optimal(without, X[30:], Y[30:], weights[30:], stored(X, Y), centers)


def test_long_runs_of_rows_reach_the_same_optimum(monkeypatch, pool):
    monkeypatch.setattr("djcore._solvers.label_block._MIN_RUNS", 28)
    X, Y, weights = example(40)
    centers = np.average(2 * Y - 1, 0, weights)
    assert_optimal(solved(objective_of(X, Y, weights)).final, X, Y, weights, stored(X, Y), centers)


@pytest.fixture
def spy():
    visit = Lanes.visit_in_parts
    with mock.patch.object(Lanes, "visit_in_parts", autospec=True, side_effect=visit) as spy:
        yield spy


@pytest.mark.parametrize(("n_labels", "n_epochs"), [(1, 4), (3, 10**6), (14, 10**6)])
def test_parts_of_the_rows_reach_the_same_optimum(n_labels, n_epochs, isa, pool, spy):
    X, Y, weights = example(14)
    Y = Y[:, :n_labels]
    solver = HingeCD(
        max_parts=4,
        max_epochs_in_parts=n_epochs,
        min_part_entries=1,
        entries_per_weight=0,
        max_part_cost=100,
    )
    found = solver.solve(Problem(objective_of(X, Y, weights)), None, Monitor(1e-9, 5000))
    assert {call.args[-1] for call in spy.call_args_list} == {4}
    centers = np.average(2 * Y - 1, 0, weights)
    assert_optimal(found.theta.final, X, Y, weights, stored(X, Y), centers)


@pytest.mark.slow
def test_tall_rows_are_solved_in_parts_with_the_same_bits_on_any_threads(spy):
    X, y = synthetic.corpus(100_000)
    one, three = (JointDensityClassifier(n_jobs=n).fit(X, y) for n in (1, 3))
    assert spy.called
    assert_array_equal(one.parameters_, three.parameters_)
    exact = JointDensityClassifier(tol=1e-7).fit(X, y)
    assert np.mean(one.predict(X) == exact.predict(X)) > 0.98


def test_a_label_of_half_the_rows_gets_liblinears_weights(pool):
    X, Y, _ = example(40)
    Y[:, 0] = np.argsort(np.argsort(X @ np.linspace(0, 1, X.shape[1]))) < len(Y) // 2
    weights, intercepts = solved(objective_of(X, Y, np.ones(len(Y)))).final
    free = stored(X, Y)[:, 0]
    peer = LinearSVC(C=C, intercept_scaling=INTERCEPT_GRAM**0.5, tol=1e-9)
    peer.fit(X[:, free].toarray(), Y[:, 0])
    assert_allclose(weights.column(0)[free], peer.coef_[0], atol=1e-4)
    assert intercepts[0] == pytest.approx(peer.intercept_[0], abs=1e-4)


X, Y = tagged(500, 300, 200)
MODELS = {
    "classes": (JointDensityClassifier(loss="squared_hinge"), Y.argmax(axis=1)),
    "labels": (MultiLabelClassifier(), Y),
}
each = pytest.mark.parametrize(("model", "y"), MODELS.values(), ids=MODELS)


@each
@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_it_warns_at_max_iter_and_has_used_every_row(model, y, max_iter):
    with pytest.warns(ConvergenceWarning):
        model = clone(model).set_params(tol=0, max_iter=max_iter).fit(X, y)
    assert (model.n_iter_, model.converged_, len(model.history_)) == (max_iter, False, max_iter + 1)
    assert (model.predict_top(X, 1)[0][:, 0] == Y.argmax(axis=1)).mean() > 0.8


@pytest.fixture
def visits(monkeypatch):
    """Counts them in its first entry, and calls its third at the count in its second."""
    state, visit = [0, None, None], LabelBlock.visit

    def counting(*args):
        state[0] += 1
        if state[0] == state[1]:
            state[2]()
        return visit(*args)

    monkeypatch.setattr(LabelBlock, "visit", counting)
    return state


def interrupt():
    raise KeyboardInterrupt


def interrupted(model, X, y, path, visits):
    """The fit that is left alone, its visits, and a model whose fit was stopped late."""
    whole, needed = clone(model).fit(X, y), visits[0]
    visits[:] = 0, int(0.85 * needed), interrupt
    stopped = clone(model).set_params(checkpoint=path, checkpoint_every=0, n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(X, y)
    visits[:2] = 0, None
    return whole, needed, stopped


@each
def test_a_resumed_fit_has_the_same_bits(model, y, visits, tmp_path):
    whole, needed, resumed = interrupted(model, X, y, tmp_path / "state", visits)
    resumed.set_params(n_jobs=2).fit(X, y)
    assert visits[0] <= needed / 2
    assert_array_equal(resumed.history_, whole.history_)
    assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("share", [0.2, 0.9])
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_lone_block_resumes_where_it_was(on_disk, share, visits, tmp_path):
    y, path = Y.argmax(axis=1) % 3, tmp_path / "state"
    model = JointDensityClassifier(loss="squared_hinge", tol=1e-6, n_jobs=1)

    def fit(step=1):
        if not on_disk:
            return clone(model).fit(X[::step], y[::step])
        with Disk(1 << 20, 1) as disk:
            parts = np.array_split(np.arange(len(y))[::step], 3)
            return clone(model).fit(disk.shards(Batch(X[rows], y[rows]) for rows in parts), None)

    whole, needed = fit(), visits[0]
    reversed_rows = fit(-1)
    model.set_params(checkpoint=path, checkpoint_every=0)
    visits[:] = 0, int(share * needed), interrupt
    with pytest.raises(KeyboardInterrupt):
        fit()
    saved, visits[:2] = path.read_bytes(), (0, None)
    resumed = fit()
    assert visits[0] <= (1 - share) * needed + 5
    assert_array_equal(resumed.history_, whole.history_)
    assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    # The dual variables are of no use for the same rows in another order.
    path.write_bytes(saved)
    assert_array_equal(fit(-1).predict_proba(X), reversed_rows.predict_proba(X))


@each
def test_another_fits_checkpoint_is_refused_and_kept(model, y, visits, tmp_path):
    # Every label has every column, so only the values tell these data sets apart.
    dense, path = X[:, :8].toarray() + 1, tmp_path / "state"
    model = interrupted(model, dense, y, path, visits)[2]
    before = path.read_bytes()
    for other, rows, labels in [
        (model, dense, np.roll(y, 1, axis=0)),
        (model, dense[:, ::-1], y),
        (model, dense[:-3], y[:-3]),
        (clone(model).set_params(C=5), dense, y),
        (JointDensityClassifier(loss="log", checkpoint=path), dense, Y.argmax(axis=1)),
    ]:
        with pytest.raises(ValueError, match="checkpoint of a fit to other data or settings"):
            other.fit(rows, labels)
    assert path.read_bytes() == before


@each
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_every_thread_and_keeps_the_model(model, y, visits):
    model = clone(model).set_params(n_jobs=2).fit(X, y)
    before, running = model.predict_proba(X), threading.active_count()
    visits[:] = 0, 200, lambda: os.kill(os.getpid(), signal.SIGINT)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(C=1e6, tol=0, max_iter=10**5).fit(X[:, :5], y)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert visits[0] < 10**4 and threading.active_count() == running
    assert_array_equal(model.predict_proba(X), before)
