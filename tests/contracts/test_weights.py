"""What every kind of `Weights` must do, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from djcore._linalg import (
    DenseMatrix,
    DenseWeights,
    Int8Weights,
    SparseMatrix,
    SparseWeights,
    Weights,
)

N_FEATURES, N_OUTPUTS = 400, 23
rng = np.random.default_rng(0)
CODES = rng.integers(-127, 128, (N_FEATURES, N_OUTPUTS), np.int8)
# Some features have most of the outputs, and others one or none.
CODES[rng.random(CODES.shape) > rng.choice([0.04, 0.9], (N_FEATURES, 1))] = 0
# Powers of two, so that float32 holds the same weights.
STEPS = 2.0 ** rng.integers(-9, 0, N_FEATURES)
TRUTH = CODES * STEPS[:, None]
KINDS = {
    "dense": DenseWeights(TRUTH),
    "dense-float32": DenseWeights(TRUTH.astype(np.float32)),
    "dense-transposed": DenseWeights(np.asfortranarray(TRUTH)),
    "int8": Int8Weights(CODES, STEPS),
    "sparse": SparseWeights.of(TRUTH),
    "sparse-float32": SparseWeights.of(TRUTH.astype(np.float32)),
}
pytestmark = pytest.mark.parametrize("weights", KINDS.values(), ids=KINDS)


def test_every_kind_is_here(weights):
    assert set(Weights.__subclasses__()) == set(map(type, KINDS.values()))
    assert weights.shape == TRUTH.shape


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(("n_samples", "density"), [(1, 0), (1, 0.02), (60, 0.1), (5, 1)])
def test_add_scores(weights, n_samples, density, overwrite, pool):
    rng = np.random.default_rng(n_samples)
    X = rng.normal(size=(n_samples, N_FEATURES)) * (rng.random((n_samples, N_FEATURES)) < density)
    matrix = DenseMatrix(X) if density == 1 else SparseMatrix.of(sparse.csr_array(X))
    before = rng.normal(size=(n_samples, N_OUTPUTS))
    outer = rng.random(n_samples), rng.random(N_OUTPUTS)
    out = before.copy()
    weights.add_scores(matrix, out, outer=outer, overwrite=overwrite)
    assert_allclose(out, X @ TRUTH + np.outer(*outer) + (0 if overwrite else before), atol=1e-11)


def test_rows(weights):
    assert_array_equal(weights.rows(np.array([7, 0, 7])), TRUTH[[7, 0, 7]])
    assert_array_equal(weights.rows(slice(None)), TRUTH)


@pytest.mark.parametrize("shape", [(500, 25), (10, 2), (10, 25), (N_FEATURES, N_OUTPUTS)])
def test_resized_keeps_what_fits_and_adds_zeros(weights, shape):
    resized, expected = weights.resized(*shape), np.zeros((500, 25))
    expected[:N_FEATURES, :N_OUTPUTS] = TRUTH
    assert type(resized) is type(weights) and resized.shape == shape
    assert_array_equal(resized.rows(slice(None)), expected[: shape[0], : shape[1]])
    assert not np.shares_memory(resized.rows(slice(None)), weights.rows(slice(None)))
