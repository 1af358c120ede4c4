"""One suite that every source passes. A new source needs only a line in CASES."""

import itertools
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from djcore import JointDensityClassifier, Mixture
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
        lambda s, k, x, seen: np.log(s.mean_[k].reshape(3, 3)[seen, x[seen].astype(int)]).sum(),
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


@pytest.mark.parametrize("missing", [0, 0.02, 0.3, 0.7])
@pytest.mark.parametrize(("g", "C", "alpha"), [(0, np.inf, 0), (0.3, 0.5, 0.7)])
def test_gradient(case, missing, g, C, alpha, pool):
    X, y = rows(case, 25)
    y[::7] = -1
    targets = Targets(y, np.random.default_rng(0).uniform(0.5, 2, 50), np.array([0, 2, 3]))
    check_gradient(build([clone(case.source)], blanked(X, missing), targets, g, C, alpha, pool))


@pytest.mark.parametrize("missing", [0, 0.3])
def test_density_has_total_one(case, missing):
    points, volume = case.space()
    total = np.exp(fitted(case, missing).score_samples(points)).sum() * volume
    assert total == pytest.approx(1, abs=1e-10 if volume == 1 else 1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("missing", [0, 0.3, 0.7])
def test_marginals_agree_with_scipy(case, missing, container):
    model, X = fitted(case), blanked(rows(case, 20, seed=1)[0], missing)
    joint = np.log(model.weights_) + [
        [
            case.oracle(model.sources_[0], k, x, ~np.isnan(x)) if not np.isnan(x).all() else 0
            for k in range(3)
        ]
        for x in X
    ]
    assert_allclose(model.score_samples(container(X)), logsumexp(joint, axis=1), atol=1e-9)
    assert_allclose(model.component_proba(container(X)), softmax(joint, axis=1), atol=1e-9)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"multinomial", "dirichlet"}))
def test_marginals_and_imputation_agree_with_brute_force(name):
    model, (points, volume) = fitted(CASES[name], 0.2), CASES[name].space()
    x = np.unique(points)[np.abs(np.unique(points) - 1).argmin()]
    completions = points[points[:, 1] == x]
    joint = np.exp(model.predict_joint_log_proba(completions)) * volume ** (2 / 3)
    row = [[np.nan, x, np.nan]]
    assert_allclose(np.exp(model.predict_joint_log_proba(row))[0], joint.sum(axis=0), rtol=1e-5)
    chances = joint.sum(axis=1) / joint.sum()
    expected = chances @ completions
    if name == "categorical":
        expected = [np.bincount(column.astype(int), chances).argmax() for column in completions.T]
    assert_allclose(model.impute(row)[0], expected, atol=1e-4)


def test_dirichlet_imputation_agrees_with_integration():
    model, share = fitted(CASES["dirichlet"]), (np.arange(4000) + 0.5) / 4000
    completions = np.c_[0.7 * share, np.full(4000, 0.3), 0.7 * (1 - share)]
    density, row = np.exp(model.score_samples(completions)), [[np.nan, 0.3, np.nan]]
    assert np.exp(model.score_samples(row))[0] == pytest.approx(0.7 * density.mean(), rel=1e-5)
    assert_allclose(model.impute(row)[0], density @ completions / density.sum(), atol=1e-5)


def test_multinomial_imputation_keeps_the_words_in_proportion():
    model = Mixture(alpha=0).fit([[2, 3, 5]])
    assert_allclose(model.impute([[np.nan, 7, 9]]), [[4, 7, 9]])


@pytest.mark.parametrize("missing", [0, 0.3])
def test_parameters_are_recovered_from_samples(case, missing):
    truth = generative(case).fit(*rows(case, 300))
    X, y = truth.sample(30_000, random_state=0)
    refit = generative(case).fit(blanked(X, missing), y)
    assert_allclose(refit.weights_, truth.weights_, atol=0.01)
    for name in ("mean_", "covariance_", "concentration_"):
        ours, theirs = (getattr(model.sources_[0], name, 0) for model in (refit, truth))
        assert_allclose(ours, theirs, atol=0.03 * np.max(theirs))


@pytest.mark.parametrize("missing", [0, 0.3])
def test_em_ends_where_both_solvers_do(case, missing):
    X, y = rows(case, 60)
    y[::2], X = -1, blanked(X, missing)
    em = generative(case, alpha=0.5, unlabeled=-1, tol=1e-13, max_iter=3000).fit(X, y)
    assert (np.diff(em.history_) < 1e-9).all()
    for solver in ("scipy", "native"):
        descent = clone(em).set_params(C=1e14, solver=solver).fit(X, y)
        assert_allclose(descent.score_samples(X), em.score_samples(X), atol=1e-4)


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


@pytest.mark.parametrize("missing", [0, 0.3])
def test_shares_add_up_to_the_log_odds_less_the_prior(case, missing):
    model, X = fitted(case, n_components=1), blanked(rows(case, 20, seed=1)[0], missing)
    shares, baseline, label, against = model.explain(X)
    assert_array_equal(label, model.predict(X))
    assert_allclose(shares.sum(axis=1) + baseline, np.abs(model.decision_function(X)))
    assert_allclose(baseline, np.log(model.weights_[label] / model.weights_[against]), atol=1e-9)
    assert not shares[np.isnan(X)].any()
    stored = np.nan_to_num(X) != 0
    assert_allclose(model.explain(sparse.csr_array(X)).shares.toarray()[stored], shares[stored])


def test_shares_of_a_mixture_leave_only_its_weights_and_entropy(case):
    model, X = fitted(case), rows(case, 20, seed=1)[0]
    q = model.component_proba(X)[:, :2]
    q /= q.sum(axis=1, keepdims=True)
    first = q @ np.log(model.weights_[:2]) + stats.entropy(q, axis=1) - np.log(model.weights_[2])
    explanation = model.explain(X)
    assert_allclose(explanation.baseline, np.where(explanation.label, -first, first), atol=1e-9)


def test_weights_are_repeats(case):
    X, y = rows(case, 40)
    X, repeats = blanked(X, 0.1), np.random.default_rng(0).integers(0, 4, 80)
    weighted = JointDensityClassifier(case.source).fit(X, y, repeats)
    repeated = JointDensityClassifier(case.source).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(
        weighted.predict_joint_log_proba(X), repeated.predict_joint_log_proba(X), atol=1e-5
    )


def test_warm_start_carries_the_model_to_other_rows(case):
    model, (X, y) = fitted(case, warm_start=True), rows(case, 50, seed=1)
    before = model.score_samples(X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "djcore._fitting.density.minimize",
            lambda _, start, monitor, name: (start(), monitor, None),
        )
        assert_allclose(model.fit(X, y).score_samples(X), before)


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
    ["same rows", "same in a class", "empty column", "empty in a class", "all empty", "lonely"],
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
    check_gradient(build(sources, X, Targets(y, np.ones(60), np.arange(3)), 0.2, 2, 1, pool))
