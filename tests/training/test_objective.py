"""The objective against its formula, and its gradient against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from djcore import JointDensityClassifier
from djcore._data.dataset import as_dataset
from djcore._data.targets import Targets
from djcore._data.training_set import WeightedRows
from djcore._families.base import Regularizer
from djcore._linalg.matrix import SparseMatrix
from djcore._losses.softmax import SoftmaxLoss
from djcore._shards.local import single_shard
from djcore.sources import Bernoulli, Multinomial
from djcore.sources._linear import bind_linear
from djcore.sources._selection import select_columns
from djcore.training.objective import Objective, Term

from ..helpers import build, check_gradient, corpus, numerical_gradient

SETTINGS = [(0, np.inf, 0), (0, 2, 1), (0.3, 0.5, 0.7), (1, np.inf, 0.2)]
SOURCES = {
    "multinomial": lambda: [Multinomial()],
    "bernoulli": lambda: [Bernoulli()],
    "damped": lambda: [Multinomial(slice(20), damping=0.4), Bernoulli(slice(20, 40), damping=1)],
    "both": lambda: [Multinomial(slice(0, None, 2)), Bernoulli(slice(1, None, 2))],
}


@pytest.fixture
def problem():
    X, y = corpus(n_rows=24, n_words=40, length=6)
    y[-5:] = -1
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    return X, Targets(y, weights, np.array([0, 2, 3, 6]))


def by_formula(sources, means, pi, D, targets, g, C, alpha):
    """J from the probabilities alone, less the multinomial coefficient."""
    s, regularizer = np.log(pi), 0
    for source, mean in zip(sources, means, strict=True):
        x, eta = D[:, select_columns(source, as_dataset(D)).positions], np.log(mean)
        log_prior = eta.sum()
        if isinstance(source, Bernoulli):
            s = s + (x > 0) @ eta.T + (x == 0) @ np.log1p(-mean).T
            log_prior, eta = log_prior + np.log1p(-mean).sum(), eta - np.log1p(-mean)
        else:
            s = s + x @ eta.T
        values = x > 0 if isinstance(source, Bernoulli) else x
        penalty_factor = np.maximum(targets.weights @ values**2, 1) ** (
            0 if source.damping == "auto" else source.damping
        )
        squares = penalty_factor * (eta - eta.mean(axis=0)) ** 2
        regularizer += g * alpha * log_prior - squares.sum() / (2 * C)
    log_px = logsumexp(s, axis=1)
    J = regularizer + g * targets.weights @ log_px
    for i, k in enumerate(targets.classes):
        if k >= 0:
            own = s[i, targets.component_offsets[k] : targets.component_offsets[k + 1]]
            J += targets.weights[i] * (logsumexp(own) - log_px[i])
    return J


@pytest.mark.parametrize(("g", "C", "alpha"), SETTINGS)
@pytest.mark.parametrize("kind", SOURCES)
def test_gradient(problem, kind, g, C, alpha, pool):
    check_gradient(build(SOURCES[kind](), *problem, g, C, alpha))


def test_linear_gradient(problem, pool):
    X, targets = problem
    scorer, data = bind_linear(single_shard(WeightedRows(SparseMatrix.of(X), targets.weights)), 6)
    check_gradient(
        Objective([Term(scorer, data, Regularizer(0, 0, 2))], single_shard(targets), SoftmaxLoss())
    )


@pytest.mark.parametrize(("g", "C", "alpha"), SETTINGS)
@pytest.mark.parametrize("kind", SOURCES)
def test_loss_is_minus_the_documented_objective(problem, kind, g, C, alpha, pool):
    (X, targets), sources = problem, SOURCES[kind]()
    objective = build(sources, X, targets, g, C, alpha)
    assert objective.size < 6 * 41, "the case should include merged columns"
    constants = []
    for theta in np.random.default_rng(0).normal(size=(3, objective.size)):
        parts = zip(objective.terms, objective.split(theta), strict=False)
        means = [term.family.mean(term.family.unpack(part)) for term, part in parts]
        pi = np.exp(objective.log_weights(theta))
        J = by_formula(sources, means, pi, X.toarray(), targets, g, C, alpha)
        constants.append(J + objective(theta, np.empty_like(theta)).value)
    assert_allclose(constants, constants[0], atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SOURCES)
def test_no_change_to_a_fitted_model_raises_the_objective(problem, kind):
    """Also shows that giving identical columns one parameter loses nothing."""
    X, targets = problem
    settings = {"generative_weight": 0.3, "C": 2, "alpha": 0.5, "tol": 1e-13, "random_state": 0}
    model = JointDensityClassifier(
        SOURCES[kind](), n_components={0: 2, 2: 3}, unlabeled=-1, **settings
    )
    model.fit(X, targets.classes, targets.weights)
    means, D = [source.mean_ for source in model.sources_], X.toarray()

    def objective(z):
        moved, at = [], 6
        for source, mean in zip(model.sources_, means, strict=True):
            tilted = mean * np.exp(z[at : at + mean.size].reshape(mean.shape))
            rest = 1 - mean + tilted if isinstance(source, Bernoulli) else tilted.sum(1)[:, None]
            moved.append(tilted / rest)
            at += mean.size
        pi = model.weights_ * np.exp(z[:6])
        return by_formula(model.sources_, moved, pi / pi.sum(), D, targets, 0.3, 2, 0.5)

    assert_allclose(numerical_gradient(objective, np.zeros(6 * 41)), 0, atol=1e-4)
