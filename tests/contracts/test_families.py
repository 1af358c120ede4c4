"""One set of tests for each protocol of `_families/base.py`, run on every family that claims it."""

import importlib
import pkgutil
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from djcore import Mixture, _families
from djcore._data import Targets, WeightedRows, as_dataset
from djcore._families import Regularizer, base
from djcore._inference import Columns
from djcore._linalg import DenseMatrix, SparseWeights, SparsityPattern
from djcore._shards import single_shard
from djcore.sources import Embedding, HiddenMarkov, bind_linear

from ..helpers import blanked, build, check_gradient, numerical_gradient
from ..sources.test_sources import CASES, fitted, generative, rows

FAMILIES = {
    "multinomial": _families.MultinomialFamily,
    "bernoulli": _families.BernoulliFamily,
    "categorical": _families.CategoricalFamily,
    "smooth": _families.SmoothCategoricalFamily,
    "poisson": _families.PoissonFamily,
    "dirichlet": _families.DirichletFamily,
    "diag": _families.DiagonalFamily,
    "tied": _families.CorrelatedFamily,
    "full": _families.CorrelatedFamily,
    "fixed": _families.CorrelatedFamily,
    "embedding": _families.EmbeddingFamily,
    "linear": _families.CenteredLinear,
    "sparse": _families.SparseMultinomialFamily,
    "markov": _families.HiddenMarkovFamily,
}
# These only predict, and each has a test of its own.
PREDICTORS = {_families.LinearScorer, _families.RoundedFamily, _families.LabelScorer}
N_SAMPLES, N_COMPONENTS = 40, 3
R = np.random.default_rng(2).dirichlet(np.ones(N_COMPONENTS), N_SAMPLES)
MIXING = np.array([0.2, 0.3, 0.5])


def claiming(protocol):
    return [name for name, family in FAMILIES.items() if protocol in family.__mro__]


def each(protocol):
    return pytest.mark.parametrize("name", claiming(protocol))


def each_case(protocol):
    """For the tests that go through an estimator."""
    names = [name for name in claiming(protocol) if name in CASES]
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


SLOW = pytest.mark.slow
with_missing = pytest.mark.parametrize("missing", [0, 0.3])


def each_in_training(protocol):
    """With missing values and without. Sparse weights train only on complete rows."""
    pairs = [(name, missing) for name in claiming(protocol) for missing in (0, 0.3)]
    return pytest.mark.parametrize(("name", "missing"), [p for p in pairs if p != ("sparse", 0.3)])


def case_of(name):
    if name == "embedding":
        return CASES["diag"]._replace(source=Embedding())
    return CASES[
        {"sparse": "multinomial", "linear": "diag", "markov": "categorical"}.get(name, name)
    ]


#: A common word, a word of one component, and a word of two.
PATTERN = SparsityPattern(3, np.array([1]), np.array([0, 1, 1, 3]), np.array([2, 0, 1], np.int32))


def dataset_of(X, as_strings):
    """As strings, a row's three categories are letters, and a missing one is N."""
    if as_strings:
        X = ["".join("N" if np.isnan(code) else "ACG"[int(code)] for code in row) for row in X]
    return as_dataset(X)


