import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from djcore import MultiLabelClassifier
from djcore.sources import Categorical, Gaussian, Text

from ..helpers import as_texts, blanked, tagged
from ..saved import every_source, rows

X, Y = tagged(labels_a_row=2)
NEW, NEW_Y = tagged(200, labels_a_row=2, seed=1)
NAMES = np.array([f"tag{k:02}" for k in range(40)])


@functools.cache
def fitted():
    return MultiLabelClassifier().fit(X, Y)


def each_row(collect, names=NAMES):
    return lambda Y: [collect(names[row > 0].tolist()) for row in Y]


#: From a 0/1 array: Y as it is given, and as it comes back.
FORMS = {
    "array": [np.asarray] * 2,
    "flags": [lambda Y: Y > 0] * 2,
    "floats": [lambda Y: Y.astype(np.float32)] * 2,
    "nested": [lambda Y: Y.tolist(), lambda Y: Y.astype(int)],
    "csr_array": [sparse.csr_array] * 2,
    "coo_matrix": [sparse.coo_matrix, sparse.csr_matrix],
    "frame": [lambda Y: pd.DataFrame(Y, columns=NAMES[::-1])] * 2,
    "nullable": [lambda Y: pd.DataFrame(Y, dtype="Int8"), lambda Y: pd.DataFrame(Y, dtype=int)],
    "sparse_frame": [lambda Y: pd.DataFrame(Y).astype(pd.SparseDtype("i1", 0)), pd.DataFrame],
    "lists": [each_row(list)] * 2,
    "numbers": [each_row(list, np.arange(40) * 3)] * 2,
    "tuples": [each_row(tuple)] * 2,
    "sets": [each_row(set)] * 2,
    "repeats": [each_row(lambda row: row[::-1] + row), each_row(list)],
    "series": [lambda Y: pd.Series(each_row(lambda row: row or None)(Y)), each_row(list)],
    "arrays": [each_row(np.array), each_row(list)],
}


def assert_same_labels(found, expected):
    assert type(found) is type(expected)
    if isinstance(found, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_column_type=False)
    elif isinstance(found, list):
        assert found == expected
    else:
        assert found.dtype == expected.dtype and not (found != expected).sum()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_y_gives_one_model_and_comes_back(form):
    (given, answered), expected = FORMS[form], fitted().predict(NEW)
    model = MultiLabelClassifier().fit(X, given(Y))
    assert_array_equal(model.predict_proba(NEW), fitted().predict_proba(NEW))
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert_same_labels(copy.predict(NEW), answered(expected))
    weights = np.arange(len(NEW_Y))
    truth = accuracy_score(NEW_Y, expected, sample_weight=weights)
    assert model.score(NEW, given(NEW_Y), weights) == pytest.approx(truth)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "requires y"),
        (["a", "b", "a"], "row 0 is 'a'.*JointDensityClassifier"),
        (np.array([0, 1, 1]), "row 0 is 0.*JointDensityClassifier"),
        ("abc", "got a str"),
        ([["a"], ["b"]], "inconsistent"),
        ([[], [], []], "needs a row with a label"),
        (np.zeros((3, 2)), "needs a row with a label"),
        (np.zeros((3, 0)), "needs a row with a label"),
        ([["a"], [1], []], "mixes"),
        ([["a", None], [], []], "missing"),
        ([[["a"]], [], []], "0/1 matrix"),
        ([[("a", 1)], [("b", 2)], []], "0/1 matrix"),
        ([[0.5], [], []], "Unknown label type"),
        (np.eye(3) - 0.5, "row 0 holds 0.5"),
        (2 * sparse.eye_array(3), "row 0 holds 2"),
        (np.where(np.eye(3), np.nan, 1), "row 0 holds nan"),
        ([[0, 1, np.nan], [1, 0, 0], [0, 0, 1]], r"missing|NaN"),
        (np.full((3, 2), "a"), "0/1 matrix"),
        (pd.DataFrame({"tags": [["a"], ["a", "b"], []]}), "0/1 matrix"),
        (pd.DataFrame(np.eye(3), columns=[*"aab"]), "two columns of one name"),
    ],
)
def test_bad_labels_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        MultiLabelClassifier().fit(np.eye(3), y)


def test_lists_of_labels_that_look_like_a_matrix_are_scored_as_labels():
    rows, y = np.tile(np.eye(3), (5, 1)), [[0, 1], [2], [0]] * 5
    model = MultiLabelClassifier().fit(rows, y)
    assert model.predict(rows[:1]) == [[0, 1]]
    assert model.score(rows[:1], y[:1]) == model.score(rows[::3], y[::3]) == 1
    assert model.score(rows[:3], [[0, 1], [2, 7], []]) == pytest.approx(1 / 3)


