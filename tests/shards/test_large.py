"""Tall, mapped and hashed matrices. Thresholds are lowered, so small data takes their paths."""

import mmap
import os
import sys
import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.naive_bayes import MultinomialNB

import djcore
from djcore import JointDensityClassifier, LogLinearClassifier, Mixture
from djcore._data import training_set as _examples
from djcore._kernels import csr_structure
from djcore._linalg.matrix import SparseMatrix
from djcore._sklearn import logistic_regression

from ..helpers import corpus, peak


@pytest.fixture(scope="module")
def tall():
    """Sorted by class, with one rare class."""
    X, y = corpus(n_rows=70_000, n_words=200, length=60)
    y = np.where((y == 2) & (np.arange(len(y)) < 200), 3, y)
    y = np.where(np.random.default_rng(0).random(len(y)) < 0.1, np.roll(y, 1), y)
    return X[np.argsort(y, kind="stable")].astype(np.float32), np.sort(y)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_examples, "_ENTRIES_PER_BLOCK", 1 << 16)
    monkeypatch.setattr(_examples, "_CELLS_PER_BLOCK", 1 << 16)
    monkeypatch.setattr(_examples, "_ALLOWANCE", 0)
    monkeypatch.setattr("djcore._inference.model._SCORES_PER_BLOCK", 1 << 12)


@pytest.mark.slow
@pytest.mark.parametrize("model", [JointDensityClassifier(), LogLinearClassifier(0.1)])
def test_shards_subsamples_and_variance_reduction_find_the_plain_optimum(
    model, tall, small_blocks, monkeypatch
):
    (X, y), model = tall, clone(model).set_params(tol=1e-7)
    quick = clone(model).fit(X, y)
    assert_array_equal(clone(model).set_params(n_jobs=1).fit(X, y).history_, quick.history_)
    blockwise = quick.predict_proba(X)
    monkeypatch.undo()
    monkeypatch.setattr("djcore._solvers.base.subsample", lambda objective: (objective, 1))
    assert_allclose(quick.predict_proba(X), blockwise, atol=1e-6)
    assert_allclose(blockwise, model.fit(X, y).predict_proba(X), atol=5e-3)
    assert quick.n_iter_ < model.n_iter_


def test_naive_bayes_is_one_step_on_tall_rows_too(tall, small_blocks):
    model = JointDensityClassifier(generative_weight=1, C=np.inf, alpha=1).fit(*tall)
    assert model.n_iter_ == 1
    expected = np.exp(MultinomialNB().fit(*tall).feature_log_prob_)
    assert_allclose(model.sources_[0].mean_, expected, 1e-4)


@pytest.mark.parametrize("C", [1e6, np.inf])
@pytest.mark.parametrize("value", [1, 1000])
def test_columns_that_the_sample_lacks_are_still_fitted(C, value):
    rng, n = np.random.default_rng(0), 66_000
    X = np.hstack([rng.normal(size=(n, 2)), np.zeros((n, 10))])
    y = X[:, 0] + rng.logistic(size=n) > 0
    for k in range(10):
        X[6 * k : 6 * k + 6, 2 + k], y[6 * k : 6 * k + 6] = value, [1, 1, 1, 1, 1, 0]
    ours = LogLinearClassifier(C, tol=1e-7).fit(X, y).predict_proba(X[:100])
    X[:, 2:] /= value
    peer = logistic_regression(C=1e9, solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert_allclose(ours, peer.predict_proba(X[:100]), atol=0.02)


def test_the_sample_does_not_share_the_callers_random_numbers():
    y = np.random.default_rng(0).random(70_000) < 0.5
    signs = np.random.default_rng(1).choice([-2, 2], len(y))
    X = np.random.default_rng(2).normal(size=(len(y), 2)) + np.c_[signs, np.where(y, signs, -signs)]
    model = JointDensityClassifier("gaussian", n_components=2, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95 and model.weights_.min() > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "dtype", "most"),
    [
        (JointDensityClassifier(tol=0.01), np.float32, 0.6),
        (JointDensityClassifier(tol=0.01), np.int32, 0.7),
        (LogLinearClassifier(tol=0.01), np.float64, 0.5),
        (Mixture(n_components=60, tol=0.1, random_state=0), np.float64, 0.9),
    ],
)
def test_a_mapped_matrix_is_used_in_place(
    model, dtype, most, tall, small_blocks, tmp_path, monkeypatch
):
    monkeypatch.setattr(_examples, "_COPIED_FRACTION", 0)
    X, y = tall[0].astype(dtype), tall[1]
    arrays = []
    for name in ("data", "indices", "indptr"):
        np.save(tmp_path / name, getattr(X, name))
        arrays.append(np.load(tmp_path / f"{name}.npy", mmap_mode="r"))
    mapped, size = sparse.csr_array(tuple(arrays), shape=X.shape), X.data.nbytes + X.indices.nbytes
    # Labels and weights take about 60 bytes a row, which is a fifth of these short rows.
    model, used = peak(lambda: clone(model).set_params(n_jobs=1).fit(mapped, y))
    assert used < most * size
    predicted, used = peak(lambda: model.predict(mapped))
    assert used < 0.25 * size
    assert_array_equal(predicted[:500], model.predict(X[:500]))


