"""`partial_fit` beside a fit to all the rows, for every kind of source."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, f1_score

import djcore
from djcore import (
    JointDensityClassifier,
    JointDensityClassifierCV,
    LogLinearClassifier,
    Mixture,
    MultiLabelClassifier,
)
from djcore.sources import Categorical, Embedding, Gaussian, Text
from djcore.text import Vectorizer

from ..commands import tagged
from ..helpers import real_data
from .cases import CASES, N_CLASSES, N_TRAIN, data, log_loss, streamed, take

each = pytest.mark.parametrize("name", CASES)


@functools.cache
def whole(name):
    form, make = CASES[name]
    return make().fit(*data(form)[:2])


def assert_near_a_whole_fit(name, model, loss=0.06, accuracy=0.04):
    test = data(CASES[name][0])[2:]
    assert model.score(*test) > whole(name).score(*test) - accuracy
    assert log_loss(model, *test) < log_loss(whole(name), *test) + loss


@each
def test_a_stream_may_begin_with_one_row(name):
    form, make = CASES[name]
    model = streamed(make(), *data(form)[:2], [0, 1, 3, 350, N_TRAIN])
    assert model.n_samples_seen_ == pytest.approx(N_TRAIN, abs=3), "outliers are left out"
    assert_near_a_whole_fit(name, model)


@each
def test_new_classes_after_a_load_keep_the_old_ones(name, tmp_path):
    (X, y, *_), make = data(CASES[name][0]), CASES[name][1]
    djcore.save(make().fit(take(X, y != 1), y[y != 1]), tmp_path / "model")
    model = djcore.load(tmp_path / "model").partial_fit(take(X, y == 1), y[y == 1])
    assert model.classes_.tolist() == list(range(N_CLASSES))
    assert_near_a_whole_fit(name, model, 0.15, 0.05)


@pytest.mark.parametrize("name", ["text", "categorical", "diag", "loglinear-dense"])
def test_a_class_at_a_time(name):
    (X, y, *_), model = data(CASES[name][0]), CASES[name][1]()
    for k in range(N_CLASSES):
        model.partial_fit(take(X, y == k), y[y == k])
    # No batch has had two classes, so nothing has calibrated the squared hinge.
    assert_near_a_whole_fit(name, model, np.inf if name == "text" else 0.12)


@pytest.mark.parametrize("name", ["text", "categorical", "diag"])
def test_a_row_at_a_time_after_a_fit_to_three(name):
    """The update's objective once had no minimum, with a new category or a class of one row."""
    X, y, *_ = data(CASES[name][0])
    model = streamed(CASES[name][1]().fit(X[:3], y[:3]), X, y, [*range(3, 10), N_TRAIN])
    assert_near_a_whole_fit(name, model, 0.1)


def test_first_rows_settle_the_sources_and_are_then_dropped(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=2000), "kind": rng.choice(["a", "b"], 2000)})
    X.loc[0, "kind"], y = None, (X["size"] > 0).to_numpy()
    model = JointDensityClassifier("infer").partial_fit([{"size": 0.5, "kind": None}], y[:1])
    assert streamed(model, X, y, [1, 1999])._first_rows is not None
    assert streamed(model, X, y, [1999, 2000])._first_rows is None
    assert repr(model.sources_) == repr(JointDensityClassifier("infer").fit(X, y).sources_)


def test_first_rows_are_a_copy_of_the_modelled_columns_alone():
    X, y = pd.DataFrame({"size": [1.0, 2.0], "name": ["Ann", "Bo"]}), [0, 1]
    model = JointDensityClassifier(Gaussian("size")).partial_fit(X, y)
    X.loc[0, "size"] = 99
    assert model._first_rows.X["size"].tolist() == [1, 2] and model._first_rows.X.name.isna().all()
    assert model.fit(X, y)._first_rows is None
    assert JointDensityClassifier("text").partial_fit(["aa", "bb"], y)._first_rows is None


@pytest.mark.parametrize("loss", ["auto", "log"])
def test_new_words(loss):
    model = JointDensityClassifier(Text(vectorizer=Vectorizer()), loss=loss)
    batches = ["red apple", "green pear"] * 5, ["zesty cherry", "acid lime", "red"] * 4
    model.partial_fit(batches[0], ["r", "g"] * 5).partial_fit(batches[1], ["r", "g", "r"] * 4)
    assert model.predict(["apple", "pear", "cherry", "lime"]).tolist() == ["r", "g", "r", "g"]
    found, expected = model.sources_[0].vectorizer_, Vectorizer().fit(batches[0] + batches[1])
    assert_array_equal(found.get_feature_names_out(), expected.get_feature_names_out())
    assert_allclose(found.idf_, expected.idf_, 1e-5)


def test_settings_may_name_classes_that_have_yet_to_come():
    X, y, *_ = data("reals")
    calibration = {"scale": 1, "offsets": {3: 2}}
    model = JointDensityClassifier("gaussian", n_components={3: 2}, calibration=calibration)
    model.partial_fit(X[y < 3], y[y < 3]).partial_fit(X[y == 3], y[y == 3])
    assert model.component_class_.tolist() == [0, 1, 2, 3, 3]
    assert model.calibration_["offsets"][3] == 2