def test_a_frame_is_scored_by_its_names_and_a_prediction_keeps_the_index():
    frame = pd.DataFrame(Y, columns=NAMES)
    model = MultiLabelClassifier().fit(X, frame)
    assert model.score(X, frame[NAMES[::-1]]) == model.score(X, Y) == fitted().score(X, Y)
    assert model.predict(pd.DataFrame(X[:2].toarray(), [7, 3])).index.tolist() == [7, 3]
    with pytest.raises(ValueError, match="39 columns for 40 labels"):
        model.score(X, Y[:, 1:])


def test_it_is_level_with_liblinear_and_calibrated():
    (X, Y), (new, truth) = (tagged(4000, labels_a_row=2, seed=seed) for seed in (0, 1))
    X, new = normalize(X), normalize(new)
    model, peer = MultiLabelClassifier().fit(X, Y), OneVsRestClassifier(LinearSVC(C=0.4)).fit(X, Y)
    scores, P = peer.decision_function(new), model.predict_proba(new)
    best = max(f1_score(truth, scores > t, average="micro") for t in (-0.6, -0.45, -0.3, 0))
    assert f1_score(truth, model.predict(new), average="micro") > best - 0.015
    for low, high in [(0, 0.02), (0.02, 0.2), (0.2, 0.6), (0.6, 1)]:
        chosen = (low < P) & (high >= P)
        assert P[chosen].mean() == pytest.approx(truth[chosen].mean(), rel=0.2)


def test_thresholds_can_be_set():
    model, P = pickle.loads(pickle.dumps(fitted())), fitted().predict_proba(NEW)
    assert model.thresholds_.shape == (40,) and 0 < model.thresholds_[0] <= 0.5
    for thresholds in (0, 0.8, 1, np.linspace(0, 1, 40)):
        model.thresholds_ = thresholds
        assert_array_equal(model.predict(NEW), thresholds <= P)
        assert_array_equal(model.predict(NEW), model.decision_function(NEW) > 0)
        why = model.explain(NEW, 7)
        assert_allclose(why.shares.sum(axis=1) + why.baseline, model.decision_function(NEW)[:, 7])
    model.thresholds_[5] = 0
    assert pickle.loads(pickle.dumps(model)).predict(NEW)[:, 5].all()
    for bad in (None, [0.5] * 3, np.nan, "high", 50, -0.1):
        with pytest.raises(ValueError, match="thresholds_ must be"):
            model.thresholds_ = bad
    assert_array_equal(model.fit(X, Y).thresholds_, fitted().thresholds_)
    with pytest.raises(NotFittedError):
        MultiLabelClassifier().thresholds_ = 0.5


def test_labels_of_one_row_of_none_and_of_all():
    rows = sparse.hstack([X, 3 * sparse.eye_array(600, 1)], "csr")
    labels = np.c_[Y, np.arange(600) == 0, np.zeros(600), np.ones(600)]
    model = MultiLabelClassifier().fit(rows, labels)
    P, predicted = model.predict_proba(rows), model.predict(rows)
    assert P[:, -3].argmax() == 0 and not predicted[:, -2].any() and predicted[:, -1].all()
    assert_allclose(model.label_frequencies_, labels.mean(axis=0))
    assert model.top_features(1)[-3] == 400


def test_one_label_tiny_data_and_empty_rows():
    model = MultiLabelClassifier().fit(X, Y[:, :1])
    assert model.predict_proba(NEW).shape == model.decision_function(NEW).shape == (200, 1)
    assert f1_score(NEW_Y[:, 0], model.predict(NEW)[:, 0]) > 0.5
    assert model.fit(X[:1], [["a"]]).predict(X[:1]) == [["a"]]
    assert model.fit(np.eye(2), [["a"], []]).predict(np.eye(2)) == [["a"], []]
    model.fit(np.zeros((20, 3)), [["a"]] * 16 + [["b"]] * 4)
    assert model.predict(np.eye(3)) == [["a"]] * 3 and model.top_features(2).shape[0] == 2
    with pytest.warns(UserWarning, match="holds no word"):
        model = MultiLabelClassifier("text").fit([""] * 5, [["a"]] * 4 + [["b"]])
    assert model.predict(["", "new"]) == [["a"]] * 2


@pytest.mark.parametrize("n_distinct", [2, 10, 20, 40])
def test_many_copies_of_a_few_rows_are_learnt(n_distinct):
    rows, Y = sparse.eye_array(n_distinct, format="csr"), np.eye(8)[np.arange(n_distinct) % 8]
    model = MultiLabelClassifier().fit(rows, Y, np.full(n_distinct, 200))
    assert_array_equal(model.predict(rows), Y)
    assert np.abs(model.predict_proba(rows) - Y).max() < 0.3


def test_rows_with_no_weight_do_not_count():
    both, labels = sparse.vstack([X, NEW]), np.r_[Y, 1 - NEW_Y]
    model = MultiLabelClassifier().fit(both, labels, np.arange(800) < 600)
    assert_array_equal(model.predict_proba(NEW), fitted().predict_proba(NEW))
    with pytest.raises(ValueError, match="all zero"):
        model.fit(X, Y, np.zeros(600))


