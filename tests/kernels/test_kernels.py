"""Every primitive, on every instruction set, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from djcore._kernels import dense_ops, passes
from djcore._linalg.matrix import DenseMatrix, SparseMatrix

WIDTHS = [*range(1, 36), 47, 63, 64, 65, 100, 127, 129, 200, 257]
SOME_WIDTHS = [1, 2, 3, 7, 16, 20, 33, 200, 257]
pytestmark = pytest.mark.usefixtures("isa")


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def close(actual, expected, dtype, ulps=100):
    scale = max(np.abs(expected).max(), 1)
    assert_allclose(actual, expected, rtol=0, atol=ulps * np.finfo(dtype).eps * scale)


@pytest.mark.parametrize("storage", ["int32", "int64", "dense", "wide dense"])
def test_products(dtype, storage, pool):
    rng = np.random.default_rng(0)
    shape = (41, 70) if storage == "wide dense" else (70, 41)
    # From empty rows to full ones, to meet every remainder of the unrolled loops.
    kept = rng.random(shape) < np.linspace(0, 1, shape[0])[:, None]
    D = (rng.normal(size=shape) * kept).astype(dtype)
    X = DenseMatrix(D)
    if "int" in storage:
        X = SparseMatrix.of(sparse.csr_array(D))
        X.indices = X.indices.astype(storage)
    D = D.astype(np.float64)
    for width in WIDTHS:
        B, R = (rng.normal(size=(n, width)).astype(dtype) for n in shape[::-1])
        scale, offset = R[:, 0].copy(), B[0]
        close(X.product(B), D @ B, dtype)
        close(X.product(B, squared=True), D**2 @ B, dtype)
        close(X.product(B, outer=(scale, offset)), D @ B + np.outer(scale, offset), dtype)
        close(X.product(B, out=R.copy(), add=True), D @ B + R, dtype)
        both = X.product(B, out=R.copy(), add=True, outer=(scale, offset))
        close(both, D @ B + R + np.outer(scale, offset), dtype)
        close(X.transposed_product(R), D.T @ R, dtype)
        close(X.transposed_product(R, squared=True), D.T**2 @ R, dtype)


def test_products_stay_inside_their_blocks(dtype, pool):
    X = SparseMatrix.of(sparse.csr_array(np.ones((3, 3), dtype)))
    for width in WIDTHS:
        block, out = np.full((2, 5, width), np.nan, dtype)
        block[1:4] = 1
        X.product(block[1:4], out=out[1:4])
        assert (out[1:4] == 3).all() and np.isnan(out[[0, 4]]).all()


def test_exp(dtype, pool):
    limit = 69 if dtype == np.float32 else 650
    x = np.random.default_rng(0).uniform(-limit, limit, 10_001).astype(dtype)
    assert_allclose(passes.exp(x), np.exp(x.astype(float)), rtol=3 * np.finfo(dtype).eps)
    edges = np.array([0, -np.inf, -1e30, np.inf, 1e30, np.nan], dtype)
    assert_array_equal(passes.exp(edges), [1, 0, 0, np.inf, np.inf, np.nan])


def test_log(dtype, pool):
    info = np.finfo(dtype)
    ends = np.log([float(info.smallest_subnormal), float(info.max) / 2])
    x = np.concatenate([np.exp(np.linspace(*ends, 10_001)), np.linspace(0.5, 2, 1000)]).astype(
        dtype
    )
    assert_allclose(passes.log(x), np.log(x.astype(float)), rtol=3 * info.eps)
    edges = np.array([1, 0, -1, np.inf, np.nan], dtype)
    assert_array_equal(passes.log(edges), [0, -np.inf, np.nan, np.inf, np.nan])


@pytest.mark.parametrize("width", SOME_WIDTHS)
def test_logsumexp(dtype, width, pool):
    S = (np.random.default_rng(0).normal(size=(131, width)) * 5).astype(dtype)
    S[0], S[1, 0], S[2], S[3] = -np.inf, -np.inf, S[2] + 1e4, S[3] - 1e4
    eps = np.finfo(dtype).eps
    expected = special.logsumexp(S.astype(float), axis=1)
    assert_allclose(passes.logsumexp(S), expected, rtol=8 * eps, atol=8 * eps)


@pytest.mark.parametrize("width", SOME_WIDTHS)
@pytest.mark.parametrize("g", [0, 0.3, 1])
@pytest.mark.parametrize("spread", [2, 1000])
def test_residuals(dtype, width, g, spread, pool):
    rng, n = np.random.default_rng(0), 131
    S = (rng.normal(size=(n, width)) * spread).astype(dtype)
    bias, w = rng.normal(size=width), rng.random(n).astype(dtype)
    first = rng.integers(0, width, n).astype(np.int32)
    last = rng.integers(first + 1, width + 1).astype(np.int32)
    first[:9], last[:9] = 0, width
    joint = S + bias
    own = np.where(
        (first[:, None] <= np.arange(width)) & (np.arange(width) < last[:, None]), joint, -np.inf
    )
    log_px = special.logsumexp(joint, axis=1)
    R = w[:, None] * (special.softmax(own, axis=1) - (1 - g) * special.softmax(joint, axis=1))

    conditional, marginal, sums = passes.residuals(S, bias, first, last, w, g)
    close(S, R, dtype, 20 * spread)
    close(sums, R.sum(axis=0), dtype, 50 * spread)
    close(conditional, w @ (special.logsumexp(own, axis=1) - log_px), dtype)
    close(marginal, w @ log_px, dtype)


@pytest.mark.parametrize("width", SOME_WIDTHS)
@pytest.mark.parametrize(
    "link", [dense_ops.LINK_CONSTANT, dense_ops.LINK_EXP, dense_ops.LINK_SIGMOID]
)
def test_table_passes(dtype, width, link, pool):
    rng, n = np.random.default_rng(0), 203
    theta, counts = rng.normal(size=(2, n, width)).astype(dtype)
    theta[150] += 200  # Overflows float32 unless the running maximum moves.
    base, copies = rng.normal(size=n).astype(dtype), rng.integers(1, 5, n).astype(dtype)
    table, mass = passes.Table(link, theta, base, copies, 2 * copies), rng.normal(size=width)
    t, b, m = theta.astype(float), base.astype(float)[:, None], copies.astype(float)[:, None]
    close(passes.column_sums(theta, base), (b * t).sum(axis=0), dtype)

    centred, log_norm, mean = t - t.mean(axis=1, keepdims=True), None, b
    if link == dense_ops.LINK_EXP:
        log_norm, mean = special.logsumexp(t + b, axis=0), special.softmax(t + b, axis=0)
        centred -= log_norm - log_norm.mean()
        close(table.partition()[0], log_norm, dtype, 5)
    elif link == dense_ops.LINK_SIGMOID:
        mean = m * special.expit(t + b)
        gain = m * (np.logaddexp(0, t + b) - np.logaddexp(0, b))
        close(table.partition()[0], gain.sum(axis=0), dtype)
        close(table.partition()[1], np.outer([1, 2], (m * t).sum(axis=0)), dtype)
    out = np.empty_like(theta)
    squares = table.gradient(counts, mass, 0.7, 0.2, out, log_norm)
    close(out, mass * mean + m * (1.4 * centred - 0.2) - counts, dtype, 2000)
    close(squares, (2 * m * centred**2).sum(), dtype, 1000)


@pytest.mark.parametrize("size", [1, 7, 33, 10_007])
def test_solver_passes(dtype, size):
    rng, n, slot = np.random.default_rng(0), 3, 1
    pairs = rng.normal(size=(4, 2, size)).astype(dtype)
    scaling, g, previous, x, trial = rng.normal(size=(5, size)).astype(dtype)
    ab = rng.normal(size=(2, 4))
    step = ab[0, :n] @ pairs[:n, 0] + scaling * (ab[1, :n] @ pairs[:n, 1] - 0.5 * g)
    dense_ops.lbfgs_step(pairs, n, slot, scaling, g, ab, -0.5, x, trial, 0, size)
    close(pairs[slot, 0], step, dtype)
    close(trial, x + step, dtype)

    dots = np.zeros(4 * n + 1)
    dense_ops.lbfgs_update(pairs, n, slot, scaling, g, previous, dots, 0, size)
    assert_array_equal(pairs[slot, 1], g - previous)
    S, Y = pairs[:n].astype(float).transpose(1, 0, 2)
    expected = np.c_[S @ g, S @ Y[slot], (Y * scaling) @ g, (Y * scaling) @ Y[slot]]
    close(dots, [*expected.ravel(), g.astype(float) ** 2 @ scaling], dtype)