class Example(NamedTuple):
    """A family at a random theta, with its training rows."""

    family: Any
    theta: np.ndarray
    X: np.ndarray
    encoder: Any

    @classmethod
    def of(cls, name, missing=0.0, seed=0):
        X = rows(case_of(name), N_SAMPLES // 2, seed)[0]
        weights, encoder = np.ones(N_SAMPLES), None
        if name == "linear":
            shards = single_shard(WeightedRows(DenseMatrix(X), weights))
            family = bind_linear(shards, N_COMPONENTS)[0]
        else:
            X, is_markov = blanked(X, missing, seed + 1), name == "markov"
            if name == "embedding":
                X = np.where(np.isnan(X[:, :1]), np.nan, np.nan_to_num(X))
            source, width = (HiddenMarkov(), 1) if is_markov else (case_of(name).source, 3)
            shards = single_shard(WeightedRows(dataset_of(X, is_markov), weights))
            encoder, family, *_ = source._bind(Columns(width), shards, N_COMPONENTS)
        if name == "sparse":
            dense, family = (
                family,
                FAMILIES[name](family.groups, family.pooled, PATTERN, family.dtype),
            )
            family.lengths = dense.lengths
        assert type(family) is FAMILIES[name]
        return cls(family, np.random.default_rng(1).normal(size=family.size) / 5, X, encoder)

    @property
    def params(self):
        return self.family.unpack(self.theta)

    @property
    def encoded(self):
        if self.encoder is None:
            return DenseMatrix(self.X)
        return self.encoder.encode(dataset_of(self.X, type(self.family) is FAMILIES["markov"]))

    @property
    def data(self):
        return self.family.prepare(self.encoded)

    def log_prob(self):
        out = np.full((len(self.X), N_COMPONENTS), np.nan)
        self.family.log_prob(self.params, self.data, out, False)
        return out

    def log_density(self):
        return self.log_prob() + self.family.log_pooled(self.data)[:, None]

    def statistics(self, R):
        return self.family.statistics(self.params, self.data, R)

    def gradient(self, statistics, reg):
        out = np.empty(self.family.size)
        return out, self.family.gradient(self.params, statistics, reg, out)

    def with_parameters(self, parameters):
        family, theta = self.family.with_parameters(parameters)
        return self._replace(family=family, theta=theta)

    def gradients(self, R):
        lazy = self.family.gradients(self.params, self.encoded, self.data, R, None)
        out = np.zeros(lazy.shape)
        lazy.fill(out)
        return out


def test_every_family_is_covered():
    found = {
        value
        for module in pkgutil.iter_modules(_families.__path__, "djcore._families.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, type) and base.Scorer in value.__mro__
    }
    concrete = {family for family in found if not family.__abstractmethods__}
    assert concrete == set(FAMILIES.values()) | PREDICTORS
    assert set(CASES) <= set(FAMILIES)


# Scorer


@with_missing
@each(base.Scorer)
def test_scores_are_added_and_do_not_depend_on_the_other_rows(name, missing, pool):
    example, subset = Example.of(name, missing), np.array([7, 0, 31, 7])
    out = R[subset]
    example.family.log_prob(example.params, example.data.take(subset), out, True)
    assert_allclose(out, (R + example.log_prob())[subset], atol=1e-12)
    # An unknown letter is one more letter to an HMM.
    assert example.data.has_missing == (np.isnan(example.X).any() and name != "markov")


@each(base.Scorer)
def test_components_are_equal_at_zero(name, pool):
    example = Example.of(name, 0.3)
    assert_allclose(
        np.ptp(example._replace(theta=0 * example.theta).log_prob(), axis=1), 0, atol=1e-12
    )


def test_linear_scores_are_a_product(pool):
    centered = Example.of("linear")
    X, table = centered.X, centered.theta.reshape(3, N_COMPONENTS)
    assert_allclose(centered.log_prob(), (X - X.mean(axis=0)) @ table, atol=1e-12)
    plain = centered._replace(family=_families.LinearScorer(None, N_COMPONENTS), theta=table)
    assert_allclose(plain.log_prob(), X @ table, atol=1e-12)


def test_a_rounded_multinomial_keeps_the_log_odds_and_has_no_density(pool):
    exact = Example.of("multinomial")
    family = _families.round_multinomial(exact.family, exact.params, 0.01)
    rounded = exact._replace(family=family, theta=np.zeros(0))
    assert_allclose(np.diff(rounded.log_prob()), np.diff(exact.log_prob()), atol=0.05)
    with pytest.raises(ValueError, match="no density"):
        rounded.log_density()


def test_label_scores_are_a_product_with_the_mean_where_missing(pool):
    example = Example.of("sparse", 0.3)
    features, table = _families.CountFeatures(np.arange(3.0)), SparseWeights(PATTERN, example.theta)
    scorer = example._replace(family=_families.LabelScorer(features, PATTERN, 3))
    filled = np.where(np.isnan(example.X), features.means, example.X)
    assert_allclose(scorer.log_prob(), filled @ table.rows(slice(None)), atol=1e-12)


# Trainable


@each_in_training(base.Trainable)
def test_gradient_agrees_with_finite_differences(name, missing, pool):
    example, reg = Example.of(name, missing), Regularizer(0.3, 0.7, 0.5)

    def loss(theta):
        moved = example._replace(theta=theta)
        return sum(moved.gradient(moved.statistics(R), reg)[1]) - (R * moved.log_prob()).sum()

    found = example.gradient(example.statistics(R), reg)[0]
    assert_allclose(found, numerical_gradient(loss, example.theta), rtol=1e-6, atol=1e-6)


@each_in_training(base.Trainable)
def test_statistics_add_across_shards(name, missing, pool):
    """With missing values, only one of the two shards has any."""
    example, reg = Example.of(name, missing), Regularizer(0.3, 0.7, 0.5)
    first = ~np.isnan(example.X).any(axis=1) & (np.arange(N_SAMPLES) < 25)
    parts = [example._replace(X=example.X[part]).statistics(R[part]) for part in (first, ~first)]
    added = tuple(a + b for a, b in zip(*parts, strict=True))
    expected = example.gradient(example.statistics(R), reg)[0]
    assert_allclose(example.gradient(added, reg)[0], expected, atol=1e-10)


@each_in_training(base.Trainable)
def test_hessian_estimates_are_positive(name, missing, pool):
    example, reg = Example.of(name, missing), Regularizer(0.3, 0.7, 0.5)
    family, arguments = example.family, (example.params, example.data)
    diagonal = family.hessian_diag(*arguments, R * (1 - R), 0.3 * R, reg)
    shared = family.shared_hessian_diag(*arguments, 0.3 * R, reg)
    assert (diagonal.shape, shared.shape) == ((family.size,), (family.n_shared,))
    assert (diagonal > 0).all() and (shared > 0).all()


@pytest.mark.parametrize("missing", [0, 0.02, 0.3, 0.7])
@pytest.mark.parametrize(("g", "C", "alpha"), [(0, np.inf, 0), (0.3, 0.5, 0.7)])
@pytest.mark.slow
@each_case(base.Trainable)
def test_gradient_of_the_objective(case, missing, g, C, alpha, pool):
    X, y = rows(case, 25)
    y[::7] = -1
    targets = Targets(y, np.random.default_rng(0).uniform(0.5, 2, 50), np.array([0, 2, 3]))
    check_gradient(build([clone(case.source)], blanked(X, missing), targets, g, C, alpha))


# SupportsEM


@each(base.SupportsEM)
def test_the_m_step_is_a_stationary_point(name, pool):
    example, reg = Example.of(name), Regularizer(1, 0.7, np.inf)
    statistics = example.statistics(R)
    best = example._replace(theta=example.family.maximize(statistics, reg.alpha))
    gradient, terms = best.gradient(statistics, reg)
    assert_allclose(gradient, 0, atol=1e-6)
    prior = best.family.prior_cost(best.params, statistics, reg, gradient)
    assert prior == pytest.approx(terms.prior)


@each(base.SupportsEM)
def test_kmeans_features_are_finite_and_equal_for_equal_rows(name, pool):
    example = Example.of(name, 0.3)
    data = example._replace(X=np.tile(example.X, (2, 1))).data
    matrix, row_scale, column_weight = example.family.kmeans_features(data)
    points = row_scale[:, None] * matrix.dense() * np.sqrt(column_weight)
    # Some pairs of letters are in no row.
    points = points[:, points.any(axis=0)] if name == "markov" else points
    assert np.isfinite(points).all() and np.ptp(points, axis=0).all()
    assert_array_equal(points[:N_SAMPLES], points[N_SAMPLES:])


@with_missing
@pytest.mark.slow
@each_case(base.SupportsEM)
def test_em_ends_where_both_solvers_do(case, missing):
    X, y = rows(case, 60)
    y[::2], X = -1, blanked(X, missing)
    em = generative(case, alpha=0.5, unlabeled=-1, tol=1e-13, max_iter=3000).fit(X, y)
    assert (np.diff(em.history_) < 1e-9).all()
    for solver in ("scipy", "native"):
        descent = clone(em).set_params(C=1e14, solver=solver).fit(X, y)
        assert_allclose(descent.score_samples(X), em.score_samples(X), atol=1e-4)


# SupportsFusedEStep


@with_missing
@each(base.SupportsFusedEStep)
def test_the_fused_e_step_is_the_plain_one(name, missing, pool):
    example, sample_weight = Example.of(name, missing), np.linspace(0.5, 2, N_SAMPLES)
    joint = example.log_prob() + np.log(MIXING)
    resp = softmax(joint, axis=1) * sample_weight[:, None]
    likelihood, totals, statistics = example.family.e_step(
        example.params, example.data, np.log(MIXING), sample_weight
    )
    assert likelihood == pytest.approx(sample_weight @ logsumexp(joint, axis=1))
    assert_allclose(totals, resp.sum(axis=0))
    assert_allclose(statistics, example.statistics(resp))


# SupportsDensity


@each(base.SupportsDensity)
def test_free_parameters_are_counted(name, pool):
    counts = {"multinomial": 2, "categorical": 6, "smooth": 6, "diag": 6, "full": 9, "markov": 9}
    per_component = counts.get(name, 3)
    per_component = PATTERN.size / N_COMPONENTS if name == "sparse" else per_component
    shared = 6 if name == "tied" else 0
    assert Example.of(name).family.n_free == N_COMPONENTS * per_component + shared


@with_missing
@pytest.mark.slow
@each_case(base.SupportsDensity)
def test_density_has_total_one(case, missing):
    points, volume = case.space()
    total = np.exp(fitted(case, missing).score_samples(points)).sum() * volume
    assert total == pytest.approx(1, abs=1e-10 if volume == 1 else 1e-3)


@with_missing
@pytest.mark.slow
@each_case(base.SupportsDensity)
def test_parameters_are_recovered_from_samples(case, missing):
    truth = generative(case).fit(*rows(case, 300))
    X, y = truth.sample(30_000, random_state=0)
    refit = generative(case).fit(blanked(X, missing), y)
    assert_allclose(refit.weights_, truth.weights_, atol=0.01)
    for name in ("mean_", "covariance_", "concentration_"):
        ours, theirs = (getattr(model.sources_[0], name, 0) for model in (refit, truth))
        assert_allclose(ours, theirs, atol=0.03 * np.max(theirs))


@pytest.mark.parametrize("container", [np.asarray, pytest.param(sparse.csr_array, marks=SLOW)])
@pytest.mark.parametrize(
    "missing", [pytest.param(0, marks=SLOW), 0.3, pytest.param(0.7, marks=SLOW)]
)
@each_case(base.SupportsDensity)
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


@pytest.mark.parametrize(
    "name", sorted(set(claiming(base.SupportsDensity)) & set(CASES) - {"multinomial", "dirichlet"})
)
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


# SupportsExplain


@with_missing
@each(base.SupportsExplain)
def test_contributions_add_up_to_the_contrast(name, missing, pool):
    example, D = Example.of(name, missing), R - 1 / N_COMPONENTS
    found = example.family.contributions(example.params, example.data, D).dense()
    assert_allclose(found.sum(axis=1), (D * example.log_prob()).sum(axis=1), atol=1e-10)
    missing_mask = np.isnan(example.X)
    assert not found[missing_mask.all(axis=1) if name == "markov" else missing_mask].any()


@with_missing
@each_case(base.SupportsExplain)
def test_shares_add_up_to_the_log_odds_less_the_prior(case, missing):
    model, X = fitted(case, n_components=1), blanked(rows(case, 20, seed=1)[0], missing)
    shares, baseline, label, against = model.explain(X)
    assert_array_equal(label, model.predict(X))
    assert_allclose(shares.sum(axis=1) + baseline, np.abs(model.decision_function(X)))
    assert_allclose(baseline, np.log(model.weights_[label] / model.weights_[against]), atol=1e-9)
    assert not shares[np.isnan(X)].any()
    stored = np.nan_to_num(X) != 0
    assert_allclose(model.explain(sparse.csr_array(X)).shares.toarray()[stored], shares[stored])


@each_case(base.SupportsExplain)
def test_shares_of_a_mixture_leave_only_its_weights_and_entropy(case):
    model, X = fitted(case), rows(case, 20, seed=1)[0]
    q = model.component_proba(X)[:, :2]
    q /= q.sum(axis=1, keepdims=True)
    first = q @ np.log(model.weights_[:2]) + stats.entropy(q, axis=1) - np.log(model.weights_[2])
    explanation = model.explain(X)
    assert_allclose(explanation.baseline, np.where(explanation.label, -first, first), atol=1e-9)


# SupportsWarmStart


@each_case(base.SupportsWarmStart)
def test_warm_start_carries_the_model_to_other_rows(case):
    model, (X, y) = fitted(case, warm_start=True), rows(case, 50, seed=1)
    before = model.score_samples(X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "djcore._fitting.density.minimize",
            lambda _, start, monitor, name: (start(), monitor, None),
        )
        assert_allclose(model.fit(X, y).score_samples(X), before)


@each(base.SupportsWarmStart)
def test_another_family_is_not_adopted(name, pool):
    other = Example.of("bernoulli" if name == "poisson" else "poisson")
    assert Example.of(name).family.adopt(other.family, other.params) is None


# SupportsFisher


@with_missing
@each(base.SupportsFisher)
def test_fisher_gradients_agree_with_finite_differences(name, missing, pool):
    example = Example.of(name, missing)
    parameters = example.family.parameters(example.theta, example.params)
    assert_allclose(
        example.with_parameters(parameters).log_density(), example.log_density(), atol=1e-9
    )
    expected = numerical_gradient(
        lambda moved: (R * example.with_parameters(moved).log_density()).sum(axis=1), parameters
    )
    assert_allclose(example.gradients(R), expected.T, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(claiming(base.SupportsFisher)) - {"markov"}))
def test_information_is_the_mean_squared_gradient(name, pool):
    """An HMM's is that of the path too, and tests/sources/test_hidden_markov.py checks it."""
    points, volume = case_of(name).space()
    example = Example.of(name)._replace(X=points)
    joint = np.exp(example.log_density()) * volume * MIXING
    expected = sum(
        joint[:, k] @ example.gradients(np.tile(one_hot, (len(points), 1))) ** 2
        for k, one_hot in enumerate(np.eye(N_COMPONENTS))
    )
    found = example.family.information(example.params, MIXING)
    assert_allclose(found, expected, rtol=1e-8 if volume == 1 else 1e-2)


# SupportsBound

OUTER, INNER = np.array([0, 1, 2, 2]), np.array([1, 0, 0, 2])


@each(base.SupportsBound)
def test_cross_log_prob_agrees_with_enumeration(name, pool):
    example = Example.of(name, 0.3)
    found = example.family.cross_log_prob(example.params, OUTER, INNER)
    values = np.unique(CASES[name].space()[0])
    for column in range(3):
        X = np.where(np.arange(3) == column, values[:, None], np.nan)
        logs = example._replace(X=X).log_density()
        assert_allclose(found[column], (np.exp(logs[:, OUTER]) * logs[:, INNER]).sum(axis=0))


@each(base.SupportsBound)
def test_cross_gradient_agrees_with_finite_differences(name, pool):
    example, weights = Example.of(name, 0.3), R[: len(OUTER)].T
    family, one_hot = example.family, np.eye(N_COMPONENTS)

    def total(theta):
        return (weights * family.cross_log_prob(family.unpack(theta), OUTER, INNER)).sum()

    in_outer, in_inner = family.cross_gradient(example.params, OUTER, INNER, weights)
    found = in_outer @ one_hot[OUTER] + in_inner @ one_hot[INNER]
    assert_allclose(found.ravel(), numerical_gradient(total, example.theta), atol=1e-7)
