"""The vectoriser on ASCII text, where scikit-learn's is the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from bench import datasets
from djcore._kernels.threads import ThreadPool
from djcore.text import Vectorizer, _encoder, _input, _vocabulary

from ..helpers import real_data

ANALYZERS = ["word", "char", "char_wb"]


def documents(seed, n=40):
    """Words that share long beginnings, between blanks, punctuation and control characters."""
    rng = np.random.default_rng(seed)
    stems = ["", "", "a", "the", "The", "of", "abcdefg", "ABCDEFGH", "x_1" * 5, "z" * 21]
    words = [rng.choice(stems) + "".join(rng.choice(list("abZ0"), k % 3)) for k in range(60)]
    gaps = [" "] * 100 + ["  ", " \n", "\t\r\n"] * 10 + [chr(code) for code in range(128)]
    return [
        "".join(
            words[int(60 * rng.random() ** 2)] + gaps[rng.integers(len(gaps))] for _ in range(size)
        )[rng.integers(3) :]
        for size in rng.choice([0, 1, 2, 8, 30, 150], n)
    ]


def assert_same(X, expected):
    assert X.shape == expected.shape
    expected.sort_indices()
    assert_array_equal(X.indptr, expected.indptr)
    assert_array_equal(X.indices, expected.indices)
    assert_allclose(X.data, expected.data, rtol=3e-6 if X.dtype == np.float32 else 1e-12)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_input, "_CHUNK_CHARS", 300)
    monkeypatch.setattr(_input, "_CHUNKS_PER_BATCH", 8)
    monkeypatch.setattr(_vocabulary, "_BUCKET_SIZE", 16)


@pytest.mark.slow
@pytest.mark.parametrize("analyzer", ANALYZERS)
@pytest.mark.parametrize("seed", range(16))
def test_equals_scikit_learn_at_random_settings(seed, analyzer, request):
    if seed % 2:
        request.getfixturevalue("small_chunks")
    rng = np.random.default_rng([seed, ANALYZERS.index(analyzer)])
    choices = {
        "ngram_range": [(1, 1), (1, 2), (2, 2), (2, 5), (4, 4), (7, 9)],
        "min_df": [1, 1, 2, 0.04],
        "max_df": [1.0, 1.0, 0.5, 12],
        "max_features": [None, None, 5, 40],
        "stop_words": [None, "english", ["abcdefgh", "aa"]] if analyzer == "word" else [None],
        "norm": ["l2", "l1", None],
        "dtype": [np.float32, np.float64],
    }
    for name in ("lowercase", "binary", "sublinear_tf", "use_idf", "smooth_idf"):
        choices[name] = [name != "binary"] * 2 + [name == "binary"]
    settings = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    if analyzer == "word" and settings["ngram_range"][0] > 2:
        settings["min_df"] = 1
    actual = Vectorizer(analyzer=analyzer, n_jobs=3, **settings)
    reference = TfidfVectorizer(analyzer=analyzer, **{**settings, "dtype": np.float64})
    train, test = documents(seed), documents(seed, 60)[40:] + documents(seed + 100, 5)
    X = actual.fit_transform(train)
    assert_same(X, reference.fit_transform(train))
    assert X.dtype == settings["dtype"]
    assert actual.vocabulary_ == reference.vocabulary_
    assert_array_equal(actual.get_feature_names_out(), reference.get_feature_names_out())
    assert hasattr(actual, "idf_") == settings["use_idf"]
    if settings["use_idf"]:
        assert_allclose(actual.idf_, reference.idf_, rtol=1e-6)
    assert_same(actual.transform(test), reference.transform(test))
    assert_same(actual.fit(iter(train)).transform(train), X)
    assert_same(actual.transform(train[7:8]), X[7])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_counts_are_raw(dtype):
    X = Vectorizer(counts=True, dtype=dtype).fit_transform(documents(0))
    assert X.dtype == dtype
    assert_same(X, CountVectorizer().fit_transform(documents(0)))


@pytest.mark.parametrize("analyzer", [*ANALYZERS, "word+char"])
def test_same_bits_on_any_number_of_threads(analyzer, small_chunks):
    texts, settings = documents(0, 200), {"ngram_range": (1, 3), "max_features": 2000}
    first, *others = (
        Vectorizer(analyzer=analyzer, n_jobs=n, **settings).fit_transform(texts) for n in (1, 2, 20)
    )
    for X in others:
        assert_array_equal(X.indices, first.indices)
        assert_array_equal(X.data, first.data)


@pytest.mark.parametrize("norm", ["l2", "l1", None])
def test_words_and_characters_weigh_the_same(norm, small_chunks):
    texts, shared = [*documents(0), "a b", ""], {"norm": norm, "sublinear_tf": True, "min_df": 2}
    words = TfidfVectorizer(ngram_range=(1, 2), stop_words="english", **shared)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared)
    expected = sparse.hstack([words.fit_transform(texts), characters.fit_transform(texts)], "csr")
    expected = normalize(expected, norm) if norm else expected
    actual = Vectorizer(analyzer="word+char", ngram_range=(1, 2), stop_words="english", **shared)
    assert_same(actual.fit_transform(texts), expected)
    assert_same(actual.transform(texts), expected)
    assert list(actual.vocabulary_) == [
        *words.get_feature_names_out(),
        *("char:" + characters.get_feature_names_out()),
    ]


@pytest.mark.parametrize(
    ("text", "char_range", "most", "n_words"),
    [
        ("ab cd ef gh", (2, 3), 5, 3),
        ("ab cd", (2, 3), 9, 2),
        ("aa aaa aaaa aaaaa aaaaaa", (1, 1), 6, 4),
        ("a b c", (2, 3), 4, 0),
        ("ab cd", (2, 3), 1, 1),
    ],
)
def test_words_and_characters_share_max_features(text, char_range, most, n_words):
    vectorizer = Vectorizer(analyzer="word+char", char_range=char_range, max_features=most)
    assert vectorizer.fit_transform([text]).nnz == vectorizer.transform([text]).nnz == most
    assert sum(":" not in name for name in vectorizer.vocabulary_) == n_words


@pytest.mark.slow
def test_huge_tokens_and_documents():
    token = "a" * 3_000_000
    texts = [f"{token} {token}b", f"{token}b {token}c {token}b", "to be " * 300_000, token]
    actual = Vectorizer(ngram_range=(1, 2), dtype=np.float64, n_jobs=2)
    reference = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    expected = reference.fit_transform(texts)
    assert_same(actual.fit_transform(texts), expected)
    assert_same(actual.transform(texts), expected)
    assert actual.vocabulary_ == reference.vocabulary_
    X = Vectorizer(analyzer="char_wb", ngram_range=(3, 3), counts=True).fit_transform([token])
    assert X.data.tolist() == [1, 1, len(token) - 2]


def test_terms_that_each_begin_the_next():
    terms = ["a" * n for n in range(2, 3000)]
    assert Vectorizer().fit(terms[::-1]).get_feature_names_out().tolist() == terms


def test_a_million_empty_documents():
    X = Vectorizer().fit_transform([""] * 1_000_000 + ["at last"])
    assert X.shape == (1_000_001, 2)
    assert X.indptr[-2:].tolist() == [0, 2]


def test_long_indices(monkeypatch):
    monkeypatch.setattr(_encoder, "_INT32_MAX", 50)
    with ThreadPool():
        X = Vectorizer().fit(documents(0))._fitted.encode(documents(0)).to_scipy(sparse.csr_array)
    assert X.indices.dtype == X.indptr.dtype == np.int64
    assert_same(X, TfidfVectorizer(sublinear_tf=True).fit_transform(documents(0)))


def test_equals_scikit_learn_on_news():
    texts = real_data(datasets.texts, "r8").X_test
    actual = Vectorizer(ngram_range=(1, 2))
    reference = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    assert_same(actual.fit_transform(texts), reference.fit_transform(texts))
    assert actual.vocabulary_ == reference.vocabulary_
