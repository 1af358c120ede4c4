"""`Embedding`, with cells that hold vectors and with a small function as the encoder."""

import pickle
import zlib
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import djcore
from djcore import JointDensityClassifier, JointDensityClassifierCV, Mixture, MultiLabelClassifier
from djcore.sources import Embedding, Gaussian, Text, infer
from djcore.text import Vectorizer

from ..helpers import assert_probabilities


def vectors(n=240, seed=0, width=8):
    y, means = np.arange(n) % 3, np.random.default_rng(9).normal(size=(3, width))
    return (means[y] + np.random.default_rng(seed).normal(size=(n, width))).astype(np.float32), y


def sentences(n=240, seed=0):
    """Words never repeat, so only an encoder that knows their first letter can generalise."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    letters = np.where(rng.random((n, 5)) < 0.7, y[:, None], rng.integers(3, size=(n, 5)))
    return [" ".join(f"{'xyz'[k]}{rng.integers(10**9)}" for k in row) for row in letters], y


def encode(texts):
    noise = [np.random.default_rng(zlib.crc32(text.encode())).normal(size=3) for text in texts]
    return np.c_[[[text.count(letter) for letter in "xyz"] for text in texts], noise]


class Counting:
    def __init__(self):
        self.calls, self.largest = Counter(), 0

    def encode(self, texts):
        self.calls.update(texts)
        self.largest = max(self.largest, len(texts))
        return encode(texts)


X, Y = vectors()
X_TEST, Y_TEST = vectors(600, 1)
TEXTS, TEXTS_TEST = sentences()[0], sentences(600, 1)[0]


def in_cells(X, kind):
    if kind in ("lists", "arrays"):
        return pd.DataFrame({"v": X.tolist() if kind == "lists" else list(X)})
    if kind == "series":
        return pd.Series(list(X))
    if kind == "polars":
        return pytest.importorskip("polars").DataFrame({"v": X})
    pa = pytest.importorskip("pyarrow")
    array = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    return {
        "tensors": pa.table({"v": array}),
        "tensor array": array,
        "arrow lists": pd.DataFrame({"v": pd.arrays.ArrowExtensionArray(array.storage)}),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["lists", "arrays", "series", "polars", "tensors", "tensor array", "arrow lists"]
)
def test_every_container_of_vectors_gives_the_matrix_s_model(kind):
    expected = JointDensityClassifier(Embedding()).fit(X, Y).predict_proba(X_TEST)
    model = JointDensityClassifier(Embedding()).fit(in_cells(X, kind), Y)
    assert_allclose(model.predict_proba(in_cells(X_TEST, kind)), expected, atol=1e-6)


def test_infer_finds_a_column_of_vectors():
    frame = in_cells(X, "lists").assign(age=np.random.default_rng(0).normal(size=len(Y)))
    assert [type(source) for source in infer(frame)] == [Gaussian, Embedding]
    assert JointDensityClassifier("infer").fit(frame, Y).score(frame, Y) > 0.9


def test_it_is_as_accurate_as_logistic_regression_at_any_scale():
    peer = LogisticRegression().fit(X, Y).score(X_TEST, Y_TEST)
    for scale, shift in ((1, 0), (1e-6, 0), (1e6, 1e7)):
        model = JointDensityClassifier(Embedding()).fit(scale * X + shift, Y)
        assert model.score(scale * X_TEST + shift, Y_TEST) > peer - 0.01


@pytest.mark.parametrize("settings", [{}, {"C": 1.0}, {"n_components": 2, "random_state": 0}])
def test_the_model_is_a_mixture_of_gaussians(settings):
    model = JointDensityClassifier(Embedding(), **settings).fit(X, Y)
    (source,) = model.sources_
    logs = [stats.multivariate_normal(m, source.covariance_).logpdf(X_TEST) for m in source.mean_]
    expected = logsumexp(np.log(model.weights_) + np.transpose(logs), axis=1)
    assert_allclose(model.score_samples(X_TEST), expected, rtol=1e-4)
    drawn, _ = model.sample(4000, random_state=0)
    assert_allclose(drawn.mean(axis=0), model.weights_ @ source.mean_, atol=0.15)


def test_a_missing_vector_is_marginalised_and_imputed():
    frame = in_cells(X, "arrays")
    frame.loc[::7, "v"] = None
    model = JointDensityClassifier(Embedding()).fit(frame, Y)
    joint = model.predict_joint_log_proba(frame[:1])
    assert_allclose(np.exp(joint[0]), model.weights_, rtol=1e-6)
    assert_allclose(model.predict_proba(frame[:1]), 1 / 3, atol=0.15)
    filled = model.impute(frame)
    assert_allclose(filled.v[0], model.weights_ @ model.sources_[0].mean_, atol=1e-5)
    assert_array_equal(filled.v[1], X[1])
    assert model.sample(2, random_state=0)[0].v[1].shape == (8,)
    listed = [None, *X[1:].tolist()]
    assert_probabilities(JointDensityClassifier(Embedding()).fit(listed, Y).predict_proba(X), 3)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ([1.0, 2.0], "vector of 8 numbers, not of 2.*row 5"),
        ("hello", "give Embedding an encoder.*row 5"),
        ([np.nan, *[1.0] * 7], "only as a whole.*row 5"),
        ([np.inf] * 8, "beyond the limit.*row 5"),
    ],
)
def test_a_bad_cell_is_named(cell, cause):
    cells = X.tolist()
    cells[5] = cell
    with pytest.raises(ValueError, match=cause):
        JointDensityClassifier(Embedding()).fit(pd.DataFrame({"v": cells}), Y)


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        (None, "give Embedding an encoder"),
        (3, "encoder must be"),
        (lambda texts: encode(texts)[1:], "a row for each text"),
        (lambda texts: texts, "array of numbers"),
        (lambda texts: np.nan * encode(texts), "NaN"),
        (lambda texts: np.ones((len(texts), 5000)), "limit of 4,096"),
    ],
)
def test_a_bad_encoder_is_refused(encoder, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        JointDensityClassifier(Embedding(encoder=encoder)).fit(TEXTS, Y)


@pytest.mark.parametrize("make", [JointDensityClassifier, JointDensityClassifierCV])
def test_each_text_is_encoded_once_in_batches(make):
    texts, y = sentences(300)
    model = make([Text(), Embedding(encoder=(encoder := Counting()))])
    model.fit(texts + texts[:30], np.r_[y, y[:30]])
    assert encoder.calls == Counter(texts) and 100 < encoder.largest < 300
    assert model.score(TEXTS_TEST, Y_TEST) > 0.9


def test_verbose_shows_the_encoding(capsys):
    JointDensityClassifier(Embedding(encoder=encode)).fit(TEXTS, Y)
    assert not capsys.readouterr().err
    JointDensityClassifier(Embedding(encoder=encode), verbose=1).fit(TEXTS, Y)
    assert "Encoding: 100%" in capsys.readouterr().err


def test_words_and_vectors_of_one_list_of_strings():
    model = JointDensityClassifier([Text(), Embedding(encoder=encode)]).fit(TEXTS, Y)
    assert model.loss_ == "squared_hinge"
    why, logs = model.explain(TEXTS_TEST[:9]), np.sort(model.predict_log_proba(TEXTS_TEST[:9]))
    assert_allclose(why.shares.sum(axis=1) + why.baseline, logs[:, -1] - logs[:, -2], atol=1e-4)
    assert "<embedding>" in dict(why.top(100)[0])
    assert all(isinstance(text, str) for text in model.sample(3, random_state=0)[0])
    assert "<embedding>" not in model.top_features(5)
    assert model.novelty_score(["", TEXTS_TEST[0]]).tolist()[0] == 1
    assert_probabilities(model.predict_proba(["", None, "x1"]), 3)
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict_proba(TEXTS_TEST), model.predict_proba(TEXTS_TEST))


def test_vectors_of_texts_alone_explain_but_cannot_be_drawn():
    model = JointDensityClassifier(Embedding(encoder=encode)).fit(TEXTS, Y)
    why, logs = model.explain(TEXTS[:9]), np.sort(model.predict_log_proba(TEXTS[:9]))
    assert_allclose(why.shares.sum(axis=1) + why.baseline, logs[:, -1] - logs[:, -2], atol=1e-4)
    with pytest.raises(ValueError, match="add a Text"):
        model.sample()


def test_a_vector_far_from_the_training_rows_is_novel():
    model = JointDensityClassifier(Embedding()).fit(X, Y)
    assert np.median(model.novelty_score(30 * X_TEST)) > np.quantile(
        model.novelty_score(X_TEST), 0.9
    )


def test_a_file_cannot_hold_a_function(tmp_path):
    model = JointDensityClassifier(Embedding(encoder=encode)).fit(TEXTS, Y)
    with pytest.raises((TypeError, ValueError), match="pickle"):
        djcore.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_weights_are_copies_and_order_and_threads_do_not_matter():
    # Weights do not reach a vectoriser's document frequencies.
    sources = [Text(vectorizer=Vectorizer(use_idf=False)), Embedding(encoder=encode)]
    model = JointDensityClassifier(sources, tol=1e-7, max_iter=3000)
    weights = np.random.default_rng(0).integers(1, 4, len(Y))
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(len(Y)), weights))
    weighted = clone(model).fit(TEXTS, Y, weights).predict_proba(TEXTS_TEST)
    model.fit([TEXTS[row] for row in rows], Y[rows])
    assert_allclose(model.predict_proba(TEXTS_TEST), weighted, atol=2e-3)
    model.set_params(n_jobs=1).fit(TEXTS, Y, weights)
    assert_array_equal(model.predict_proba(TEXTS_TEST), weighted)


def test_few_rows_suffice():
    model = JointDensityClassifier([Text(), Embedding(encoder=encode)]).fit(TEXTS[:3], Y[:3])
    assert_array_equal(model.predict(TEXTS[:3]), Y[:3])


def test_clusters_and_several_labels():
    mixture = Mixture(Embedding(), n_components=3, random_state=0).fit(X)
    assert pd.crosstab(mixture.predict(X), Y).max(axis=1).sum() > 0.85 * len(Y)
    model = MultiLabelClassifier([Text(), Embedding(encoder=encode)]).fit(TEXTS, np.eye(3)[Y])
    assert np.mean(model.predict_top(TEXTS_TEST, 1)[0][:, 0] == Y_TEST) > 0.9
    why = model.explain(TEXTS[:5], 0)
    expected = model.decision_function(TEXTS[:5])[:, 0]
    assert_allclose(why.shares.sum(axis=1) + why.baseline, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["tensors", "tensor array", "arrow lists"])
def test_arrow_vectors_can_be_sampled(kind):
    model = JointDensityClassifier(Embedding()).fit(in_cells(X, kind), Y)
    rows, y = model.sample(300, random_state=0)
    assert model.score(rows, y) > 0.8


@pytest.mark.parametrize("sources", [[Embedding("v")], "infer"])
def test_empty_lists_are_missing_vectors_wherever_they_are(sources):
    empty, missing = (pd.DataFrame({"v": [cell] * 30 + X[30:].tolist()}) for cell in ([], None))
    models = [JointDensityClassifier(sources).fit(rows, Y) for rows in (empty, missing)]
    assert_allclose(models[0].predict_proba(empty), models[1].predict_proba(missing), atol=1e-9)


@pytest.mark.parametrize("make", [JointDensityClassifier, MultiLabelClassifier, Mixture])
def test_an_update_encodes_each_text_once(make):
    encoder, y = Counting(), np.eye(3)[Y] if make is MultiLabelClassifier else Y
    model = make([Text(), Embedding(encoder=encoder)]).fit(TEXTS, y)
    encoder.calls.clear()
    model.partial_fit(TEXTS_TEST[:240], y)
    assert encoder.calls == Counter(TEXTS_TEST[:240])


def test_no_texts_are_refused_as_no_rows():
    model = JointDensityClassifier("text").fit(TEXTS, Y)
    for empty in ([], np.array([], str), pd.Series([], dtype=object)):
        with pytest.raises(ValueError, match="X has 0 sample"):
            model.predict(empty)
