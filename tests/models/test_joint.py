import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

from djcore import JointDensityClassifier
from djcore.sources import Bernoulli, Multinomial

from ..helpers import corpus


def test_densities_agree_with_scipy():
    X, y = corpus()
    sources = [Multinomial(slice(20, None)), Bernoulli(range(20), binarize=1)]
    model = JointDensityClassifier(sources, n_components={1: 3}, random_state=0).fit(X, y)
    new = corpus(seed=1)[0]
    words, flags = new.toarray()[:, 20:], new.toarray()[:, :20] > 1
    joint = np.log(model.weights_) + np.transpose(
        [
            stats.multinomial.logpmf(words, words.sum(axis=1), p)
            + stats.bernoulli.logpmf(flags, q).sum(axis=1)
            for p, q in zip(*(source.mean_ for source in model.sources_), strict=True)
        ]
    )
    by_class = np.transpose([logsumexp(joint[:, model.component_class_ == k], 1) for k in range(3)])
    assert_array_equal(model.component_class_, [0, 1, 1, 1, 2])
    assert_allclose(model.score_samples(new), logsumexp(joint, axis=1))
    assert_allclose(model.component_proba(new), softmax(joint, axis=1), atol=1e-12)
    assert_allclose(model.predict_joint_log_proba(new), by_class)
    assert_allclose(model.predict_proba(new), softmax(by_class, axis=1), atol=1e-12)


@pytest.mark.parametrize("source", ["multinomial", "bernoulli"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_density_sums_to_one(source, dtype):
    X, y = corpus(n_words=5, length=4)
    model = JointDensityClassifier(source, n_components=2, random_state=0).fit(X.astype(dtype), y)
    rows = np.array(list(itertools.product(range(5 if source == "multinomial" else 2), repeat=5)))
    rows = rows[rows.sum(axis=1) == 4] if source == "multinomial" else rows
    assert np.exp(model.score_samples(rows)).sum() == pytest.approx(1, abs=1e-12)


def test_two_class_decision_is_the_log_odds():
    X, y = corpus(n_classes=2)
    model = JointDensityClassifier(n_components=2, random_state=0).fit(X, y)
    joint = model.predict_joint_log_proba(X)
    assert_allclose(model.decision_function(X), joint[:, 1] - joint[:, 0], atol=1e-10)


@pytest.mark.parametrize("source", ["multinomial", "bernoulli"])
def test_components_solve_what_no_line_can(source):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 600))
    X = rng.poisson(0.05 + 1.5 * np.repeat(np.c_[a, 1 - a, b, 1 - b], 6, axis=1))

    def accuracy(n_components):
        model = JointDensityClassifier(source, n_components=n_components, n_init=3, random_state=0)
        return model.fit(X[:400], (a ^ b)[:400]).score(X[400:], (a ^ b)[400:])

    assert accuracy(1) < 0.7 and accuracy(2) > 0.97


def test_n_init_keeps_the_lowest_loss():
    X, y = corpus()

    def loss(random_state, n_init=1):
        model = JointDensityClassifier(n_components=3, n_init=n_init, random_state=random_state)
        return model.fit(X, y).history_[-1]

    rng = np.random.default_rng(0)
    singles = [loss(rng) for _ in range(4)]
    assert len(set(singles)) > 1
    assert loss(np.random.default_rng(0), 4) == min(singles)


@pytest.mark.parametrize(
    ("labels", "marker"),
    [([0, 1], -1), (["a", "b"], "?"), (["a", "b"], -1), ([0, 1], np.nan), (["a", "b"], np.nan)],
)
def test_unlabelled_rows_teach_words_that_no_labelled_row_has(labels, marker):
    X = np.array([[5, 0, 0, 0], [0, 0, 5, 0]] + [[3, 3, 0, 0], [0, 0, 3, 3]] * 20)
    model = JointDensityClassifier(generative_weight=0.5, C=10, alpha=0.1, unlabeled=marker)
    model.fit(X, labels + [marker] * 40)
    assert model.classes_.tolist() == labels
    assert (model.predict_proba([[0, 4, 0, 0], [0, 0, 0, 4]]).diagonal() > 0.99).all()


def test_minus_one_is_a_class_unless_named():
    X, y = corpus()
    assert JointDensityClassifier().fit(X, y - 1).classes_.tolist() == [-1, 0, 1]


@pytest.mark.parametrize("source", ["multinomial", "bernoulli"])
def test_top_features_are_distinctive_not_merely_common(source):
    rates = np.array([[9, 2, 0.05, 0.5], [9, 0.05, 2, 0.5]])
    y = np.arange(200) % 2
    X = pd.DataFrame(
        np.random.default_rng(0).poisson(rates[y]), columns=["the", "cat", "dog", "and"]
    )
    model = JointDensityClassifier(source).fit(X, y)
    assert model.top_features(1).tolist() == [["cat"], ["dog"]]
    model.fit(X.to_numpy(), y)
    assert model.top_features(1).tolist() == [[1], [2]]
    assert model.top_features(99, list("abcd"))[:, [0, -1]].tolist() == [["b", "c"], ["c", "b"]]
    with pytest.raises(ValueError, match="3 feature_names for 4"):
        model.top_features(1, list("abc"))


@pytest.mark.parametrize(
    "columns", [["b", "c"], [1, -2], slice(1, 3), slice("b", "c"), [False, True, True, False]]
)
def test_ways_to_name_columns(columns):
    X, y = corpus(n_words=4)
    frame = pd.DataFrame(X.toarray(), columns=list("abcd"))
    source = Multinomial(columns)
    model = JointDensityClassifier(source).fit(frame, y)
    alone = JointDensityClassifier().fit(X[:, 1:3], y)
    assert_allclose(model.predict_proba(frame), alone.predict_proba(X[:, 1:3]))
    assert not hasattr(source, "mean_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sources": "poison"}, "sources must be"),
        ({"sources": []}, "sources must be"),
        ({"sources": Multinomial([300])}, "column 300"),
        ({"sources": Multinomial("a")}, "no column names"),
        ({"sources": [Multinomial(), Bernoulli(3)]}, "column 3 more than once"),
        ({"sources": Bernoulli(binarize=-1)}, "binarize"),
        ({"n_components": 0}, "n_components"),
        ({"n_components": {7: 2}}, "n_components names 7"),
        ({"generative_weight": 1.5}, "generative_weight"),
        ({"C": 0}, "C must"),
        ({"C": np.nan}, "C must"),
        ({"alpha": -1}, "alpha"),
        ({"solver": "newton"}, "solver"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {0: -1}}, "class_weight"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        JointDensityClassifier(**settings).fit(*corpus())


@pytest.mark.parametrize("marker", [np.nan, pd.NA])
@pytest.mark.parametrize(("labels", "dtype"), [([1, 2], "Int64"), (["a", "b"], "string")])
def test_pandas_gaps_can_mark_unlabelled_rows(labels, dtype, marker):
    y = pd.Series([*labels, None], dtype=dtype)
    assert JointDensityClassifier(unlabeled=marker).fit(np.eye(3), y).classes_.tolist() == labels
    with pytest.raises(ValueError, match="missing labels"):
        JointDensityClassifier().fit(np.eye(3), y)
