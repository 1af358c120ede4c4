import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_iris
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from djcore import JointDensityClassifier, JointDensityClassifierCV, fisher_scores
from djcore._tuning import search as _search
from djcore._tuning import trials as _trials
from djcore._tuning.calibration import calibrate
from djcore.models import _joint_cv
from djcore.sources import Categorical, Gaussian, Text
from djcore.text import Vectorizer

from ..helpers import assert_probabilities, blanked, corpus, documents, numerical_gradient
from ..sources.test_sources import CASES, rows

_REPEATS = "a repeated row can fall into two folds, and a weighted one cannot"


@pytest.mark.slow
@parametrize_with_checks(
    [
        JointDensityClassifierCV(
            "gaussian",
            generative_weight=[0.03, 0.3],
            C=1.0,
            alpha=1.0,
            margin=0.0,
            n_components=1,
            class_weight=None,
        )
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": _REPEATS for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", CASES)
def test_every_source_and_its_best_params(name):
    X, y = rows(CASES[name], 40)
    model = JointDensityClassifierCV(CASES[name].source).fit(X := blanked(X, 0.1), y)
    plain = JointDensityClassifier(**model.best_params_, tol=model.tol).fit(X, y)
    assert_allclose(model.predict_joint_log_proba(X), plain.predict_joint_log_proba(X), atol=1e-9)
    results = model.cv_results_
    assert len({len(column) for column in results.values()}) == 1 and len(results["params"]) > 3
    assert results["rank_test_score"][model.best_index_] == 1
    assert results["n_folds"][model.best_index_] == 3


def test_the_margin_is_in_the_conditional_term_alone():
    X, y = corpus(n_rows=30, n_words=8, length=5)
    y[:6], g, C = 0, 0.3, 2.0
    settings = {"generative_weight": g, "C": C, "alpha": 0.5, "tol": 1e-14}
    model = JointDensityClassifier(margin=1.5, **settings).fit(X, y)
    sizes, own = np.bincount(y), np.eye(3)[y]
    margins = 1.5 * (1 + np.log(sizes.max() / sizes) / 2)

    def objective(theta):
        moved = model.with_parameters(theta)
        joint, eta = moved.predict_joint_log_proba(X), np.log(moved.sources_[0].mean_)
        fit = (1 - g) * log_softmax(joint - own * margins, axis=1) + g * joint
        return (own * fit).sum() + g * 0.5 * eta.sum() - ((eta - eta.mean(0)) ** 2).sum() / (2 * C)

    assert_allclose(numerical_gradient(objective, model.parameters_), 0, atol=1e-5)


def test_calibration_finds_the_optimum(pool):
    rng = np.random.default_rng(0)
    prior = np.log([0.7, 0.2, 0.1])
    scores = rng.normal(size=(20_000, 3))
    codes = (2.5 * scores - 0.8 * prior + rng.gumbel(size=scores.shape)).argmax(axis=1)
    found, P = calibrate(scores, codes, np.ones(len(codes)), prior)
    best = optimize.minimize(
        lambda x: log_loss(codes, softmax(x[0] * scores + x[1] * prior, axis=1)), [1, 0]
    )
    assert_allclose(best.x, [2.5, -0.8], atol=0.06)
    assert_allclose(P, softmax(best.x[0] * scores + best.x[1] * prior, axis=1), atol=0.005)
    assert_allclose(softmax(found.apply(scores), axis=1), P, atol=1e-12)


def test_probabilities_are_calibrated_and_explained():
    X, y = corpus(n_rows=2400, n_classes=2, length=12)
    settings = {"generative_weight": 0.01, "C": 0.003}
    model = JointDensityClassifierCV(**settings).fit(X[:900], y[:900])
    plain = JointDensityClassifier(**settings).fit(X[:900], y[:900])
    P, truth = model.predict_proba(X[900:]), y[900:]
    assert log_loss(truth, P) < log_loss(truth, plain.predict_proba(X[900:])) - 0.03
    assert abs(P.max(axis=1).mean() - model.score(X[900:], truth)) < 0.03
    why, odds = model.explain(X[:9]), model.decision_function(X[:9])
    assert_allclose(why.shares.sum(axis=1) + why.baseline, np.abs(odds), atol=1e-9)
    step = np.random.default_rng(0).normal(size=len(model.parameters_)) * 1e-7
    moved = model.with_parameters(model.parameters_ + step).decision_function(X[:9])
    assert_allclose(fisher_scores(model, X[:9], target="log_odds") @ step, moved - odds, atol=1e-9)


def test_it_finds_components_and_word_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] * X[:, 1] > 0
    assert JointDensityClassifierCV("gaussian").fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9
    y = np.arange(300) % 2
    texts = [f"{'dog bites man' if k else 'man bites dog'} w{rng.integers(50)}" for k in y]
    assert (
        JointDensityClassifierCV("text").fit(texts[:200], y[:200]).score(texts[200:], y[200:]) == 1
    )


