"""A vectoriser fitted to shards equals one fitted to all the documents, however they are cut."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from djcore._kernels.threads import ThreadPool
from djcore._shards.base import Shards, tree_reduce
from djcore.text import Vectorizer
from djcore.text._sharded import fit_transform_shards
from djcore.text._vocabulary import EmptyVocabularyError


class Pickled(Shards):
    """Everything travels, as it does between machines, and no item may change."""

    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def collect(self, function, *args):
        before = pickle.dumps(self.items)
        function, args = pickle.loads(pickle.dumps((function, args)))
        results = [function(item, *args) for item in self.items]
        assert pickle.dumps(self.items) == before
        return pickle.loads(pickle.dumps(results))

    def map(self, function, *args):
        return Pickled(self.collect(function, *args))

    def total(self, function, *args):
        return tree_reduce(self.collect(function, *args))

    zip = select = None


def corpus(rng, n):
    words = ["".join(rng.choice(list("abcdeé中"), rng.integers(1, 14))) for _ in range(900)]
    ranks = (rng.zipf(1.2, rng.integers(0, 30)) % len(words) for _ in range(n))
    return [" ".join(words[k] for k in document) for document in ranks]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ngram_range": (1, 2), "min_df": 2, "max_df": 0.4},
        {"analyzer": "word+char", "max_features": 301},
        {"analyzer": "char", "ngram_range": (1, 3), "counts": True, "dtype": np.int64},
        {"max_features": 50, "binary": True, "norm": "l1", "stop_words": ["ab"]},
    ],
)
@pytest.mark.parametrize("n_cuts", [0, 3, 70])
def test_any_cut_gives_the_same_bits(settings, n_cuts):
    rng = np.random.default_rng(n_cuts)
    texts = corpus(rng, 200)
    edges = [0, *np.sort(rng.integers(0, 201, n_cuts)), 200]
    whole, cut = Vectorizer(**settings), Vectorizer(**settings)
    with ThreadPool(2):
        expected = whole.fit_transform(texts)
        shards = Pickled([texts[start:stop] for start, stop in pairwise(edges)])
        encoder, encoded = fit_transform_shards(vars(cut), shards)
    found = sparse.vstack([part.to_scipy(sparse.csr_array) for part in encoded.items], format="csr")
    cut._set(encoder)
    np.testing.assert_equal(cut.__getstate__(), whole.__getstate__())
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_no_terms_leave_the_vectorizer_as_it_was():
    vectorizer = Vectorizer().fit(["old words"])
    with ThreadPool(1), pytest.raises(EmptyVocabularyError, match="the 3 documents"):
        fit_transform_shards(vars(vectorizer), Pickled([["a"], [], ["", "b"]]))
    assert list(vectorizer.vocabulary_) == ["old", "words"]
