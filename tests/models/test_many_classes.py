"""`JointDensityClassifier` on sparse weights: under the squared hinge, and under the log loss."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import gammaln, kl_div, logsumexp, xlogy
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from djcore import JointDensityClassifier, JointDensityClassifierCV, fisher_scores
from djcore._data import read_training_set
from djcore._fitting import JointSettings
from djcore.sources import Gaussian, Multinomial, Text

from ..helpers import as_texts, assert_probabilities, blanked, check_gradient, tagged

X, Y = tagged()
NEW, NEW_Y = tagged(seed=1)
y, new_y = Y.argmax(axis=1), NEW_Y.argmax(axis=1)
HALVES = [Multinomial(slice(0, 150)), Multinomial(slice(150, None))]
SETTINGS = {
    "hinge": {"loss": "squared_hinge"},
    "hinge-halves": {"loss": "squared_hinge", "sources": HALVES},
    "log": {"loss": "log", "sparse_weights": True},
    "naive": {"generative_weight": 1, "C": np.inf, "sparse_weights": True},
}
each = pytest.mark.parametrize("name", SETTINGS)
hinge = functools.partial(JointDensityClassifier, loss="squared_hinge")


@functools.cache
def fitted(name):
    return JointDensityClassifier(**SETTINGS[name]).fit(X, y)


def test_many_classes_take_the_hinge_unless_a_setting_is_given():
    X, Y = tagged(300, 200, 100)
    model = JointDensityClassifier().fit(X, y := Y.argmax(axis=1))
    assert (model.loss_, model.sparse_weights_) == ("squared_hinge", True)
    for given in ({"C": 1}, {"generative_weight": 1}, {"sparse_weights": False}, {"loss": "log"}):
        model = JointDensityClassifier(**given, tol=0.1).fit(X, y)
        assert (model.loss_, model.sparse_weights_) == ("log", False)
    assert JointDensityClassifier(tol=0.1).fit(blanked(X.toarray(), 0.01), y).loss_ == "log"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sources": "bernoulli"}, "no Multinomial or Text"),
        ({"n_components": 2}, "several components"),
        ({"generative_weight": 0.5}, "generative_weight"),
        ({"C": np.inf}, "infinite C"),
        ({"C": [1]}, "list for C"),
        ({"sparse_weights": False}, "sparse_weights"),
        ({"sparse_weights": 1}, "must be a bool"),
        ({"loss": "hinge"}, "loss must be"),
        ({"loss": "log", "sparse_weights": True, "n_components": 2}, "one component"),
    ],
)
def test_settings_that_do_not_go_together(settings, cause):
    with pytest.raises(ValueError, match=cause):
        hinge(**settings).fit(X, y)


@each
def test_missing_counts_in_training_are_refused(name):
    with pytest.raises(ValueError, match="missing"):
        clone(fitted(name)).fit(blanked(X.toarray(), 0.01), y)


def test_the_hinge_is_as_accurate_as_liblinear_and_calibrated():
    (X, Y), (new, truth) = (tagged(4000, seed=seed) for seed in (0, 1))
    X, new, y, truth = normalize(X), normalize(new), Y.argmax(axis=1), truth.argmax(axis=1)
    model = hinge().fit(X, y)
    accuracy, P = model.score(new, truth), model.predict_proba(new)
    assert accuracy > LinearSVC(C=0.4).fit(X, y).score(new, truth) - 0.01
    assert P.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
    assert log_loss(truth, P) < log_loss(
        truth, MultinomialNB(alpha=0.1).fit(X, y).predict_proba(new)
    )


@each
def test_the_densities_are_normalised_multinomials(name):
    model, rows = fitted(name), NEW[:20].toarray()
    assert model.sparse_weights_ and model.weights_.sum() == pytest.approx(1)
    joint = np.tile(np.log(model.weights_), (len(rows), 1))
    for source in model.sources_:
        assert_allclose(source.mean_.sum(axis=1), 1, rtol=1e-6)
        counts, p = rows[:, None, source.columns_], normalize(source.mean_, "l1")
        joint += gammaln(counts.sum(axis=2) + 1) + (xlogy(counts, p) - gammaln(counts + 1)).sum(2)
    assert_allclose(model.predict_joint_log_proba(rows), joint, atol=1e-4)
    assert_allclose(model.score_samples(NEW[:20]), logsumexp(joint, axis=1), atol=1e-4)
    assert_array_equal(model.predict(rows), joint.argmax(axis=1))


@each
def test_samples_follow_the_densities(name):
    model = fitted(name)
    rows, labels = model.sample(6000, random_state=0)
    assert_allclose(np.bincount(labels, minlength=40) / 6000, model.weights_, atol=0.015)
    largest = model.weights_.argmax()
    for source in model.sources_:
        counts = rows[labels == largest].sum(axis=0)[source.columns_]
        assert_allclose(counts / counts.sum(), source.mean_[largest], atol=0.04)


@each
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("missing", [0, 0.02, 0.6])
def test_it_answers_as_its_dense_copy_does(name, missing, container):
    model, rows = fitted(name), container(blanked(NEW[:30].toarray(), missing))
    dense = model.with_parameters(model.parameters_)
    assert not dense.sparse_weights_
    for method in ("predict_log_proba", "score_samples", "impute"):
        found, expected = (getattr(m, method)(rows) for m in (model, dense))
        assert abs(found - expected).max() < 2e-4, method
    why, logs = model.explain(rows), np.sort(model.predict_log_proba(rows))
    assert_allclose(why.shares.sum(axis=1) + why.baseline, logs[:, -1] - logs[:, -2], atol=1e-9)
    assert abs(why.shares - dense.explain(rows).shares).max() < 2e-4
    assert np.abs(why.baseline - dense.explain(rows).baseline).max() < 2e-4
    found, expected = (fisher_scores(m, rows[:2]).toarray() for m in (model, dense))
    assert_allclose(found, expected, atol=2e-4)


@each
def test_top_features_are_those_of_the_dense_ranking(name):
    model = fitted(name)
    mean = np.hstack([source.mean_ for source in model.sources_])
    salience = np.sign(mean - mean.mean(axis=0)) * kl_div(mean, mean.mean(axis=0))
    found = np.take_along_axis(salience, model.top_features(4), axis=1)
    assert_allclose(found, -np.sort(-salience)[:, :4], rtol=1e-4)
    assert_array_equal(np.sort(model.top_features(999)), np.tile(np.arange(400), (40, 1)))


@pytest.mark.parametrize(("alpha", "dtype"), [(1, "f8"), (0.01, "f8"), (0.3, "f4")])
def test_the_generative_corner_is_naive_bayes(alpha, dtype):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = clone(fitted("naive")).set_params(alpha=alpha).fit(X.astype(dtype), y, weights)
    peer, tolerance = MultinomialNB(alpha=alpha).fit(X, y, weights), 1e-9 if dtype == "f8" else 1e-4
    assert_allclose(np.log(model.sources_[0].mean_), peer.feature_log_prob_, atol=tolerance)
    assert_allclose(model.predict_log_proba(NEW), peer.predict_log_proba(NEW), atol=10 * tolerance)


def objective_of(X, y, **settings):
    settings = JointSettings.of(JointDensityClassifier(loss="log", **settings))
    rows = read_training_set(X, y, np.linspace(0.5, 2, len(y)), unlabeled=-1)
    return settings.objective(settings.problem(rows))


@pytest.mark.parametrize(("g", "C", "alpha"), [(0, np.inf, 0), (0.3, 0.5, 0.7), (1, "auto", 0.1)])
def test_the_sparse_objective_is_the_dense_one_with_some_weights_at_zero(g, C, alpha, pool):
    X, Y = tagged(30, 40, 12, length=2)
    X, y = sparse.hstack([X, X[:, 20:25]], "csr"), np.append(Y.argmax(axis=1)[:-3], [-1] * 3)
    settings = {"generative_weight": g, "C": C, "alpha": alpha}
    ours, dense = (objective_of(X, y, sparse_weights=s, **settings) for s in (True, False))
    family = ours.terms[0].family
    assert family.groups.merges and 0 < family.pattern.n_dense < family.size < dense.size - 12
    check_gradient(ours)
    theta, gradient = np.random.default_rng(0).normal(size=ours.size), np.empty(ours.size)
    table = family.unpack(theta[:-12]).weights.rows(slice(None)).ravel()
    full, full_gradient = np.append(table, theta[-12:]), np.empty(dense.size)
    assert ours(theta, gradient).value == pytest.approx(dense(full, full_gradient).value, rel=1e-12)
    found = family.unpack(gradient[:-12]).weights.rows(slice(None)).ravel()
    assert_allclose(found[table != 0], full_gradient[:-12][table != 0], atol=1e-9)


def test_the_log_loss_reaches_one_optimum_by_any_solver_and_in_pieces(monkeypatch):
    model = clone(fitted("log")).set_params(tol=1e-9)
    expected = clone(model).set_params(solver="scipy").fit(X[:150], y[:150]).predict_proba(NEW)
    monkeypatch.setattr("djcore.training.objective._MIN_SCORES_PER_SHARD", 1)
    assert_allclose(model.fit(X[:150], y[:150]).predict_proba(NEW), expected, atol=2e-3)


def test_a_warm_start_goes_on_from_sparse_weights():
    cold = clone(fitted("log")).set_params(warm_start=True).fit(X, y)
    last, n_iter = cold.history_[-1], cold.n_iter_
    assert cold.fit(X, y).history_[0] == pytest.approx(last) and cold.n_iter_ < n_iter


def test_sparse_weights_go_beside_other_sources():
    table = np.c_[X.toarray(), y + np.random.default_rng(0).normal(size=len(y))]
    sources = [Multinomial(slice(0, 400)), Gaussian(400)]
    ours, dense = (
        JointDensityClassifier(sources, sparse_weights=s, tol=1e-3) for s in (True, False)
    )
    ours, dense = (model.fit(table[:400], y[:400]) for model in (ours, dense))
    assert ours.sparse_weights_
    assert ours.score(table[400:], y[400:]) > dense.score(table[400:], y[400:]) - 0.04


@pytest.mark.slow
@each
def test_the_bits_do_not_depend_on_the_threads(name):
    X, Y = tagged(6000, 3000, 150)
    model, y = (
        clone(fitted(name)).set_params(tol=1e-4 if "hinge" in name else 0.1),
        Y.argmax(axis=1),
    )
    one, *others = (model.set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other, one)


@pytest.mark.parametrize("scale", [1e-6, 1e3, 1e9])
def test_the_hinge_does_not_depend_on_the_scale_of_x(scale):
    # A power of two rounds alike, but its rows' hashes hold other rows out.
    model = hinge().fit(scale * X, y)
    assert (model.predict(scale * NEW) == fitted("hinge").predict(NEW)).mean() > 0.9
    assert_probabilities(model.predict_proba(scale * NEW), 40)


@pytest.mark.parametrize("how", ["sample_weight", "class_weight"])
@pytest.mark.parametrize("seed", range(3))
def test_a_class_with_no_weight_is_never_predicted(how, seed):
    X, Y = tagged(1500, 300, 12, seed=seed)
    y = Y.argmax(axis=1)
    model = hinge(class_weight={3: 0} if how == "class_weight" else None)
    P = model.fit(X, y, y != 3 if how == "sample_weight" else None).predict_proba(X)
    assert P[:, 3].max() < 1e-6 and model.predict_proba(0 * X[:1])[0, 3] < 1e-6


@pytest.mark.parametrize("n_distinct", [2, 10, 20, 40])
def test_many_copies_of_a_few_rows_are_learnt(n_distinct):
    rows, y = sparse.eye_array(n_distinct, format="csr"), np.arange(n_distinct) % 8
    P = hinge().fit(rows, y, np.full(n_distinct, 200)).predict_proba(rows)
    assert P[np.arange(n_distinct), y].min() > 0.7


@each
def test_empty_rows_and_tiny_data(name):
    model = clone(fitted(name))
    rows = sparse.csr_array(X.multiply((np.arange(len(y)) % 3 > 0)[:, None]))
    assert_probabilities(model.fit(rows, y).predict_proba(rows), 40)
    assert_array_equal(model.fit(X[:2], y[:2]).predict(X[:2]), y[:2])
    model.fit(0 * X[:30], [0] * 20 + [1] * 10)
    assert model.predict(0 * X[:1]) == [0]
    assert model.top_features(2).shape == (2, 2) and np.isfinite(model.score_samples(X)).all()


def test_texts():
    texts, model = as_texts(X), hinge("text").fit(as_texts(X), y)
    assert model.score(as_texts(NEW), new_y) > 0.7
    assert_probabilities(model.predict_proba(["", "unseen", None]), 40)
    assert all(" " not in word or word in " ".join(texts) for word in model.top_features(3).flat)
    drawn, labels = model.sample(5, random_state=0)
    assert len(drawn) == len(labels) == 5 and all(isinstance(text, str) for text in drawn)
    with pytest.warns(UserWarning, match="holds no word"):
        assert hinge("text").fit([""] * 3, [0, 1, 1]).predict(["", "new"]).tolist() == [1, 1]
    frame = pd.DataFrame({"title": texts, "body": [""] * len(y)})
    with pytest.warns(UserWarning, match="holds no word"):
        both = hinge([Text("title"), Text("body")]).fit(frame, y)
    assert both.score(frame, y) > 0.9


def test_unlabelled_rows_are_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="unlabelled rows are left out"):
        model = hinge(unlabeled=-1).fit(sparse.vstack([X, NEW]), np.append(y, 0 * new_y - 1))
    assert_array_equal(model.predict_proba(NEW), fitted("hinge").predict_proba(NEW))
    assert not model.unlabeled_used_


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "squared_hinge"},
        {"loss": "squared_hinge", "C": [0.01, 1], "scoring": "neg_log_loss"},
        {"loss": "squared_hinge", "class_weight": "balanced", "cv": 2},
        {"loss": "log", "sparse_weights": True, "class_weight": None},
        pytest.param(
            {"loss": "log", "sparse_weights": True, "class_weight": None, "time_budget": 100},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_search_gives_the_fit_of_its_best_settings(settings):
    search = JointDensityClassifierCV(**settings).fit(X, y)
    assert (search.loss_, search.sparse_weights_) == (settings["loss"], True)
    refit = JointDensityClassifier(**search.best_params_).fit(X, y)
    assert_allclose(refit.score_samples(NEW), search.score_samples(NEW), rtol=1e-9)
    assert search.score(NEW, new_y) > fitted("hinge").score(NEW, new_y) - 0.05


def test_the_search_keeps_the_generative_corner_exact():
    settings = {"generative_weight": 1, "C": np.inf, "alpha": 0.5, "margin": 0, "n_components": 1}
    search = JointDensityClassifierCV(**settings, class_weight=None, sparse_weights=True).fit(X, y)
    expected = MultinomialNB(alpha=0.5).fit(X, y).feature_log_prob_
    assert_allclose(np.log(search.sources_[0].mean_), expected, atol=1e-9)
