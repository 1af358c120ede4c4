"""What every kind of `Matrix` must do, against NumPy on the same entries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from djcore._kernels import threads
from djcore._kernels.threads import ThreadPool
from djcore._linalg.layout import ArrangedMatrix, arrange, as_sparse
from djcore._linalg.matrix import DenseMatrix, SparseMatrix


@pytest.fixture(autouse=True)
def many_chunks(monkeypatch):
    monkeypatch.setattr(threads, "_MIN_CHUNK_NS", 200)


@pytest.fixture(params=[(400, 9), (9, 70), (1, 1)], ids=["tall", "wide", "zero"])
def D(request):
    """Small whole numbers, with rows from empty to full."""
    rng, shape = np.random.default_rng(0), request.param
    kept = rng.random(shape) < np.linspace(0, 1, shape[0])[:, None]
    return (rng.integers(-9, 10, shape) * kept).astype(np.float64)


@pytest.fixture(params=["sparse", "arranged", "dense"])
def kind(request):
    return request.param


@pytest.fixture(params=[np.float32, np.float64])
def X(request, kind, D, pool):
    if kind == "dense":
        return DenseMatrix(D.astype(request.param))
    X = SparseMatrix.of(sparse.csr_array(D.astype(request.param)))
    if kind == "arranged":
        X = arrange(X, merge=False)[0]
        assert isinstance(X, ArrangedMatrix)
    return X


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def assert_close(actual, expected, dtype=np.float64):
    assert actual.dtype == dtype and actual.shape == expected.shape
    assert_allclose(actual, expected, 0, 100 * np.finfo(dtype).eps * max(abs(expected).max(), 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_have_the_precision_of_their_operand(X, D, dtype, pool):
    B, R = normal(D.shape[1], 3, dtype=dtype), normal(len(D), 3, dtype=dtype)
    for squared, A in ((False, D), (True, D**2)):
        assert_close(X.product(B, squared=squared), A @ B, dtype)
        assert_close(X.transposed_product(R, squared=squared), A.T @ R, dtype)
    outer, out = (R[:, 0].copy(), B[0]), R.copy()
    assert X.product(B, out=out, add=True, outer=outer) is out
    assert_close(out, R + D @ B + np.outer(*outer), dtype)
    assert_close(X.product(B, out=out), D @ B, dtype)
    assert_array_equal(X.dense(), D, strict=True)


def test_the_same_bits_on_any_number_of_threads(X, D):
    B, R = (normal(n, 2, dtype=X.values.dtype) for n in D.shape[::-1])

    def results(n_jobs):
        with ThreadPool(n_jobs):
            return X.product(B), X.transposed_product(R), X.column_sums(R[:, 0])

    np.testing.assert_equal(results(1), results(2))


def test_sums(X, D, pool):
    weights = normal(len(D))
    for squared, A in ((False, D), (True, D**2)):
        assert_close(X.row_sums(squared=squared), A.sum(axis=1))
        assert_close(X.column_sums(weights, squared=squared), weights @ A)
    assert_close(X.row_sums_of(np.abs), abs(D).sum(axis=1))


def test_take(X, D):
    columns = np.arange(D.shape[1])[::-2]
    for rows in (slice(len(D) // 3, len(D) + 5), np.arange(len(D)).repeat(2)[::-3]):
        assert_array_equal(X.take(rows=rows).dense(), D[rows])
        assert_array_equal(X.take(rows=rows, columns=columns).dense(), D[rows][:, columns])
    assert_array_equal(X.take(columns=columns).dense(), D[:, columns])
    assert not D.any() or np.shares_memory(X.take(rows=slice(1, len(D))).values, X.values)


def test_other_forms(X, D, pool):
    assert X.shape == D.shape
    assert_array_equal(sparse.csr_array(X.unwrap()).toarray(), D)
    assert_array_equal(as_sparse(X).dense(), D)
    if (transpose := X.fast_transpose()) is not None:
        assert_array_equal(transpose.dense(), D.T)
    R = normal(len(D), 2)
    assert_close(X.with_values(2 * X.values).transposed_product(R), 2 * D.T @ R)


def test_stored_entries_are_located_and_sampled(X, D):
    left, right = normal(len(D), 4), normal(D.shape[1], 4)
    places = [X.locate(position) for position in range(X.values.size)]
    assert [D[place] for place in places] == X.values.ravel().tolist()
    sampled, product = X.sampled_product(left, right), left @ right.T
    assert sampled.shape == X.values.shape
    assert_allclose(sampled.ravel(), [product[place] for place in places], atol=1e-12)


def test_chunks_cover_the_rows_in_order(X, D):
    chunks = X.row_chunks()
    assert [row for rows in chunks for row in range(len(D))[rows]] == list(range(len(D)))
    assert len(chunks) > 1 or len(D) < 100