def test_lists_splitters_and_scoring():
    X, y = corpus(n_rows=150)
    cv, seen = KFold(4), []

    def scoring(model, X, y):
        seen.append((model.sources_[0].C_, X.shape[0]))
        return -abs(np.log(model.sources_[0].C_ / 30))

    fixed = {"generative_weight": 0.1, "alpha": 0.2, "margin": 0, "n_components": 1}
    model = JointDensityClassifierCV(C=[0.3, 1, 3, 30, 900], cv=cv, scoring=scoring, **fixed).fit(
        X, y
    )
    assert {C for C, _ in seen} == {0.3, 1, 3, 30, 900} and {n for _, n in seen} == {37, 38}
    assert model.best_params_["C"] == 30 and model.best_score_ == 0
    assert all(model.best_params_[name] == value for name, value in fixed.items())
    grouped = JointDensityClassifierCV(cv=GroupKFold(2)).fit(X, y, groups=np.arange(150) // 10)
    assert np.isfinite(grouped.cv_results_["split1_test_score"][grouped.best_index_])


def test_a_balanced_score_favours_the_small_class():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.06
    X = rng.normal(size=(4000, 2)) + y[:, None]
    scores = [
        balanced_accuracy_score(
            y, JointDensityClassifierCV("gaussian", n_components=1, **s).fit(X, y).predict(X)
        )
        for s in ({}, {"scoring": "balanced_accuracy"}, {"class_weight": "balanced"})
    ]
    assert scores[0] < 0.62 and min(scores[1:]) > 0.72


@pytest.mark.parametrize("labels", ["ab", "abc", "aab", "aabb", "aaaaaaabbbbbbc", "aaaaaaab"])
def test_classes_of_one_row(labels):
    texts = [f"{label * 3} common w{k}" for k, label in enumerate(labels)]
    model = JointDensityClassifierCV("text").fit(texts, list(labels))
    assert_probabilities(model.predict_proba(texts), len(set(labels)))
    assert "".join(model.predict(texts)) == labels


@pytest.mark.slow
def test_weights_unlabelled_rows_and_several_sources():
    texts, y = documents()
    weights = (np.arange(len(y)) < 90).astype(float)
    hidden = JointDensityClassifierCV("text").fit(texts, y, weights)
    assert_array_equal(
        hidden.predict_proba(texts),
        JointDensityClassifierCV("text").fit(texts[:90], y[:90]).predict_proba(texts),
    )
    model = JointDensityClassifierCV("text", unlabeled=-1).fit(texts, np.where(weights, y, -1))
    assert model.classes_.tolist() == [0, 1, 2] and model.cv_results_["param_unlabeled"].any()
    X = np.c_[y + np.random.default_rng(0).normal(size=len(y)), y % 2]
    model = JointDensityClassifierCV([Gaussian(0), Categorical(1)]).fit(X, y)
    assert model.best_params_["C"] == [source.C_ for source in model.sources_]


def test_the_time_budget(monkeypatch):
    class Clock:
        """A millisecond passes at each look."""

        ticks = itertools.count()

        def perf_counter(self):
            return next(self.ticks) / 1000

    for module in (_search, _trials, _joint_cv):
        monkeypatch.setattr(module, "time", clock := Clock())
    (X, y), tried = corpus(), []
    for budget in (0.001, 0.15, 100):
        start = clock.perf_counter()
        model = JointDensityClassifierCV(time_budget=budget).fit(X, y)
        assert clock.perf_counter() - start <= budget + 0.005 and model.score(X, y) > 0.8
        tried.append(len(model.cv_results_["params"]))
    assert 0 == tried[0] < tried[1] < tried[2]


def test_the_result_is_the_same_on_any_threads():
    X, y = corpus(n_rows=3000, n_words=5000, n_classes=9)
    one, two = (JointDensityClassifierCV(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(
    "bad",
    [
        {"cv": 1},
        {"C": []},
        {"C": [1, -1]},
        {"scoring": "best"},
        {"time_budget": 0},
        {"class_weight": "x"},
        {"n_components": 0},
    ],
)
def test_bad_settings_leave_the_fit(bad):
    X, y = corpus(n_rows=12)
    model = JointDensityClassifierCV(time_budget=1e-9).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.set_params(**bad).fit(X, y)
    assert_array_equal(model.predict_proba(X), before)


def test_few_labels_gain_from_unlabelled_rows():
    rng, y = np.random.default_rng(0), np.arange(1500) % 3
    X = np.array([rng.multinomial(40, p) for p in rng.dirichlet(np.full(1500, 2), 3)[y]])
    few = np.where(np.arange(1000) < 150, y[:1000], -1)
    alone = JointDensityClassifierCV().fit(X[:150], y[:150])
    model = JointDensityClassifierCV(unlabeled=-1).fit(X[:1000], few)
    assert model.unlabeled_used_
    assert model.score(X[1000:], y[1000:]) > alone.score(X[1000:], y[1000:]) + 0.02


@pytest.mark.parametrize("form", ["text", "matrix", "frame"])
def test_copies_of_a_row_do_not_leak(form):
    texts, _ = documents(n_rows=60, n_words=2000)
    y, thrice = np.random.default_rng(0).integers(2, size=60), np.arange(180) % 60
    X = {
        "text": np.array(texts),
        "matrix": corpus(n_rows=60, n_words=2000)[0],
        "frame": np.array([texts, [None] * 60], object).T,
    }[form]
    model = JointDensityClassifierCV("infer").fit(X[thrice], y[thrice])
    assert model.cv_results_["mean_test_accuracy"][model.best_index_] < 0.75


@pytest.mark.parametrize("n_samples", [100, 300])
def test_one_comment_among_many_rows_does_not_move_the_others(n_samples):
    y = np.arange(n_samples) % 2
    comments = ["so very good to see"] + [None] * (n_samples - 1)
    P = JointDensityClassifier("text").fit(comments, y).predict_proba(comments)
    assert_allclose(P[1:], 0.5, atol=0.05)


def test_texts_with_few_words():
    words = ["good", "bad", "nice", "awful"]
    assert JointDensityClassifierCV("text").fit(words, [1, 0, 1, 0]).predict(words).tolist() == [
        1,
        0,
        1,
        0,
    ]
    y = np.arange(30) % 2
    X = pd.DataFrame({"x": y + np.arange(30) / 99, "comment": ["so very good"] + [None] * 29})
    assert JointDensityClassifierCV("infer").fit(X, y).score(X, y) == 1
    wordless = X.assign(comment="? ! 1")
    # The default has character n-grams, which this text does have.
    assert JointDensityClassifier("infer").fit(wordless, y).score(X, y) == 1
    with pytest.warns(UserWarning, match="holds no word"):
        assert JointDensityClassifier("infer", loss="log").fit(wordless, y).score(X, y) == 1


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", lambda m, X, y: m.score(X, y)])
def test_scorers_with_tiny_classes_and_weights(scoring):
    X, y = corpus(n_rows=40)
    y[0], fixed = 3, {"C": [1, 10], "alpha": 0.1, "generative_weight": 0.1, "margin": 0}
    model = JointDensityClassifierCV(scoring=scoring, **fixed).fit(X, y, 1 + np.arange(40) % 2)
    assert np.isfinite(model.best_score_)


def test_folds_that_split_the_classes_are_refused():
    X, y = corpus()
    with pytest.raises(ValueError, match="Shuffle"):
        JointDensityClassifierCV(cv=KFold(3)).fit(X, np.sort(y))


@pytest.mark.parametrize(
    ("y", "marker"),
    [
        (pd.Series(["a", "b", "-1"]), -1),
        (np.array(["a", "b", np.nan]), np.nan),
        (np.array([0, 1, -1]), "-1"),
    ],
)
def test_markers_as_files_spell_them(y, marker):
    X, y = corpus(length=80)[0], y.take(np.arange(120) % 3)
    model = JointDensityClassifierCV(unlabeled=marker, time_budget=1e-9).fit(X, y)
    assert len(JointDensityClassifier(**model.best_params_).fit(X, y).classes_) == 2
    assert len(model.classes_) == 2 and model.score(X, y) > 0.95


@pytest.mark.filterwarnings("error:Components")
def test_idle_components_are_reported_only_if_the_user_asked_for_them(monkeypatch):
    X, y = load_iris(return_X_y=True)
    monkeypatch.setattr(_search.Search, "run", lambda self: None)
    monkeypatch.setattr(_joint_cv.Space, "_components", lambda *_: 12)
    assert len(JointDensityClassifierCV("gaussian").fit(X, y).weights_) == 36
    with pytest.warns(UserWarning, match="likeliest for no training row"):
        JointDensityClassifierCV("gaussian", n_components=12).fit(X, y)


@pytest.mark.parametrize("limits", [{"min_df": 10}, {"min_df": 10, "max_df": 0.9}])
def test_a_fold_with_too_few_rows_for_a_vocabulary(limits):
    texts, y = [f"{'common' * (k < 10)} word{k}" for k in range(12)], [0, 1] * 6
    model = JointDensityClassifierCV(Text(vectorizer=Vectorizer(**limits))).fit(texts, y)
    assert list(model.sources_[0].vectorizer_.vocabulary_) == ["common"]
    assert model.best_index_ is None
    with pytest.raises(ValueError, match="min_df"):
        model.fit(texts[4:], y[4:])
