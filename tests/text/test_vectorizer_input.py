"""What the vectoriser accepts and refuses, and its life as an estimator."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from djcore import JointDensityClassifier
from djcore.text import Vectorizer, _input
from djcore.text._vocabulary import PackedStrings

TEXTS = ["the cat sat", "", "the dog sat down", "naïve cat 🐈"]


def equal(X, Y):
    return X.shape == Y.shape and (X != Y).nnz == 0


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        np.array,
        lambda texts: [np.str_(text) for text in texts],
        lambda texts: [text or None for text in texts],
        lambda texts: np.array([text or np.nan for text in texts], object),
        lambda texts: (text or np.float32("nan") for text in texts),
        lambda texts: pd.Series([text or None for text in texts], index=range(len(texts), 0, -1)),
        lambda texts: pd.Series([text or pd.NA for text in texts], dtype="string"),
        lambda texts: pd.Series([text or None for text in texts], dtype="category"),
        lambda texts: pd.array([text or None for text in texts], dtype="string"),
        pd.Index,
    ],
)
def test_any_iterable_of_strings(container):
    texts = TEXTS * 700
    assert equal(Vectorizer().fit_transform(container(texts)), Vectorizer().fit_transform(texts))


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        ("one string", ValueError, r"\[text\]"),
        (["fine"] * 20_000 + [3], TypeError, "document 20000 is of type int"),
        ([1.5], TypeError, "float"),
        ([b"bytes"], TypeError, "Decode"),
        ([["cut", "up"]], TypeError, "list"),
        (None, TypeError, "iterable"),
        ({"id": "text"}, TypeError, "mapping"),
        (pd.DataFrame({"text": TEXTS}), ValueError, "Select the column"),
        (np.array([TEXTS]), ValueError, "Select the column"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(texts, error, message):
    vectorizer = Vectorizer()
    X = vectorizer.fit_transform(TEXTS)
    for method in (vectorizer.fit, vectorizer.fit_transform, vectorizer.transform):
        with pytest.raises(error, match=message):
            method(texts)
    assert equal(vectorizer.transform(TEXTS), X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("analyzer", str.split),
        ("ngram_range", (2, 1)),
        ("ngram_range", 2),
        ("char_range", (0, 3)),
        ("min_df", 1.5),
        ("min_df", 3),
        ("min_df", 9),
        ("max_df", np.nan),
        ("max_features", 0),
        ("stop_words", "french"),
        ("stop_words", iter(["the"])),
        ("lowercase", "no"),
        ("norm", "max"),
        ("dtype", int),
        ("n_jobs", 0),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        Vectorizer(**{name: value}).fit(TEXTS)


@pytest.mark.parametrize(
    "settings", [{"stop_words": ["The"]}, {"stop_words": "english", "analyzer": "char"}]
)
def test_idle_stop_words_warn(settings):
    with pytest.warns(UserWarning, match="(?i)stop.words"):
        Vectorizer(**settings).fit(TEXTS)


@pytest.mark.parametrize("texts", [[], [""], [None, "a ?"]])
def test_no_terms(texts):
    with pytest.raises(ValueError, match="vocabulary is empty"):
        Vectorizer().fit(texts)
    X = Vectorizer().fit(TEXTS).transform(texts)
    assert (X.shape, X.nnz) == ((len(texts), 7), 0)


def test_unfitted():
    assert not hasattr(Vectorizer(), "vocabulary_")
    with pytest.raises(NotFittedError):
        Vectorizer().transform(TEXTS)


def test_fit_keeps_no_documents_and_no_rows(monkeypatch):
    monkeypatch.setattr(_input, "_CHUNKS_PER_BATCH", 2)
    text = " ".join(f"w{k}" for k in range(1000))
    vectorizer = Vectorizer().fit(TEXTS)
    tracemalloc.start()
    try:
        vectorizer.fit(f"{text} {k % 10}0" for k in range(4000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(vectorizer.idf_) == 1010
    assert peak < 4000 * len(text) / 5


def test_pickling_cloning_and_refitting():
    vectorizer = Vectorizer(analyzer="word+char", stop_words=["the"]).fit(TEXTS)
    size = len(pickle.dumps(vectorizer))
    X, vocabulary = vectorizer.transform(TEXTS), vectorizer.vocabulary_
    assert len(pickle.dumps(vectorizer)) == size
    copies = pickle.loads(pickle.dumps(vectorizer)), copy.deepcopy(vectorizer)
    for other in (*copies, clone(vectorizer).fit(TEXTS)):
        assert equal(other.transform(TEXTS), X) and other.vocabulary_ == vocabulary
    vectorizer.set_params(analyzer="word", counts=True)
    assert equal(copy.copy(vectorizer).transform(TEXTS), X)
    assert vectorizer.fit(["new"]).vocabulary_ == {"new": 0}
    assert vectorizer.transform(["new new cat"]).toarray().tolist() == [[2]]
    assert not hasattr(vectorizer, "idf_")


def test_in_a_pipeline_and_a_search():
    frame = pd.DataFrame({"text": ["not good, bad", "not bad, good"] * 4})
    columns = make_column_transformer((Vectorizer(), "text"))
    name = "columntransformer__vectorizer__ngram_range"
    pipeline = make_pipeline(columns, JointDensityClassifier())
    search = GridSearchCV(pipeline, {name: [(1, 1), (1, 2)]}, cv=2).fit(frame, [0, 1] * 4)
    assert (search.best_params_, search.best_score_) == ({name: (1, 2)}, 1)
    assert "vectorizer__not bad" in search.best_estimator_[0].get_feature_names_out()


def test_a_row_of_one_document_is_an_ordinary_matrix():
    vectorizer = Vectorizer().fit(TEXTS)
    first, second = vectorizer.transform(["cat sat"]), vectorizer.transform(["dog"])
    first.check_format(full_check=True)
    first.resize(2, 7)
    assert isinstance(second, sparse.csr_matrix)
    assert second.toarray().tolist() == [[0, 1, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("terms", PackedStrings(np.frombuffer(b"abcd", np.uint8), np.array([0, 9, 4]))),
        ("terms", PackedStrings(np.frombuffer(b"abcd", np.uint8), np.array([0, 2, 5]))),
        ("terms", PackedStrings(np.frombuffer(b"abab", np.uint8), np.array([0, 2, 4]))),
        ("group_sizes", [3]),
    ],
)
def test_a_damaged_vocabulary_is_refused(name, value):
    vectorizer = Vectorizer().fit(["ab cd"])
    setattr(vectorizer._fitted, name, value)
    with pytest.raises(ValueError, match="vocabulary"):
        vectorizer.transform(["ab"])
