"""A fit to rows in pieces against the same fit to them all at once."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

from djcore import JointDensityClassifier, LogLinearClassifier, Mixture
from djcore._data.targets import Targets
from djcore._linalg.quantiles import QuantileSketch
from djcore._shards.base import Batch, TreeSum, tree_reduce
from djcore._shards.local import LocalShards
from djcore.sources import Categorical, Gaussian, Multinomial, Text

from ..helpers import blanked, build, check_gradient, corpus, documents

# An empty piece, a piece of one row, and pieces that lack classes.
CUTS = [0, 0, 1, 30, 30, 55, 90, None]
TIGHT = {"tol": 1e-12, "max_iter": 3000, "random_state": 0}


def pieces(X, y=None, weights=None, budget=None):
    runs = [slice(a, b) for a, b in pairwise(CUTS)]
    given = [[None if v is None else v[run] for v in (X, y, weights)] for run in runs]
    return LocalShards([Batch(*batch) for batch in given], budget)


def sorted_rows(kind):
    X, y = corpus(n_words=40)
    X, y, rng = X[np.argsort(y, kind="stable")], np.sort(y), np.random.default_rng(0)
    reals = rng.normal(size=(120, 3)) + y[:, None] * [1, -0.5, 0] + [0, 1e6, 0]
    if kind == "table":
        texts, order = documents()
        X = pd.DataFrame(blanked(reals, 0.1), columns=list("abc"))
        X["word"] = np.array([*"pqrs", None], object)[y + rng.integers(0, 3, 120)]
        X["late"] = np.where(np.arange(120) < 60, np.nan, np.exp(3 * reals[:, 0]))
        X["text"] = np.array(texts, object)[np.argsort(order, kind="stable")]
        return X, np.array(["no", "maybe", "yes"])[y]
    late_gaps = np.where((np.arange(120) > 70)[:, None], blanked(X.toarray(), 0.2), X.toarray())
    shares = np.exp(reals - [0, 1e6, 0])
    return {
        "counts": X,
        "hashed": sparse.csr_array((X.data, X.indices * 9973, X.indptr), shape=(120, 1 << 19)),
        "gaps": late_gaps,
        "reals": reals,
        "some reals": blanked(reals, 0.2),
        "shares": blanked(shares / shares.sum(axis=1, keepdims=True), 0.1),
        "texts": [" ".join(f"w{v}" for v in row.indices) for row in X],
    }[kind], y


HASHING = HashingVectorizer(n_features=64, alternate_sign=False)
MODELS = [
    ("counts", JointDensityClassifier()),
    ("counts", JointDensityClassifier("bernoulli", class_weight="balanced", margin=1)),
    ("counts", JointDensityClassifier("poisson")),
    ("counts", JointDensityClassifier("infer", n_components=2, generative_weight=0.5)),
    ("hashed", JointDensityClassifier()),
    ("gaps", JointDensityClassifier()),
    ("gaps", JointDensityClassifier("bernoulli", missing="bound")),
    ("gaps", JointDensityClassifier("categorical", missing="bound")),
    ("some reals", JointDensityClassifier("gaussian")),
    ("some reals", JointDensityClassifier(Gaussian(covariance="full"))),
    ("reals", JointDensityClassifier(Gaussian(covariance="tied"))),
    ("some reals", JointDensityClassifier(Categorical(bins=5))),
    ("some reals", JointDensityClassifier(Categorical(bins=5, penalty="smooth"), n_components=2)),
    ("shares", JointDensityClassifier("dirichlet")),
    ("texts", JointDensityClassifier("text")),
    ("texts", JointDensityClassifier(Text(vectorizer=HASHING))),
    ("table", JointDensityClassifier("infer")),
    ("counts", LogLinearClassifier()),
    ("hashed", LogLinearClassifier()),
    ("reals", LogLinearClassifier(class_weight={0: 2})),
    ("counts", Mixture(n_components=3, n_init=2)),
    ("some reals", Mixture("gaussian", n_components=3)),
]


@pytest.mark.parametrize(("kind", "model"), MODELS)
def test_pieces_give_the_model_of_the_whole(kind, model):
    (X, y), model = sorted_rows(kind), clone(model).set_params(**TIGHT)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) * (np.arange(len(y)) > 0)
    whole, cut = clone(model).fit(X, y, weights), clone(model).fit(pieces(X, y, weights), None)
    for method in ("predict_proba", "component_proba", "score_samples"):
        if hasattr(whole, method):
            # Text is fitted in single precision.
            atol = 2e-3 if method == "score_samples" else 2e-4
            assert_allclose(getattr(cut, method)(X), getattr(whole, method)(X), 1e-4, atol)
    assert_array_equal(getattr(cut, "classes_", 0), getattr(whole, "classes_", 0))


@pytest.mark.parametrize("bound", [False, True])
def test_the_gradient_across_pieces(bound, pool):
    X, y = sorted_rows("gaps")
    targets = Targets(np.where(np.arange(120) % 7, y, -1), np.ones(120), np.array([0, 2, 3, 4]))
    sources = [Categorical([0, 1])] if bound else [Multinomial(slice(6)), Gaussian([7, 8])]
    check_gradient(build(sources, X, targets, 0.2, 2, 1, (1, 50, 80), bound=bound))


@pytest.mark.slow
def test_pieces_that_are_made_again_give_the_same_bits():
    X, y = sorted_rows("table")
    kept, remade = (
        JointDensityClassifier("infer").fit(pieces(X, y, None, b), None) for b in (None, 0)
    )
    assert_array_equal(kept.parameters_, remade.parameters_)


def test_unlabelled_rows_in_pieces():
    X, y = sorted_rows("counts")
    y = np.where((np.arange(120) % 3 == 1) | (np.arange(120) >= 90), -1, y)
    model = JointDensityClassifier(unlabeled=-1, generative_weight=0.3, **TIGHT)
    cut = clone(model).fit(pieces(X, y), None)
    assert cut.unlabeled_used_
    assert_allclose(cut.predict_proba(X), model.fit(X, y).predict_proba(X), atol=1e-4)
    with pytest.warns(UserWarning, match="unlabelled rows are left out"):
        cut = model.set_params(generative_weight="auto").fit(pieces(X, y), None).predict_proba(X)
    assert_allclose(cut, model.fit(X[y >= 0], y[y >= 0]).predict_proba(X), atol=1e-4)


def test_faults_in_pieces_are_named():
    X, y = sorted_rows("gaps")
    model, bad = JointDensityClassifier(), X.copy()
    bad[77, 3] = -1
    for batches, message in [
        (pieces(bad, y), "column 3 holds -1 in row 77"),
        (pieces(X, 0 * y), "one class"),
        (pieces(X, y, 0 * y), "all zero"),
        (pieces(X[:0], y[:0]), "0 sample"),
        (LocalShards([Batch(X, y), Batch(X[:, 1:], y)]), "different columns"),
        (
            LocalShards([Batch(X, y), Batch(X, y.astype(str))]),
            "mixes strings and numbers",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(batches, None)
    with pytest.raises(ValueError, match="TfidfVectorizer cannot be fitted"):
        JointDensityClassifier(Text(vectorizer=TfidfVectorizer())).fit(
            pieces(*sorted_rows("texts")), None
        )


@pytest.mark.parametrize("count", [1, 2, 8, 9, 17, 64, 65, 73, 600])
def test_results_in_any_order_are_added_in_one_tree(count):
    rng, running = np.random.default_rng(count), TreeSum()
    results = [(rng.normal(size=50) * 10.0 ** rng.integers(-8, 8), 1) for _ in range(count)]
    for k in rng.permutation(count):
        running.put(k, results[k])
    assert_array_equal(running.result()[0], tree_reduce(results)[0])
    assert running.result()[1] == count


def test_a_budget_bounds_what_is_kept():
    X = np.ones((40, 1 << 15))
    tracemalloc.start()
    doubled = LocalShards(list(X), X.nbytes / 4).map(lambda row: row[1:]).map(lambda r: 2 * r)
    totals = [doubled.total(lambda row: row.sum()) for _ in range(2)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert totals == [2 * (X.size - 40)] * 2
    assert 0.24 < held / X.nbytes < 0.27


def test_tallies_add_up_to_the_quantiles_of_all():
    rng, levels = np.random.default_rng(0), np.linspace(0.01, 0.99, 50)
    x = np.sort(np.where(rng.random(200_000) < 0.3, 0, rng.lognormal(size=200_000)))
    found = tree_reduce(
        [QuantileSketch(part, np.ones(len(part))) for part in np.split(x, 20)]
    ).quantiles(levels)
    assert (found[levels < 0.29] == 0).all()
    assert_allclose(
        np.searchsorted(x, found)[levels > 0.31] / len(x), levels[levels > 0.31], atol=5e-4
    )


def test_freed_items_give_their_budget_back():
    calls = []
    shards = LocalShards([np.ones(1000), np.ones(1000)], 40_000)
    for _ in range(20):
        shards = shards.map(lambda x: calls.append(1) or x + 1)
        shards.collect(lambda x: None)
    assert len(calls) == 40


@pytest.mark.parametrize("dtype", [">i8", ">f8", "f2", bool, object])
def test_many_labels_of_any_type(dtype):
    X, y = corpus(n_rows=1200, n_words=20, n_classes=2)
    y = y.astype(str).astype(object) if dtype is object else y.astype(dtype)
    assert_array_equal(JointDensityClassifier().fit(X, y).classes_, np.unique(y))
