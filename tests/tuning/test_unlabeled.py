"""Unlabelled rows: they help where clusters are classes, and are left out where they are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from sklearn.naive_bayes import ComplementNB

from bench.robustness import five_newsgroups
from bench.unlabeled import draws
from djcore import JointDensityClassifier
from djcore._data.targets import Targets
from djcore.sources import Multinomial

from ..helpers import as_texts, build, numerical_gradient, real_data


def topics(shares=(0.25,) * 4, n=1600, seed=0):
    """Short documents over many words, so that a few of them show little of a topic."""
    rng = np.random.default_rng(seed)
    words = rng.dirichlet(np.full(1500, 0.3), len(shares))
    y = rng.choice(len(shares), n, p=shares)
    return sparse.csr_array(rng.multinomial(20, (words[y] + words.mean(axis=0) / 2) / 1.5)), y


def few(y, per_class=10):
    """Labels for the first rows of each class, in the first half of the rows."""
    given = np.full(len(y) // 2, -1)
    for k in np.unique(y):
        given[np.flatnonzero(y[: len(given)] == k)[:per_class]] = k
    return given


def both(X, y, given, **settings):
    """Fits with and without the unlabelled rows, and the gain on the second half of the rows."""
    n, known = len(given), np.flatnonzero(given >= 0)
    model = JointDensityClassifier(unlabeled=-1, random_state=0, **settings).fit(X[:n], given)
    rows = X.iloc[known] if isinstance(X, pd.DataFrame) else X[known]
    alone = JointDensityClassifier(random_state=0, **settings).fit(rows, given[known])
    return model, alone, model.score(X[n:], y[n:]) - alone.score(X[n:], y[n:])


@pytest.mark.filterwarnings("ignore:Components")
@pytest.mark.parametrize(
    "settings",
    [{}, {"sources": "bernoulli"}, {"n_components": {0: 2}}, {"C": 30}, {"missing": "bound"}],
)
def test_they_help_where_the_clusters_are_the_classes(settings):
    X, y = topics()
    model, alone, gain = both(X, y, few(y), **settings)
    assert model.unlabeled_used_ and not alone.unlabeled_used_
    assert gain > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_three_labels_a_class_are_enough(seed):
    X, y = topics(seed=seed)
    model, _, gain = both(X, y, few(y, 3))
    assert model.unlabeled_used_ and gain > 0.3


def test_they_are_left_out_where_characters_tell_more():
    X, y = topics((0.5, 0.5))
    # Each text has a word of its own, whose ending gives the class away.
    texts = [f"{text} q{i}{('ing', 'ous')[y[i]] * 6}" for i, text in enumerate(as_texts(X))]
    model, _, gain = both(np.array(texts, object), y, few(y), sources="text")
    assert gain >= 0 and not model.unlabeled_used_ and model.loss_ == "squared_hinge"


def test_they_help_strings_beside_other_columns():
    X, y = topics()
    texts = [" ".join(f"w{v}" for v in np.repeat(np.arange(len(row)), row)) for row in X.toarray()]
    assert both(np.array(texts, object), y, few(y), sources="text")[2] > 0.1
    frame = pd.DataFrame({"body": texts, "colour": np.resize(["red", "blue", None], len(y))})
    assert both(frame, y, few(y), sources="infer")[2] > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_huge_class_does_not_leak_into_small_ones(seed):
    X, y = topics((0.82, 0.1, 0.04, 0.04), seed=seed)
    assert both(X, y, few(y))[2] >= 0


@pytest.mark.parametrize("seed", range(3))
def test_they_are_left_out_where_the_clusters_cut_across_the_classes(seed):
    rng = np.random.default_rng(seed)
    X, y = topics((0.5, 0.5), seed=seed)[0], rng.integers(2, size=1600)
    cues = rng.poisson(np.where(np.arange(4) % 2 == y[:, None], 1.0, 0.2))
    X = sparse.hstack([3 * X, sparse.csr_array(cues)], format="csr")
    model, _, gain = both(X, y, few(y, 30))
    assert gain > -0.02
    # Unguarded, EM finds the two topics.
    plain = both(X, y, few(y, 30), generative_weight=1, C=np.inf)[0]
    assert plain.score(X[800:], y[800:]) < 0.56 < model.score(X[800:], y[800:])


def test_leaving_them_out_gives_the_labelled_fit():
    X = topics()[0]
    y = np.random.default_rng(1).integers(3, size=X.shape[0])
    model, alone, _ = both(X, y, few(y))
    assert not model.unlabeled_used_
    assert_array_equal(model.predict_proba(X), alone.predict_proba(X))


def test_a_given_generative_weight_starts_from_the_guesses():
    X, y = topics()
    model, _, gain = both(X, y, few(y, 5), generative_weight=0.1, C=100, alpha=0.1)
    assert model.unlabeled_used_ and gain > 0.2
    assert not both(X, y, few(y), generative_weight=0)[0].unlabeled_used_


def test_one_label_a_class_is_trusted():
    X = np.array([[5, 0, 0, 0], [0, 0, 5, 0]] + [[3, 3, 0, 0], [0, 0, 3, 3]] * 20)
    model = JointDensityClassifier(unlabeled=-1).fit(X, [0, 1] + [-1] * 40)
    assert (model.predict_proba([[0, 4, 0, 0], [0, 0, 0, 4]]).diagonal() > 0.6).all()


def test_a_row_of_weight_zero_is_no_row_and_its_class_is_never_guessed():
    X, y = topics()
    given, weights = few(y), np.ones(800)
    weights[(given == 1) | (np.arange(800) > 700)] = 0
    kept = np.flatnonzero(weights)
    model = JointDensityClassifier(unlabeled=-1).fit(X[:800], given, weights)
    without = JointDensityClassifier(unlabeled=-1).fit(X[kept], given[kept])
    assert model.unlabeled_used_ and model.classes_.tolist() == [0, 1, 2, 3]
    assert np.mean(model.predict(X) == without.predict(X)) > 0.97


@pytest.mark.filterwarnings("ignore:Components")
@pytest.mark.parametrize("sources", ["gaussian", "poisson", "categorical", "infer", "multinomial"])
@pytest.mark.parametrize(
    ("labels", "n_unlabelled"), [([0, 1], 1), ([0, 0, 1], 3), ([0, 0, 1, 1, 2, 2, 2], 40)]
)
def test_tiny_problems_with_gaps_and_empty_rows(sources, n_unlabelled, labels):
    rng = np.random.default_rng(0)
    X = rng.poisson(2, (len(labels) + n_unlabelled, 4)).astype(float)
    X[-1], X[0, 0] = 0, np.nan
    model = JointDensityClassifier(sources, unlabeled=-1).fit(X, labels + [-1] * n_unlabelled)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_the_thread_count_changes_nothing():
    X, y = topics(n=8000)
    one, two = (
        JointDensityClassifier(unlabeled=-1, n_jobs=jobs).fit(X[:4000], few(y)) for jobs in (1, 2)
    )
    assert one.unlabeled_used_
    assert_array_equal(one.parameters_, two.parameters_)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (2, 1, 3)])
def test_a_guess_is_a_row_shared_among_the_classes(sizes):
    rng = np.random.default_rng(0)
    X, weights = rng.poisson(2, (12, 5)).astype(float), rng.uniform(0.5, 2, 12)
    classes, edges = np.r_[0, 1, 2, 0, [-1] * 8], np.r_[0, np.cumsum(sizes)]
    soft_labels = rng.dirichlet(np.ones(3), 8)
    plain, soft = (
        build([Multinomial()], X, Targets(classes, weights, edges, given), 0.3, 2, 0.5)
        for given in (None, soft_labels)
    )
    theta, gradient = rng.normal(size=soft.size), np.empty(soft.size)
    joint = plain.shards.single_item.scores(plain.unpack(theta).terms)[4:] + plain.log_weights(
        theta
    )
    log_p = np.column_stack([logsumexp(part, axis=1) for part in np.split(joint, edges[1:-1], 1)])
    term = weights[4:] @ (soft_labels * (log_p - logsumexp(joint, axis=1)[:, None])).sum(axis=1)
    assert plain(theta, gradient).value - soft(theta, gradient).value == pytest.approx(term)
    numeric = numerical_gradient(lambda t: soft(t, np.empty_like(t)).value, theta)
    assert_allclose(gradient, numeric, atol=1e-5)


@pytest.mark.slow
def test_fifteen_labels_a_newsgroup():
    X, y, *test = real_data(next, draws("20news"))
    ours = JointDensityClassifier(unlabeled=-1).fit(X, y).score(*test)
    assert ours > ComplementNB().fit(X[y >= 0], y[y >= 0]).score(*test) + 0.08


@pytest.mark.slow
def test_three_labels_in_each_of_five_newsgroups():
    draws = real_data(list, five_newsgroups())
    model = JointDensityClassifier("text", unlabeled="?")
    assert np.mean([model.fit(X, y).score(*test) for X, y, *test in draws]) > 0.8
