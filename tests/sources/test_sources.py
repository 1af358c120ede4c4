"""Every source, through the estimators. The contracts of the families use CASES too."""

import itertools
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone

from djcore import JointDensityClassifier
from djcore._data.targets import Targets
from djcore.sources import Bernoulli, Categorical, Dirichlet, Gaussian, Multinomial, Poisson

from ..helpers import assert_probabilities, blanked, build, check_gradient

LEVELS = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
MIXING = np.array([[1, 0.5, -0.3], [0, 0.8, 0.4], [0, 0, 0.7]])


def normal_rows(rng, k, n):
    return 3 * LEVELS[k] + rng.normal(size=(n, 3)) @ MIXING * (1 - 0.3 * k)


def normal_oracle(source, k, x, seen):
    covariance = source.covariance_
    if not isinstance(source.covariance, np.ndarray) and source.covariance != "tied":
        covariance = np.diag(covariance[k]) if covariance.ndim == 2 else covariance[k]
    return stats.multivariate_normal(source.mean_[k, seen], covariance[seen][:, seen]).logpdf(
        x[seen]
    )


def multinomial_oracle(source, k, x, seen):
    p = source.mean_[k, seen]
    return stats.multinomial.logpmf(x[seen], x[seen].sum(), p / p.sum())


def categorical_oracle(source, k, x, seen):
    return np.log(source.mean_[k].reshape(3, 3)[seen, x[seen].astype(int)]).sum()


def dirichlet_oracle(source, k, x, seen):
    a = source.concentration_[k]
    if seen.all():
        return stats.dirichlet.logpdf(x, a)
    return stats.dirichlet.logpdf([*x[seen], 1 - x[seen].sum()], [*a[seen], a[~seen].sum()])


def grid(values):
    return np.array(list(itertools.product(values, repeat=3)), float)


def simplex(n=300):
    """The centres of n * n equal triangles."""
    corners = np.indices((n, n)).reshape(2, -1).T
    points = np.r_[corners + 1 / 3, corners + 2 / 3] / n
    points = points[points.sum(axis=1) < 1]
    return np.c_[points, 1 - points.sum(axis=1)], 0.5 / n**2


class Case(NamedTuple):
    source: object
    #: (rng, class, n) to rows of three columns
    draw: Callable
    #: (fitted source, component, row, observed) to a log density, from SciPy
    oracle: Callable
    #: () to points that cover the space, and the volume of each
    space: Callable


def gaussian(covariance):
    space = lambda: (grid(np.arange(-6, 8, 0.35)), 0.35**3)  # noqa: E731
    return Case(Gaussian(covariance=covariance), normal_rows, normal_oracle, space)