def test_new_categories():
    model = JointDensityClassifier("categorical").fit([["a"], ["b"]] * 10, [0, 1] * 10)
    model.partial_fit([["d"], ["c"]] * 10, [0, 1] * 10)
    assert model.predict([["a"], ["b"], ["c"], ["d"]]).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("name", ["text", "diag", "weighted", "loglinear-sparse"])
def test_a_class_that_is_only_declared_is_never_predicted(name):
    X, y, X_test, _ = data(CASES[name][0])
    model = CASES[name][1]().partial_fit(X[:300], y[:300], classes=[0, 1, 2, 3, 9])
    P = model.partial_fit(X[300:400], y[300:400]).predict_proba(X_test)
    assert model.classes_[-1] == 9 and P[:, -1].max() < 1e-4


@pytest.mark.parametrize("name", ["text", "categorical", "diag", "loglinear-dense"])
def test_half_life_follows_a_drift(name):
    (X, y, X_test, y_test), make = data(CASES[name][0]), CASES[name][1]
    scores = []
    for half_life in None, 50:
        model = make(half_life=half_life).fit(X, (y + 1) % N_CLASSES)
        scores.append(streamed(model, X, y, range(0, 401, 100)).score(X_test, y_test))
    recent = make().fit(X[250:400], y[250:400]).score(X_test, y_test)
    assert scores[1] > max(scores[0] + 0.03, recent - 0.04)
    assert model.n_samples_seen_ == pytest.approx(600 / 4**4 + 100 * (1 + 1 / 4 + 1 / 16 + 1 / 64))


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(JointDensityClassifier, "text"),
        functools.partial(JointDensityClassifier, "text", loss="log"),
        functools.partial(JointDensityClassifier, Categorical()),
        functools.partial(MultiLabelClassifier, "text"),
        functools.partial(Mixture, "text"),
    ],
    ids=["hinge", "log", "categories", "labels", "mixture"],
)
@pytest.mark.parametrize("cap", [{"max_features": 150}, {"max_weights": 300}], ids=str)
def test_caps_stop_a_model_from_growing(make, cap, tmp_path):
    model, sizes, y = make(**cap), [], np.arange(200) % 2
    is_text, is_labels = model.sources == "text", isinstance(model, MultiLabelClassifier)
    for k in range(5):
        rare = [f"r{k}x{row}" for row in range(200)]
        X = np.c_[np.where(y, "yes", "no"), rare]
        X = [" ".join(row) for row in X] if is_text else X
        model.partial_fit(X, [[c] for c in y.tolist()] if is_labels else y)
        sizes.append(sum(source._fitted.theta.size for source in model.sources_))
    assert max(sizes) <= 304 and sizes[-1] <= sizes[1]
    if is_text:
        assert len(model.sources_[0].vectorizer_.get_feature_names_out()) <= min(cap.values())
    if not isinstance(model, Mixture):
        assert_array_equal(model.predict_top(X, 1)[0][:, 0], y)


def test_several_labels_a_row_with_new_labels():
    texts, labels = tagged(1500)
    test, Y = texts[900:], np.array([[f"t{k}" in row for k in range(6)] for row in labels[900:]])
    late = np.array(["t0" in row for row in labels[:900]])

    model, scores = MultiLabelClassifier("text"), []
    for rows in *np.array_split(np.flatnonzero(~late), 4), np.flatnonzero(late):
        model.partial_fit([texts[k] for k in rows], [labels[k] for k in rows])
        found = model.decision_function(test) > 0
        scores.append(f1_score(Y[:, -found.shape[1] :], found, average=None))
    assert scores[-1][0] > 0.7 and scores[-1][1:].mean() > scores[-2].mean() - 0.06 > 0.78
    assert model.predict_proba(test).mean() == pytest.approx(Y.mean(), abs=0.07)


def test_several_labels_from_one_row_of_numbers_and_a_matrix_that_widens():
    X, y, X_test, y_test = data("reals")
    Y, model = np.eye(N_CLASSES, dtype=int)[y], MultiLabelClassifier("gaussian")
    streamed(model.partial_fit(X[:1], Y[:1, :3]), X, sparse.csr_array(Y), [1, 5, 50, 400, 600])
    expected = MultiLabelClassifier("gaussian").fit(X, Y).predict_top(X_test, 1)[0][:, 0] == y_test
    assert np.mean(model.predict_top(X_test, 1)[0][:, 0] == y_test) > expected.mean() - 0.04


def test_a_mixture_finds_its_clusters_from_one_row():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    X = 6 * np.eye(3)[y] + rng.normal(size=(900, 3))
    make = functools.partial(Mixture, "gaussian", n_components=3, random_state=0)
    model = streamed(make(), X, y, [0, 1, 2, 10, 300, 600, 900])
    assert adjusted_rand_score(y, model.predict(X)) > 0.98
    assert model.score(X) == pytest.approx(make().fit(X).score(X), abs=0.01)


