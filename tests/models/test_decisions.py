"""Thresholds and abstention, against a search over every threshold."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import FixedThresholdClassifier, KFold, cross_val_predict

import djcore
from djcore import JointDensityClassifier, JointDensityClassifierCV

from ..helpers import documents


def blobs(n=600, seed=0, shift=1.2, names=("ham", "spam")):
    rng = np.random.default_rng(seed)
    codes = rng.integers(len(names), size=n)
    return rng.normal(size=(n, 2)) + shift * codes[:, None], np.array(names)[codes]


@pytest.fixture
def model():
    return JointDensityClassifier("gaussian").fit(*blobs())


def every_threshold(model, X, y, label, weights):
    """The true positives, false positives and misses at each."""
    p = model.predict_proba(X)[:, model.classes_.tolist().index(label)]
    taken, true = p >= np.append(p, 2)[:, None], y == label
    return (taken & true) @ weights, (taken & ~true) @ weights, (~taken & true) @ weights


@pytest.mark.parametrize("label", ["ham", "spam"])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_target_takes_the_best_threshold(model, label, weighted):
    X, y = blobs(seed=1)
    weights = 1.0 + weighted * (np.arange(len(y)) % 3)
    hits, false, missed = every_threshold(model, X, y, label, weights)
    precision, recall = hits / np.maximum(hits + false, 1), hits / (hits + missed)
    options = {"pos_label": label, "sample_weight": weights}

    found = model.tune_threshold(X, y, precision=0.95, **options)
    assert found["reached"] and found["n_samples"] == len(y) and model.pos_label_ == label
    assert precision_score(y, model.predict(X), **options) == pytest.approx(found["precision"])
    assert recall_score(y, model.predict(X), **options) == pytest.approx(found["recall"])
    assert found["precision"] >= 0.95 and found["recall"] == recall[precision >= 0.95].max()

    model.tune_threshold(X, y, recall=0.97, **options)
    assert (model.predict(X) == label) @ weights == (hits + false)[recall >= 0.97].min()

    for cost in (0.1, 1, 7):
        model.tune_threshold(X, y, cost=cost, **options)
        wrong = (model.predict(X) != y) * np.where(y == label, cost, 1)
        assert wrong @ weights == pytest.approx((false + cost * missed).min())


def test_a_threshold_decides_as_in_scikit_learn_and_changes_no_probability(model):
    X, y = blobs(seed=1)
    before, proba = model.predict(X), model.predict_proba(X)
    assert (model.threshold_, model.pos_label_, model.min_confidence_) == (0.5, "spam", 0)
    peer = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.2, pos_label="ham")
    model.pos_label_, model.threshold_ = "ham", 0.2
    assert_array_equal(model.predict(X), peer.fit(X, y).predict(X))
    assert_array_equal(model.predict_proba(X), proba)
    assert_array_equal(model.explain(X).label, model.predict(X))
    model.threshold_ = None
    assert_array_equal(model.predict(X), before)
    model.threshold_ = model.min_confidence_ = 0.9
    assert_array_equal(model.fit(*blobs()).predict(X), before)


def test_abstention_answers_as_many_rows_as_the_accuracy_allows():
    model = JointDensityClassifier("gaussian").fit(*blobs(names=(3, 5, 7)))
    X, y = blobs(seed=1, names=(3, 5, 7))
    confidence, right = model.predict_proba(X).max(axis=1), model.predict(X) == y
    taken = confidence >= confidence[:, None]
    most = taken.sum(axis=1)[(taken & right).sum(axis=1) >= 0.9 * taken.sum(axis=1)].max()
    found = model.tune_abstention(X, y, accuracy=0.9)
    answers = model.predict(X)
    answered = np.not_equal(answers, None)
    assert answered.sum() == most < len(y) and found["coverage"] == most / len(y)
    assert np.mean(answers[answered] == y[answered]) == found["accuracy"] >= 0.9
    assert model.score(X, y) == pytest.approx(found["accuracy"] * found["coverage"])
    assert model.tune_abstention(X, y, accuracy=0.3)["min_confidence"] == 0
    assert model.predict(X).dtype == y.dtype


def test_abstention_follows_the_threshold(model):
    X, y = blobs(seed=1)
    model.threshold_ = 0.02
    found, answers = model.tune_abstention(X, y, accuracy=0.75), model.predict(X)
    assert np.mean((answers == y)[np.not_equal(answers, None)]) == found["accuracy"] >= 0.75
    assert 0.02 < model.min_confidence_ < 0.5


def test_a_target_out_of_reach_is_said():
    model, (X, y) = JointDensityClassifier("gaussian").fit(*blobs(shift=0)), blobs(seed=1, shift=0)
    with pytest.warns(UserWarning, match="precision of 0.99 is out of reach"):
        found = model.tune_threshold(X, y, precision=0.99)
    assert not found["reached"] and (model.predict(X) == "spam").sum() >= 10
    assert precision_score(y, model.predict(X), pos_label="spam") == found["precision"]
    with pytest.warns(UserWarning, match="accuracy of 1 is out of reach"):
        assert not model.tune_abstention(X, y, accuracy=1)["reached"]


def test_probabilities_that_round_to_0_and_1():
    X, y = blobs(shift=40)
    model = JointDensityClassifier("gaussian", generative_weight=1, C=np.inf).fit(X, y)
    for target in ({"precision": 1}, {"recall": 1}, {"cost": 5}):
        model.tune_threshold(X, y, **target)
        assert model.score(X, y) == 1


def test_cross_validation_is_that_of_scikit_learn(model):
    (X, y), cv = blobs(), KFold(3)
    p = cross_val_predict(model, X, y, cv=cv, method="predict_proba")[:, 1]
    found = model.tune_threshold(X, y, recall=0.9, cv=cv)
    assert found["precision"] == np.mean(y[p >= model.threshold_] == "spam")
    assert found["recall"] == np.mean(p[y == "spam"] >= model.threshold_) >= 0.9


@pytest.mark.parametrize(
    "make",
    [
        lambda: JointDensityClassifier("text", loss="squared_hinge"),
        lambda: JointDensityClassifierCV("text", time_budget=None, C=[1], n_components=1),
    ],
)
@pytest.mark.slow
def test_rows_that_the_fit_held_out_serve(make):
    texts, y = documents(n_rows=9000, n_classes=2, length=8)
    model = make().fit(texts[:6000], y[:6000])
    assert model.tune_threshold(recall=0.95)["n_samples"] < 6000
    assert recall_score(y[6000:], model.predict(texts[6000:])) == pytest.approx(0.95, abs=0.04)
    assert model.tune_threshold(texts[:6000], y[:6000], recall=0.95, cv=3)["n_samples"] == 6000
    assert recall_score(y[6000:], model.predict(texts[6000:])) == pytest.approx(0.95, abs=0.02)
    with pytest.raises(ValueError, match="keeps no held-out rows"):
        pickle.loads(pickle.dumps(model)).tune_abstention(accuracy=0.9)


def test_unlabelled_rows_are_left_out():
    X, y = blobs(names=(0, 1))
    y = np.where(np.arange(len(y)) % 3, y, -1).tolist()
    model = JointDensityClassifier("gaussian", unlabeled=-1, generative_weight=0.1).fit(X, y)
    for cv in (None, 3):
        assert model.tune_threshold(X, y, cost=2, cv=cv)["n_samples"] == 400


@pytest.mark.parametrize("compact", [False, True])
def test_the_rule_is_saved(model, tmp_path, compact):
    X, _ = blobs(seed=1)
    model.pos_label_, model.threshold_, model.min_confidence_ = "ham", 0.9, 0.2
    djcore.save(model, tmp_path / "m", compact=compact)
    others = djcore.load(tmp_path / "m"), djcore.Predictor(tmp_path / "m")
    assert set(model.predict(X)) == {"ham", "spam", None}
    for other in (*others, pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict(X), model.predict(X))


def test_dask_rows_follow_the_rule(model):
    da, (X, y) = pytest.importorskip("dask.array"), blobs(seed=1)
    model.threshold_, model.min_confidence_ = 0.7, 0.6
    lazy = da.from_array(X, (200, 2))
    assert model.predict(lazy).dtype == object
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    assert model.score(lazy, da.from_array(y, 200)) == model.score(X, y)
    assert_array_equal(model.novelty_score(lazy).compute(), model.novelty_score(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one target"),
        ({"precision": 0.9, "recall": 0.9}, "Give one target"),
        ({"precision": 90}, "precision must be"),
        ({"cost": 0}, "cost must be"),
        ({"cost": 1, "pos_label": "Spam"}, "pos_label names 'Spam'"),
        ({"cost": 1, "y": ["ham"] * 600}, "both classes"),
        ({"cost": 1, "y": np.arange(600) % 2}, "none of the model's classes"),
        ({"cost": 1, "y": ["ham"]}, "inconsistent"),
        ({"cost": 1, "X": None}, "need X"),
    ],
)
def test_bad_arguments_leave_the_rule(model, options, message):
    model.threshold_ = 0.3
    with pytest.raises(ValueError, match=message):
        model.tune_threshold(**dict(zip("Xy", blobs(), strict=True)) | options)
    assert (model.threshold_, model.pos_label_) == (0.3, "spam")


def test_what_cannot_have_a_threshold(model):
    with pytest.raises(ValueError, match="threshold_ must be"):
        model.threshold_ = 50
    with pytest.raises(NotFittedError):
        JointDensityClassifier().tune_threshold(cost=1)
    three = model.fit(*blobs(names=tuple("abc")))
    assert not hasattr(three, "threshold_")
    with pytest.raises(ValueError, match="two classes; the model has 3"):
        three.threshold_ = 0.3