def table(n=300, seed=0):
    frame, y = rows("table", np.random.default_rng(seed), n)
    return frame, np.c_[y == 0, y > 0, y == 2]


@pytest.mark.parametrize(
    "sources",
    [*every_source(), Gaussian(["b", "c"], "tied"), every_source(), "infer"],
    ids=lambda source: type(source).__name__,
)
def test_every_source_is_explained_and_takes_missing_values(sources):
    (frame, Y), (new, truth) = table(), table(60, 1)
    model = MultiLabelClassifier(sources).fit(frame, Y)
    if isinstance(sources, list | str):
        assert (model.predict(new) == truth).mean() > 0.9
    new = new.mask(np.isnan(blanked(np.zeros(new.shape), 0.2)))
    scores, why = model.decision_function(new), model.explain(new)
    assert np.isfinite(scores).all() and why.against.tolist() == [None] * 60
    assert_array_equal(why.label, scores.argmax(axis=1))
    assert_allclose(why.shares.sum(axis=1) + why.baseline, scores.max(axis=1), atol=1e-6)
    shares = why.shares.toarray() if sparse.issparse(why.shares) else why.shares.to_numpy()
    for column in set(why.names) & set(new.columns) - {"h", "i"}:
        assert not shares[new[column].isna(), why.names.tolist().index(column)].any(), column
    why = model.explain(new, 2)
    assert_allclose(why.shares.sum(axis=1) + why.baseline, scores[:, 2], atol=1e-6)
    assert set(model.top_features(3).flat) <= set(why.names) and "row(s)" in repr(why)


def test_a_missing_count_is_the_mean_and_the_baseline_is_the_intercept():
    gaps = blanked(NEW.toarray(), 0.1)
    filled, model = np.where(np.isnan(gaps), X.mean(axis=0), gaps), fitted()
    for given in (gaps, sparse.csr_array(gaps)):
        assert_allclose(model.decision_function(given), model.decision_function(filled), atol=1e-6)
    assert_allclose(model.explain(NEW, 3).baseline, model.decision_function(0 * NEW)[:, 3])
    with pytest.raises(ValueError, match="not one of the labels"):
        model.explain(NEW, "3")


def test_new_categories_count_as_missing():
    model = MultiLabelClassifier(Categorical()).fit([["a", "x"], ["b", "y"]] * 5, [[0], [1]] * 5)
    scores = model.decision_function(np.array([["c", "x"], [None, "x"]], object))
    assert_array_equal(scores[0], scores[1])


def test_top_features_are_the_largest_weights():
    model = fitted()
    weights = model.decision_function(np.eye(400)) - model.decision_function(np.zeros((1, 400)))
    assert_array_equal(model.top_features(3), np.argsort(-weights.T)[:, :3])
    names = np.array([f"w{v}" for v in range(400)])
    assert_array_equal(model.top_features(3, names), names[model.top_features(3)])


def test_texts():
    model = MultiLabelClassifier("text").fit(as_texts(X), each_row(set)(Y))
    assert model.predict(["", None]) == [set(), set()]
    assert model.explain(as_texts(NEW)[:1]).top(1)[0][0][0] in as_texts(NEW)[0]
    frame = pd.DataFrame({"title": as_texts(X), "body": ""})
    with pytest.warns(UserWarning, match="holds no word"):
        both = MultiLabelClassifier([Text("title"), Text("body")]).fit(frame, Y)
    assert f1_score(Y, both.predict(frame), average="micro") > 0.7


@pytest.mark.slow
def test_the_bits_do_not_depend_on_the_threads():
    X, Y = tagged(6000, 3000, 150, 3)
    one, *others = (MultiLabelClassifier(n_jobs=n).fit(X, Y) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other.predict_proba(X), one.predict_proba(X))
        assert_array_equal(other.thresholds_, one.thresholds_)


def test_pipelines_searches_and_cross_validation():
    texts, pipeline = as_texts(X), make_pipeline(TfidfVectorizer(), MultiLabelClassifier())
    grid = {"multilabelclassifier__C": [1e-4, 1]}
    search = GridSearchCV(pipeline, grid, scoring=["f1_micro", "roc_auc"], refit="f1_micro", cv=2)
    assert search.fit(texts, Y[:, :8]).best_params_ == {"multilabelclassifier__C": 1}
    assert (search.cv_results_["mean_test_roc_auc"] > 0.7).all()
    model, folds = clone(fitted()), KFold(2)
    expected = cross_val_score(model, X, Y, cv=folds, scoring="accuracy")
    for y in (Y, pd.DataFrame(Y), each_row(list)(Y)):
        assert_allclose(cross_val_score(model, X, y, cv=folds), expected, atol=0.02)
    assert cross_val_predict(model, X, Y, cv=folds, method="predict_proba").shape == Y.shape
