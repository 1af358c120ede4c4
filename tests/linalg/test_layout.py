import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from djcore._linalg.layout import arrange
from djcore._linalg.matrix import DenseMatrix, SparseMatrix
from djcore._linalg.missing import MissingMask


@pytest.mark.parametrize("seed", range(30))
def test_merges_exactly_the_identical_columns(seed, pool):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 8), rng.integers(1, 80)
    D = rng.integers(0, 3, shape) * (rng.random(shape) < rng.random()).astype(float)
    X, groups = arrange(DenseMatrix(D))
    assert X.shape[1] == np.unique(D, axis=1).shape[1]
    assert_array_equal(D[:, groups.representatives][:, groups.group_of], D)
    summed = D @ np.eye(X.shape[1])[groups.group_of]
    assert_array_equal(X.unwrap().toarray(), summed)
    assert_array_equal(X.fast_transpose().unwrap().toarray(), summed.T)
    assert_array_equal(groups.merge(DenseMatrix(D)).unwrap().toarray(), summed)


@pytest.mark.parametrize(("width", "in_place"), [(100, True), (100_000, False)])
def test_large_matrices_multiply_correctly_across_chunks(width, in_place, pool):
    rng, n, row_length = np.random.default_rng(0), 45_000, 100
    indices = rng.integers(0, width, n * row_length, dtype=np.int32)
    S = sparse.csr_array(
        (rng.random(n * row_length), indices, row_length * np.arange(n + 1)), shape=(n, width)
    )
    X, groups = arrange(SparseMatrix.of(S))
    assert np.shares_memory(X.values, S.data) == in_place
    B, R = rng.random((X.shape[1], 3)), rng.random((n, 3))
    assert_allclose(X.product(B), S @ B[groups.group_of])
    assert_allclose(X.transposed_product(R), (S.T @ R)[groups.representatives])


@pytest.mark.parametrize("fraction", [0, 0.01, 0.3, 0.8, 1])
@pytest.mark.parametrize("width", [1, 8, 203])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_missing_mask_multiplies_like_its_array(fraction, width, container, pool):
    rng = np.random.default_rng(0)
    mask, B, R = rng.random((90, width)) < fraction, rng.random((width, 3)), rng.random((90, 3))
    missing = MissingMask(container(mask))
    for _ in range(2):
        for observed in (False, True):
            M = mask ^ observed
            assert_allclose(missing.product(B, observed=observed), M @ B, atol=1e-12)
            assert_allclose(missing.transposed_product(R, observed=observed), M.T @ R, atol=1e-12)
        missing.arrange(B.dtype)