def test_an_error_in_a_late_block_names_its_row(tall, small_blocks):
    X, y = tall[0].copy(), tall[1]
    model = JointDensityClassifier().fit(X[::100], y[::100])
    X.data[X.indptr[65_432]] = -1
    for job in (lambda: model.fit(X, y, np.arange(len(y)) % 3), lambda: model.predict(X)):
        with pytest.raises(ValueError, match="holds -1 in row 65432"):
            job()


@pytest.mark.parametrize("sources", ["multinomial", "bernoulli", "poisson", None])
def test_empty_hashed_columns_cost_a_few_bytes_each(sources, tmp_path):
    X, y = corpus(n_rows=400, n_classes=20)
    width, step = 1 << 22, 9973
    H = sparse.csr_array((X.data, X.indices * step, X.indptr), shape=(400, width))
    model = JointDensityClassifier(sources) if sources else LogLinearClassifier()

    def everything():
        djcore.save(model.fit(H, y), tmp_path / "model")
        if sources:
            model.score_samples(H), model.explain(H[:5]), model.top_features(3)
        return djcore.load(tmp_path / "model").predict_proba(H)

    P, used = peak(everything)
    assert used < 24 * width, "a table of all the columns would take 160 bytes each"
    assert_array_equal(P, model.predict_proba(H))
    narrow = clone(model).fit(X, y)
    assert (P.argmax(axis=1) == narrow.predict(X)).mean() > 0.9
    if sources:
        assert not (model.top_features(3) % step).any()
    else:
        assert_allclose(model.coef_[:, : 300 * step : step], narrow.coef_, atol=1e-3)
        model.coef_[:] = 0
        assert np.ptp(model.predict_proba(H), axis=0).max() == 0


def test_top_features_of_a_wide_model_follow_its_means():
    X, y = corpus(n_words=40)
    model = JointDensityClassifier().fit(sparse.hstack([X, sparse.csr_matrix((120, 900))]), y)
    expected = np.argsort(-model.sources_[0]._salience(), axis=1, kind="stable")
    assert_array_equal(model.top_features(60), expected[:, :60])


@pytest.mark.skipif(sys.platform != "linux", reason="needs memory that is given when touched")
def test_entries_past_two_to_the_31_are_found(pool):
    X, start = corpus()[0], (1 << 31) - 1000
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
    indices, values = (
        np.frombuffer(mmap.mmap(-1, 4 * (start + X.nnz), flags), kind) for kind in ("i4", "f4")
    )
    indices[start:], values[start:] = X.indices, X.data
    indptr = start + X.indptr.astype(np.int64)
    assert indptr[-1] > 1 << 31 and csr_structure.check_indices(indptr, indices, 300) == (
        True,
        True,
    )
    B, R = (np.random.default_rng(0).random((n, 3), np.float32) for n in (300, 120))
    far = SparseMatrix(indptr, indices, values, X.shape)
    for matrix in (far, far.take(rows=slice(0, 120))):
        assert_allclose(matrix.product(B), X @ B, rtol=1e-5)
        assert_allclose(matrix.transposed_product(R), X.T @ R, rtol=1e-5)
        assert_allclose(matrix.row_sums(), X @ np.ones(300))
        assert_allclose(matrix.column_sums(R[:, 0]), X.T @ R[:, 0], rtol=1e-6)


@pytest.mark.skipif("DJCORE_HUGE" not in os.environ, reason="set DJCORE_HUGE: 20 GB of disk")
def test_a_whole_fit_past_two_to_the_31_entries(tmp_path):
    """Copies of some rows are those rows with a weight. The last copy has other labels."""
    X, y = corpus(n_rows=3000, n_words=2000, length=3000)
    X.data, copies = np.minimum(X.data, 100), (1 << 31) // X.nnz + 2
    arrays = []
    for array in X.data.astype(np.uint8), X.indices.astype(np.int64):
        # pytest would keep a named file after the run.
        with tempfile.TemporaryFile(dir=tmp_path) as file:
            for _ in range(copies):
                array.tofile(file)
            arrays.append(np.memmap(file, array.dtype, "r"))
    indptr = np.append(0, np.tile(np.diff(X.indptr), copies).cumsum(dtype=np.int64))
    huge = sparse.csr_array((*arrays, indptr), shape=(3000 * copies, 2000))
    labels = np.append(np.tile(y, copies - 1), y + 3)
    model = JointDensityClassifier(generative_weight=1, C=np.inf, alpha=1)
    weighted = clone(model).fit(
        sparse.vstack([X, X]), labels[-6000:], np.repeat([copies - 1, 1], 3000)
    )
    assert_allclose(model.fit(huge, labels).sources_[0].mean_, weighted.sources_[0].mean_, 1e-9)
    assert_array_equal(model.predict(huge)[-3000:], weighted.predict(X))