CASES = {
    "multinomial": Case(
        Multinomial(),
        lambda rng, k, n: rng.multinomial(6, LEVELS[k], n),
        multinomial_oracle,
        lambda: (grid(range(7))[grid(range(7)).sum(axis=1) == 6], 1),
    ),
    "bernoulli": Case(
        Bernoulli(),
        lambda rng, k, n: rng.random((n, 3)) < LEVELS[k],
        lambda s, k, x, seen: stats.bernoulli.logpmf(x[seen], s.mean_[k, seen]).sum(),
        lambda: (grid(range(2)), 1),
    ),
    "categorical": Case(
        Categorical(),
        lambda rng, k, n: rng.choice(3, (n, 3), p=LEVELS[k]),
        categorical_oracle,
        lambda: (grid(range(3)), 1),
    ),
    "smooth": Case(
        Categorical(bins=3, penalty="smooth"),
        lambda rng, k, n: rng.choice(3, (n, 3), p=LEVELS[k]),
        categorical_oracle,
        lambda: (grid(range(3)), 1),
    ),
    "poisson": Case(
        Poisson(),
        lambda rng, k, n: rng.poisson(5 * LEVELS[k], (n, 3)),
        lambda s, k, x, seen: stats.poisson.logpmf(x[seen], s.mean_[k, seen]).sum(),
        lambda: (grid(range(30)), 1),
    ),
    "dirichlet": Case(
        Dirichlet(), lambda rng, k, n: rng.dirichlet(20 * LEVELS[k], n), dirichlet_oracle, simplex
    ),
    "diag": gaussian("diag"),
    "tied": gaussian("tied"),
    "full": gaussian("full"),
    "fixed": gaussian(MIXING.T @ MIXING),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def rows(case, n, seed=0):
    rng = np.random.default_rng(seed)
    X = np.vstack([case.draw(rng, k, n) for k in (0, 1)]).astype(float)
    return X, np.repeat([0, 1], n)


def fitted(case, missing=0.0, **settings):
    X, y = rows(case, 150)
    settings = {
        "n_components": {0: 2},
        "generative_weight": 0.3,
        "C": 3,
        "random_state": 0,
        **settings,
    }
    return JointDensityClassifier(case.source, **settings).fit(blanked(X, missing), y)


def generative(case, **settings):
    return JointDensityClassifier(case.source, generative_weight=1, C=np.inf, **settings)


def test_nothing_observed_gives_the_class_prior(case):
    model, row = fitted(case, 0.3), np.full((1, 3), np.nan)
    assert_allclose(
        model.predict_proba(row)[0], np.bincount(model.component_class_, model.weights_)
    )
    assert model.score_samples(row)[0] == pytest.approx(0, abs=1e-10)
    assert np.isfinite(model.impute(row)).all()


def test_a_stored_nan_is_missing_and_an_absent_entry_is_zero(case):
    X, y = rows(case, 60)
    X = blanked(X, 0.2)
    model = JointDensityClassifier(case.source)
    dense, csr = clone(model).fit(X, y), clone(model).fit(sparse.csr_matrix(X), y)
    assert_array_equal(csr.predict_proba(X), dense.predict_proba(X))
    filled = csr.impute(sparse.csr_matrix(X))
    assert isinstance(filled, sparse.csr_matrix)
    assert_allclose(filled.toarray(), dense.impute(X))
    assert_array_equal(dense.impute(X)[~np.isnan(X)], X[~np.isnan(X)])
    assert sparse.issparse(csr.sample(5)[0])


def test_weights_are_repeats(case):
    X, y = rows(case, 40)
    X, repeats = blanked(X, 0.1), np.random.default_rng(0).integers(0, 4, 80)
    weighted = JointDensityClassifier(case.source).fit(X, y, repeats)
    repeated = JointDensityClassifier(case.source).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(
        weighted.predict_joint_log_proba(X), repeated.predict_joint_log_proba(X), atol=1e-5
    )


def test_pickle(case):
    model, X = fitted(case, 0.2), blanked(rows(case, 20)[0], 0.3)
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(X), model.score_samples(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("settings", "n_components"),
    [
        ({}, 1),
        ({"generative_weight": 1, "C": np.inf, "alpha": 0}, 1),
        ({"generative_weight": 1, "C": np.inf, "alpha": 0}, 3),
        ({"generative_weight": 0, "C": np.inf}, 3),
    ],
    ids=["default", "closed form", "EM", "conditional"],
)
@pytest.mark.parametrize(
    "trouble",
    [
        "empty in a class",
        *(
            pytest.param(trouble, marks=pytest.mark.slow)
            for trouble in ("same rows", "same in a class", "empty column", "all empty", "lonely")
        ),
    ],
)
def test_degenerate_training_rows(case, trouble, settings, n_components):
    X, y = rows(case, 15)
    new = blanked(X, 0.2)
    if trouble == "lonely":
        X, y = X[14:], y[14:]
    elif "same" in trouble:
        X[: 30 if trouble == "same rows" else 15] = X[0]
    else:
        X[: 15 if "class" in trouble else 30, : 3 if trouble == "all empty" else 1] = np.nan
    model = JointDensityClassifier(
        case.source, n_components=n_components, max_iter=40, random_state=0, **settings
    ).fit(X, y)
    assert_probabilities(model.predict_proba(new), 2)
    assert np.isfinite(model.score_samples(new)).all()
    assert np.isfinite(model.sources_[0].mean_).all()
    assert model.sample(3)[0].shape == model.impute(new[:3]).shape == (3, 3)


@pytest.mark.slow
def test_sources_multiply(pool):
    """Eq. 9: given the component, the sources are independent."""
    X, y = np.hstack([rows(case, 30)[0] for case in CASES.values()]), np.repeat([0, 1], 30)
    X = blanked(X, 0.1)
    sources = [
        clone(case.source).set_params(columns=slice(3 * k, 3 * k + 3))
        for k, case in enumerate(CASES.values())
    ]
    settings = {"generative_weight": 1, "C": np.inf, "alpha": 1, "tol": 1e-13}

    def joint(source):
        return JointDensityClassifier(source, **settings).fit(X, y).predict_joint_log_proba(X)

    expected = sum(joint(source) - np.log(0.5) for source in sources) + np.log(0.5)
    assert_allclose(joint(sources), expected, rtol=1e-5)
    check_gradient(build(sources, X, Targets(y, np.ones(60), np.arange(3)), 0.2, 2, 1))