def test_a_tuned_model_goes_on_with_its_settings():
    X, y, *test = data("reals")
    model = JointDensityClassifierCV("gaussian").partial_fit(X[:150], y[:150])
    chosen = dict(model.best_params_)
    assert model.partial_fit(X[150:], y[150:]).best_params_ == chosen
    assert model.score(*test) > whole("diag").score(*test) - 0.04


def test_whole_number_weights_are_copies_in_logistic_regression():
    X, y, X_test, _ = data("reals")
    first, rows = LogLinearClassifier(tol=1e-9).fit(X[:300], y[:300]), np.arange(300, 400)
    weighted = first.__copy__().partial_fit(X[rows], y[rows], sample_weight=np.full(100, 2))
    copied = first.partial_fit(X[rows.repeat(2)], y[rows.repeat(2)])
    assert_allclose(weighted.predict_proba(X_test), copied.predict_proba(X_test), atol=1e-3)


@pytest.mark.slow
def test_banking77_stays_accurate_and_calibrated_and_takes_new_classes():
    from bench import datasets, streams

    split = real_data(datasets.texts, "banking77")
    is_new = np.isin(split.y_train, np.unique(split.y_train)[::10])
    X, y, model = split.X_train, split.y_train, JointDensityClassifier("text")
    for batch in streams.shuffled_batches(datasets.Split(take(X, ~is_new), y[~is_new], None, None)):
        model.partial_fit(*batch)
    before = model.predict(split.X_test) == split.y_test
    labels, P = model.partial_fit(take(X, is_new), y[is_new]).predict_top(split.X_test, 1)
    right, is_old = labels[:, 0] == split.y_test, np.isin(split.y_test, y[~is_new])
    assert right[~is_old].mean() > 0.8 and right[is_old].mean() > before[is_old].mean() - 0.04
    gaps = np.bincount((15 * P[:, 0]).astype(int), P[:, 0] - right)
    assert right.mean() > 0.88 and np.abs(gaps).sum() / len(P) < 0.04


@pytest.mark.parametrize("sources", ["text", [Text("text"), Gaussian("x")], [Categorical("text")]])
def test_a_tuned_model_takes_classes_and_caps_in_its_first_batch(sources):
    y = np.arange(120) % 3
    X = pd.DataFrame({"text": [f"class{k} word{n % 30}" for n, k in enumerate(y)], "x": y + 0.5})
    X = X[["text"]] if sources == "text" else X
    model = JointDensityClassifierCV(sources).partial_fit(X, y, classes=[0, 1, 2, 3])
    assert_array_equal(model.classes_, [0, 1, 2, 3])
    assert model.score(X, y) == 1
    model = JointDensityClassifierCV(sources, max_features=10).partial_fit(X, y)
    assert model.sources_[0].mean_.shape[1] == 10
    assert model.partial_fit(X, y).n_samples_seen_ == 240


def test_a_declared_label_needs_a_column_of_the_matrix():
    model, X = MultiLabelClassifier(), np.eye(2)
    with pytest.raises(ValueError, match="classes has 2, but Y is a matrix"):
        model.partial_fit(X, X, classes=[0, 1, 2])
    assert_array_equal(model.partial_fit(X, X, classes=[0, 1]).classes_, [0, 1])


@pytest.mark.parametrize("covariance", ["diag", "tied", "full"])
def test_a_new_class_may_lie_far_from_the_old_ones(covariance):
    y = np.arange(600) % 3
    X = np.random.default_rng(0).normal(size=(600, 2)) + np.outer(y, [1, -2])
    far = X[:60] + np.array([1e5, 0])
    model = JointDensityClassifier(Gaussian(covariance=covariance)).fit(X, y)
    model.partial_fit(far, [3] * 60)
    assert model.score(far, [3] * 60) == 1
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("make", [LogLinearClassifier, lambda: JointDensityClassifier("gaussian")])
def test_an_update_warns_if_it_does_not_converge(make):
    X, y, *_ = data("reals")
    model = make().fit(X[:100], y[:100]).set_params(max_iter=1)
    with pytest.warns(ConvergenceWarning) as caught:
        model.partial_fit(X[100:], y[100:])
    assert caught[0].filename == __file__


def test_new_labels_of_long_vectors_keep_the_old_ones():
    def rows(labels, seed):
        y = np.resize(labels, 400)
        return np.random.default_rng(seed).normal(size=(400, 100)) + 5 * np.eye(100)[y], y[:, None]

    X, y = rows([0, 1], 0)
    model = MultiLabelClassifier(Embedding()).fit(X, list(map(set, y.tolist())))
    for new in (2, 3, 4):
        X, y = rows([new], new)
        model.partial_fit(X, list(map(set, y.tolist())))
        X, y = rows(range(new + 1), 9)
        # The best rule is right on over 99%.
        assert np.mean(model.predict_top(X, 1)[0] == y) > 0.95
