"""What every solver must do, on each problem that it supports, against plain `scipy.optimize`."""

import dataclasses
import functools

import numpy as np
import pytest
from scipy import optimize
from sklearn.preprocessing import normalize

from djcore._data import Targets
from djcore._losses import LogisticLoss
from djcore._solvers import Monitor, Problem, minimize
from djcore._solvers.selection import SOLVERS, select_solvers
from djcore.sources import Bernoulli, Multinomial
from djcore.training import GramOperator, HingeObjective, KernelObjective

from ..helpers import build, corpus
from ..solvers import test_hinge_cd

EVERY = {type(solver).__name__: solver for solvers in SOLVERS.values() for solver in solvers}


def density(source, g, C, X, y):
    targets = Targets(y, np.ones(len(y)), np.arange(4))
    return build([source], X, targets, g, C, 0.5)


def tall():
    rng, y = np.random.default_rng(0), np.arange(70_000) % 3
    X = rng.random((len(y), 4)) < np.array([[0.3, 0.5, 0.4, 0.6]]) + 0.1 * y[:, None]
    return density(Bernoulli(), 0.1, 1, 1.0 * X, y)


def text(n_words=1500):
    X, y = corpus(150, n_words, length=60)
    return density(Multinomial(), 0.05, 3, normalize(X), y)


def kernel():
    rng, y = np.random.default_rng(0), np.arange(30) % 3
    X = rng.normal(size=(30, 4)) + y[:, None] / 2
    K = X @ X.T
    return KernelObjective(
        GramOperator(K.__matmul__, K.diagonal(), lambda: X, 4), y, np.ones(30), 3, False
    )


OBJECTIVES = {
    "generative": lambda: density(Multinomial(), 1, np.inf, *corpus(60, 40)),
    "text": text,
    "tall": tall,
    "kernel": kernel,
    "hinge": lambda: test_hinge_cd.objective_of(*test_hinge_cd.example(3), n_held_out=20),
}
SUPPORTED = {
    "EM": ["generative"],
    "DualCD": ["text"],
    "VarianceReducedLBFGS": ["tall"],
    "LBFGS": ["generative", "text", "tall"],
    "SciPyLBFGS": ["generative", "text", "tall"],
    "HingeCD": ["hinge"],
    "KernelNewton": ["kernel"],
    "PrimalNewton": ["kernel"],
}
each = pytest.mark.parametrize(
    ("solver", "name"), [(solver, name) for solver, names in SUPPORTED.items() for name in names]
)


@functools.cache
def objective_of(name):
    return OBJECTIVES[name]()


def value_and_gradient(objective, theta):
    if not isinstance(objective, KernelObjective):
        gradient = np.empty_like(theta)
        return objective(theta, gradient).value, gradient
    X, W = objective.gram.features(), theta.reshape(4, 3)
    loss = LogisticLoss(objective.codes, 3, objective.costs)
    return loss.value(X @ W) + theta @ theta / 2, (W - X.T @ loss.derivatives(X @ W)[0]).ravel()


@functools.cache
def optimum(name):
    objective = objective_of(name)
    function, start = (
        functools.partial(value_and_gradient, objective),
        np.zeros(getattr(objective, "size", 12)),
    )
    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 5000}
    return optimize.minimize(function, start, jac=True, method="L-BFGS-B", options=options).fun


def solve(solver, name, tol, max_iter):
    objective = objective_of(name)
    start = functools.partial(np.zeros, getattr(objective, "size", 0))
    return EVERY[solver].solve(Problem(objective, cold=True), start, Monitor(tol, max_iter))


def test_every_solver_is_here_and_holds_only_constants():
    assert EVERY.keys() == SUPPORTED.keys()
    for solver in EVERY.values():
        with pytest.raises(dataclasses.FrozenInstanceError):
            solver.anything = 0


@pytest.mark.parametrize("solver", EVERY)
def test_it_supports_just_these(solver):
    problems = {name: Problem(objective_of(name), cold=True) for name in OBJECTIVES}
    assert [name for name in problems if EVERY[solver].supports(problems[name])] == SUPPORTED[
        solver
    ]


@each
def test_it_reaches_the_optimum_and_records_its_way(solver, name):
    theta, monitor, _ = solve(solver, name, 1e-9, 1000)
    objective = objective_of(name)
    if isinstance(objective, HingeObjective):
        # Its history is the rows' loss without the penalty, which need not fall.
        X, Y, weights = test_hinge_cd.example(3)
        free, centers = test_hinge_cd.stored(X, Y), 2 * objective.frequencies - 1
        test_hinge_cd.assert_optimal(theta.final, X, Y, weights, free, centers)
        scores = X @ theta.final.weights.to_csr().toarray() + theta.final.intercepts
        loss = objective.C * weights @ np.maximum(1 - (2 * Y - 1) * scores, 0) ** 2
        assert monitor.reason == "tolerance"
        assert monitor.history[-1] == pytest.approx(loss.sum(), rel=1e-4)
        return
    if name == "kernel":
        theta = (objective.gram.features().T @ theta.dual_coef).ravel()
    value = value_and_gradient(objective, theta)[0]
    assert value == pytest.approx(optimum(name), rel=1e-6, abs=1e-3)
    assert value == pytest.approx(monitor.history[-1], rel=1e-6)
    assert monitor.reason != "max_iter" and (np.diff(monitor.history) <= 1e-9).all()


@each
def test_it_stops_at_max_iter(solver, name):
    _, monitor, _ = solve(solver, name, 0, 1)
    assert (monitor.reason, monitor.n_iter) == ("max_iter", 1)


@pytest.mark.parametrize(
    ("name", "choice", "cold", "expected"),
    [
        ("generative", "scipy", True, "EM SciPyLBFGS"),
        ("text", "auto", True, "DualCD LBFGS"),
        ("text", "auto", False, "LBFGS"),
        ("text", "native", True, "LBFGS"),
        ("text", "scipy", True, "SciPyLBFGS"),
        ("tall", "auto", True, "VarianceReducedLBFGS LBFGS"),
        ("kernel", "auto", True, "KernelNewton PrimalNewton"),
        ("hinge", "auto", True, "HingeCD"),
    ],
)
def test_selection(name, choice, cold, expected):
    selected = select_solvers(Problem(objective_of(name), cold), choice)
    assert [type(solver).__name__ for solver in selected] == expected.split()


def test_small_problems_go_to_the_reference():
    assert list(select_solvers(Problem(text(100), cold=True))) == [EVERY["SciPyLBFGS"]]


def test_the_next_solver_goes_on_from_where_one_gives_up(monkeypatch):
    impatient = dataclasses.replace(EVERY["DualCD"], slowest_rate=1e-9, min_iterations=1)
    monkeypatch.setitem(SOLVERS, "auto", (impatient, EVERY["LBFGS"]))
    _, monitor, last = minimize(Problem(objective_of("text"), cold=True), None, Monitor(1e-9, 500))
    assert last is EVERY["LBFGS"] and monitor.first_iteration > 0
    assert monitor.history[-1] == pytest.approx(optimum("text"), abs=1e-3)
