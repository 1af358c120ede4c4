"""Eq. 16, against enumeration of the missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from djcore import JointDensityClassifier
from djcore._data.targets import Targets
from djcore._families.poisson import _mean_log_factorial
from djcore.sources import Bernoulli, Gaussian

from ..helpers import blanked, build, check_gradient
from ..sources.test_sources import CASES, rows

discrete = pytest.mark.parametrize("name", ["bernoulli", "categorical", "poisson"])


@discrete
@pytest.mark.parametrize("edges", [[0, 1, 2], [0, 3, 5]])
@pytest.mark.parametrize("g", [0, 0.3])
def test_gradient(name, edges, g, pool):
    X, y = rows(CASES[name], 20)
    y[::7] = -1
    targets = Targets(y, np.random.default_rng(0).uniform(0.5, 2, 40), np.array(edges))
    source = clone(CASES[name].source)
    check_gradient(build([source], blanked(X, 0.4), targets, g, 2, 1, bound=True))


@discrete
@pytest.mark.parametrize("n_components", [1, 2])
def test_value_is_the_papers_and_a_lower_bound(name, n_components):
    X, y = rows(CASES[name], 15)
    X = blanked(X, 0.35)
    model = JointDensityClassifier(
        name,
        n_components=n_components,
        generative_weight=0,
        C=np.inf,
        missing="bound",
        random_state=0,
        tol=1e-2,
    ).fit(X, y)
    points = CASES[name].space()[0]
    chances = np.exp(model.score_samples(points))[:, None] * model.component_proba(points)
    bound = eq14 = entropies = 0
    for x, label in zip(X, y, strict=True):
        match = ((points == x) | np.isnan(x)).all(axis=1)
        joint = chances[match].clip(1e-300)
        own = np.log(joint[:, model.component_class_ == label])
        posterior = softmax(logsumexp(own, axis=1))
        # Scores are linear in the statistics, so the expected score is the imputed row's.
        bound += logsumexp(posterior @ own) - np.log(joint.sum())
        eq14 += posterior @ (logsumexp(own, axis=1) - np.log(joint.sum(axis=1)))
        entropies += stats.entropy(posterior)
    assert -model.history_[-1] == pytest.approx(bound, rel=1e-6)
    assert bound < eq14
    if n_components == 1:
        marginal = model.predict_log_proba(X)[np.arange(len(y)), y].sum()
        assert bound == pytest.approx(marginal - entropies, rel=1e-6)


@discrete
def test_differs_from_marginalising_only_where_there_are_gaps(name):
    X, y = rows(CASES[name], 60)
    bound, exact = (JointDensityClassifier(name, missing=m) for m in ("bound", "marginalize"))
    assert_array_equal(bound.fit(X, y).predict_proba(X), exact.fit(X, y).predict_proba(X))
    gappy = blanked(X, 0.5)
    assert (
        np.abs(bound.fit(gappy, y).sources_[0].mean_ - exact.fit(gappy, y).sources_[0].mean_).max()
        > 0.01
    )


@pytest.mark.parametrize("name", ["diag", "tied", "dirichlet", "multinomial"])
def test_refuses_other_gaps(name):
    X, y = rows(CASES[name], 20)
    with pytest.raises(ValueError, match='missing="bound" needs independent discrete'):
        JointDensityClassifier(CASES[name].source, missing="bound").fit(blanked(X, 0.2), y)


def test_takes_complete_real_columns_beside_discrete_gaps(pool):
    flags, y = rows(CASES["bernoulli"], 20)
    X = np.c_[rows(CASES["diag"], 20)[0], blanked(flags, 0.3)]
    sources = [Gaussian(slice(3)), Bernoulli(slice(3, 6))]
    targets = Targets(y, np.ones(40), np.array([0, 2, 3]))
    check_gradient(build(sources, X, targets, 0.1, 1, 1, bound=True))
    assert JointDensityClassifier(sources, missing="bound").fit(X, y).score(X, y) > 0.8


def test_poisson_entropy_at_any_rate():
    rate, x = np.array([1e-9, 0.3, 30, 399, 401, 5000]), np.arange(7000)[:, None]
    mean, slope = _mean_log_factorial(rate)
    chances = stats.poisson.pmf(x, rate)
    assert_allclose(mean, (chances * np.log(x.clip(1)).cumsum(axis=0)).sum(axis=0), rtol=1e-10)
    assert_allclose(slope, rate * (chances * np.log(x + 1)).sum(axis=0), rtol=1e-10)
