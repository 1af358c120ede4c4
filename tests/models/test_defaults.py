"""What the default settings choose, and that untidy training data does not shake them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

import djcore
from djcore import JointDensityClassifier, JointDensityClassifierCV, MultiLabelClassifier
from djcore.sources import Text
from djcore.text import Vectorizer

from ..helpers import corpus, documents


def tfidf_like(n_rows=900, length=25):
    X, y = corpus(n_rows, 2000, 4, length)
    return normalize(X.multiply(np.log(np.arange(2, 2002))).tocsr()), y


@pytest.mark.parametrize(
    ("change", "settings", "loss"),
    [
        (lambda X: X, {}, "squared_hinge"),
        (lambda X: X.toarray(), {}, "squared_hinge"),
        (lambda X: X.multiply(np.arange(1, 201)[:, None]).tocsr(), {}, "log"),
        (lambda X: normalize(X.toarray() + 0.001), {}, "log"),
        (lambda X: np.where(np.eye(*X.shape), np.nan, X.toarray()), {}, "log"),
        (lambda X: X, {"C": 3}, "log"),
        (lambda X: X, {"generative_weight": 0.1}, "log"),
        (lambda X: X, {"margin": 1}, "log"),
    ],
)
def test_the_hinge_is_for_rows_like_tfidf_and_untouched_settings(change, settings, loss):
    X, y = tfidf_like(200)
    model = JointDensityClassifier(**settings).fit(change(X), y)
    assert model.loss_ == loss and (model.calibration_ is None) == (loss == "log")


@pytest.mark.parametrize(
    ("length", "settings", "analyzer"),
    [(10, {}, "word+char"), (200, {}, "word"), (10, {"C": 3}, "word")],
)
def test_short_texts_get_characters(length, settings, analyzer):
    model = JointDensityClassifier("text", **settings).fit(*documents(length=length))
    assert model.sources_[0].vectorizer_.analyzer == analyzer


def test_a_given_vectoriser_is_kept_and_raw_counts_keep_the_log_loss():
    for counts, loss in ((False, "squared_hinge"), (True, "log")):
        model = JointDensityClassifier(Text(vectorizer=Vectorizer(counts=counts))).fit(*documents())
        assert (model.loss_, model.sources_[0].vectorizer_.analyzer) == (loss, "word")


def test_probabilities_are_calibrated():
    X, y = tfidf_like(9000, 8)
    model = JointDensityClassifier().fit(X[:3000], y[:3000])
    labels, confidence = model.predict_top(X[3000:], 1)
    assert 0.4 < (accuracy := np.mean(labels[:, 0] == y[3000:])) < 0.9
    assert confidence.mean() == pytest.approx(accuracy, abs=0.04)


def test_calibration_is_a_last_step_that_can_be_given_or_turned_off(tmp_path):
    X, y = tfidf_like()
    model = JointDensityClassifier().fit(X, y)
    joint, scale = model.predict_joint_log_proba(X), model.calibration_["scale"]
    assert_allclose(model.predict_proba(X), softmax(scale * joint, axis=1), atol=1e-9)
    off = JointDensityClassifier(calibration=None).fit(X, y)
    assert_allclose(off.predict_proba(X), softmax(joint, axis=1), atol=1e-9)
    given = {"scale": 2.0, "offsets": {0: 0.0, 1: 1.0, 2: 0.0, 3: -1.0}}
    djcore.save(JointDensityClassifier(calibration=given).fit(X, y), tmp_path / "model")
    loaded = djcore.load(tmp_path / "model")
    assert loaded.calibration_ == given and off.calibration_ is None
    expected = softmax(2 * joint + [0, 1, 0, -1], axis=1)
    assert_allclose(loaded.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("given", [True, "platt", {"scale": 0}, {"offsets": [1]}, {"slope": 1}])
def test_a_bad_calibration_is_refused(given):
    with pytest.raises(ValueError, match="calibration"):
        JointDensityClassifier(calibration=given).fit(*corpus())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("sources", "data"), [("text", documents), ("multinomial", tfidf_like), ("multinomial", corpus)]
)
def test_the_best_parameters_answer_as_the_search_does(sources, data, weighted):
    X, y = data(n_rows=150)
    weights = np.random.default_rng(0).uniform(0.001, 0.01, 150) if weighted else None
    search = JointDensityClassifierCV(sources).fit(X, y, weights)
    assert all(
        float(search.best_params_[name]) >= 0 for name in ("C", "alpha", "generative_weight")
    )
    plain = JointDensityClassifier(**search.best_params_).fit(X, y, weights)
    assert_allclose(plain.predict_proba(X), search.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("data", [tfidf_like, corpus])
@pytest.mark.parametrize("factor", [1e-4, 1234.5])
def test_the_scale_of_fractional_weights_does_not_matter(data, factor):
    X, y = data()
    expected = JointDensityClassifier().fit(X, y).predict_proba(X)
    found = JointDensityClassifier().fit(X, y, np.full(len(y), factor)).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4)


def test_nor_does_it_with_several_labels():
    X, y = tfidf_like()
    Y = np.c_[y < 2, y % 2 == 0]
    found = MultiLabelClassifier().fit(X, Y, np.full(len(y), 1 / len(y))).predict_proba(X)
    assert_allclose(found, MultiLabelClassifier().fit(X, Y).predict_proba(X), atol=1e-3)


def test_a_given_C_takes_the_weights_as_they_are():
    (X, y), settings = corpus(), {"generative_weight": 0, "tol": 1e-9}
    halves = JointDensityClassifier(C=2, **settings).fit(X, y, np.full(len(y), 0.5))
    ones = JointDensityClassifier(C=1, **settings).fit(X, y)
    assert_allclose(halves.predict_proba(X), ones.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_the_scale_of_the_values_hardly_matters(factor):
    X, y = tfidf_like(3000)
    plain, scaled = (
        JointDensityClassifier().fit(f * X[:2000], y[:2000]).score(f * X[2000:], y[2000:])
        for f in (1, factor)
    )
    assert scaled == pytest.approx(plain, abs=0.02)


def test_noisy_labels_get_a_stronger_penalty():
    (X, y), rng = tfidf_like(2000, 80), np.random.default_rng(0)
    noisy = np.where(rng.random(len(y)) < 0.4, rng.permutation(y), y)
    clean_C, noisy_C = (JointDensityClassifier().fit(X, z).sources_[0].C_ for z in (y, noisy))
    assert noisy_C < clean_C / 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{}, {"loss": "log"}])
def test_a_huge_weight_and_an_odd_column_are_named(settings):
    X, y = tfidf_like(200)
    model = JointDensityClassifier(max_iter=5, **settings)
    with pytest.warns(UserWarning, match=r"row 17 \(from 0\)"):
        model.fit(X, y, np.where(np.arange(200) == 17, 1e8, 1))
    with pytest.warns(UserWarning, match=r"column 2000 \(from 0\)"):
        model.fit(sparse.hstack([X, 1990.0 + y[:, None]], "csr"), y)


def test_hashed_columns_that_no_row_has_are_merged():
    (X, y), width, step = tfidf_like(), 1 << 21, 997
    H = sparse.csr_array((X.data, X.indices * step, X.indptr), shape=(len(y), width))
    model = JointDensityClassifier().fit(H, y)
    assert model.loss_ == "squared_hinge" and len(model.sources_[0]._fitted.family.pooled) < 2001
    assert_allclose(model.sources_[0].mean_.sum(axis=1), 1, rtol=1e-5)
    assert_array_equal(model.top_features(3) % step, 0)
    assert np.mean(model.predict(H) == JointDensityClassifier().fit(X, y).predict(X)) > 0.95


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("n_rows", [300, 310])
def test_classes_with_a_single_row_are_learnt(n_rows):
    X, y = tfidf_like(n_rows)[0], np.arange(n_rows) % 300
    assert JointDensityClassifier().fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(("name", "values"), [("n_components", [2, 1]), ("margin", [2, 0])])
def test_the_search_tries_each_listed_value_in_any_order(name, values):
    X, y = tfidf_like(150)
    search = JointDensityClassifierCV(**{name: values}).fit(X, y)
    assert set(search.cv_results_[f"param_{name}"]) == set(values)
    with pytest.raises(ValueError, match="does not take"):
        search.set_params(loss="squared_hinge").fit(X, y)


@pytest.mark.parametrize("data", [tfidf_like, corpus])
def test_fractional_class_weights_act_as_sample_weights_do(data):
    X, y = data(n_rows=150)
    by_class = {k: 1e-4 * 2**k for k in range(y.max() + 1)}
    expected = JointDensityClassifier().fit(X, y, 1e-4 * 2**y).predict_proba(X)
    found = JointDensityClassifier(class_weight=by_class).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4)
    search = JointDensityClassifierCV(class_weight=by_class).fit(X, y)
    plain = JointDensityClassifier(**search.best_params_).fit(X, y)
    assert_allclose(plain.predict_proba(X), search.predict_proba(X), atol=2e-3)
