"""`coef_` and `intercept_` give the decision, or say why they cannot."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.naive_bayes import MultinomialNB

from djcore import (
    JointDensityClassifier,
    KernelLogisticRegression,
    MultiLabelClassifier,
    load,
    save,
)
from djcore.sources import Bernoulli, Embedding, Gaussian, Multinomial, Poisson, Text

from ..saved import fitted, rows

LINEAR = ["bernoulli", "poisson", "tied", "fixed", "text", "compact", "tuned", "sparse"]
LINEAR += ["sparse-log", "labels", "labels-compact"]


def features(model, X):
    if isinstance(X, list):
        return model.sources_[0].vectorizer_.transform(X)
    return 1.0 * (X > 0) if isinstance(model.sources_[0], Bernoulli) else X


def assert_linear(model, X, features):
    scores = features @ model.coef_.T + model.intercept_
    if not isinstance(model, MultiLabelClassifier):
        scores = scores[:, 0] if len(model.classes_) == 2 else log_softmax(scores, axis=1)
    assert_allclose(scores, model.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("name", LINEAR)
def test_they_give_the_decision_from_a_fit_or_a_file(name, tmp_path):
    model, X = fitted(name)
    assert_linear(model, X, features(model, X))
    for compact in (False, True):
        save(model, tmp_path / "m", compact=compact)
        assert_linear(load(tmp_path / "m"), X, features(model, X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_columns_are_those_of_x_whatever_the_sources_order(n_classes):
    X, y = rows("table", np.random.default_rng(0), 60, n_classes)
    X = X[[*"bcdefgh"]].assign(d=1.0 * (X.d > 0))
    sources = [
        Poisson(["g"]),
        Gaussian(["c", "b"], "tied"),
        Multinomial(["f", "e"]),
        Bernoulli("d"),
    ]
    model = JointDensityClassifier(sources).fit(X, y)
    assert_linear(model, X, X.to_numpy())
    assert model.coef_.shape == (n_classes if n_classes > 2 else 1, 7)
    assert not model.coef_[:, -1].any()


def test_with_text_the_columns_are_each_sources_in_turn():
    X, y = rows("table", np.random.default_rng(0), 60)
    model = JointDensityClassifier([Poisson(["g", "e"]), Text("note")]).fit(X, y)
    terms = model.sources_[1].vectorizer_.transform(X.note).toarray()
    assert_linear(model, X, np.c_[X[["g", "e"]], terms])


def letter_counts(texts):
    return np.array([[text.count(letter) for letter in "abcefghk"] for text in texts], float)


@pytest.mark.parametrize("kind", [JointDensityClassifier, MultiLabelClassifier])
def test_an_embedding_has_a_column_for_each_dimension(kind):
    texts, y = rows("texts", np.random.default_rng(0), 90)
    y, vectors = (
        np.eye(3, dtype=int)[y] if kind is MultiLabelClassifier else y,
        letter_counts(texts),
    )
    model = kind([Text(), Embedding(encoder=letter_counts)]).fit(texts, y)
    assert_linear(model, texts, np.c_[features(model, texts).toarray(), vectors])
    assert model.coef_[:, -8:].any()
    model = kind(Embedding()).fit(vectors, y)
    assert_linear(model, vectors, vectors)


def test_the_generative_corners_have_scikit_learns_coefficients():
    rng, corner = np.random.default_rng(0), {"generative_weight": 1, "C": np.inf}
    X, y = rows("counts", rng, 60, 2)
    ours, bayes = JointDensityClassifier(alpha=1, **corner).fit(X, y), MultinomialNB().fit(X, y)
    assert_allclose(ours.coef_, np.diff(bayes.feature_log_prob_, axis=0), atol=1e-5)
    X, y = rows("reals", rng, 2000, 2)
    ours = JointDensityClassifier(Gaussian(covariance="tied"), alpha=0, **corner).fit(X, y)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(ours.coef_, peer.coef_, rtol=0.01)
    assert_allclose(ours.intercept_, peer.intercept_, rtol=0.01)


def test_many_labels_get_a_sparse_array(monkeypatch):
    model, _ = fitted("labels")
    dense = model.coef_
    monkeypatch.setattr("djcore._inference.coefficients._MAX_DENSE", 0)
    assert isinstance(model.coef_, sparse.csr_array)
    assert_allclose(model.coef_.toarray(), dense)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("multinomial", "several components"),
        ("diag", r"sources_\[0\]"),
        ("labels-table", "sources_"),
    ],
)
def test_a_decision_that_is_not_linear_has_none(name, cause):
    model, _ = fitted(name)
    for attribute in ("coef_", "intercept_"):
        with pytest.raises(AttributeError, match=cause):
            getattr(model, attribute)
    with pytest.raises(NotFittedError):
        type(model)().coef_  # noqa: B018


@pytest.mark.parametrize("max_primal", [0, 1 << 23])
def test_a_linear_kernel_has_them(max_primal, monkeypatch):
    monkeypatch.setattr("djcore.fisher._base_classifier._MAX_PRIMAL_WEIGHTS", max_primal)
    rng, y = np.random.default_rng(0), np.arange(12) % 3
    X = rng.normal(size=(12, 40))
    model = KernelLogisticRegression(fit_intercept=True).fit(X, y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X), atol=1e-9)
    assert not hasattr(KernelLogisticRegression("rbf").fit(X, y), "coef_")
    assert not hasattr(KernelLogisticRegression("precomputed").fit(X @ X.T, y), "coef_")


def test_scikit_learn_selects_features_by_them():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = rng.poisson(np.c_[np.full((300, 20), 3), 0.2 + 3 * np.eye(3)[y]])
    selector = SelectFromModel(JointDensityClassifier(), max_features=3).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [20, 21, 22]


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "tied", "text", "sparse", "labels"])
def test_shaps_values_add_up_to_the_decision(name):
    shap = pytest.importorskip("shap")
    model, X = fitted(name)
    terms = sparse.csr_matrix(features(model, X)).toarray()
    found = shap.LinearExplainer(model, terms)(terms)
    scores = found.values.sum(axis=1) + found.base_values
    if name != "labels" and scores.ndim == 2:
        scores = log_softmax(scores, axis=1)
    assert_allclose(scores, model.decision_function(X), atol=1e-5)
