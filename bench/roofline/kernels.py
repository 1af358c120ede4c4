"""The hot kernels as a fit calls them, in float32 on one thread, and the work of each.

No other benchmark calls a private kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from djcore._kernels import dense_ops, dual_cd, passes
from djcore._linalg.layout import arrange
from djcore._linalg.matrix import SparseMatrix
from djcore._solvers.lbfgs import _History

from .model import Work

#: The operations of an exponential or a logarithm: a reduction, and a polynomial of degree 7.
EXP = 22

_FEW_COLUMNS = 32

Kernel = tuple[str, Callable[[], Any], Work]


def laid_out(X: Any) -> Any:
    return arrange(SparseMatrix.of(X))[0]


def simplified(X: Any) -> dict[str, Any]:
    """X, and copies with as many entries that lack one cause of delay, and then another."""
    few_columns = (X.indices % _FEW_COLUMNS).astype(X.indices.dtype)
    one_length = np.arange(X.shape[0] + 1) * (X.values.size // X.shape[0])
    return {
        "As it is": X,
        "Every gathered row in L1": SparseMatrix(X.indptr, few_columns, X.values, X.shape),
        "And rows of one length": SparseMatrix(one_length, few_columns, X.values, X.shape),
    }


def kernels(X: Any, k: int) -> Iterator[Kernel]:
    """For a matrix from `laid_out`, and k components."""
    rng, (n, v) = np.random.default_rng(0), X.shape

    def numbers(*shape: int) -> Any:
        return rng.random(shape, np.float32) + np.float32(0.5)

    def product(used: Any, n_out: int) -> Work:
        # An index and a value for each entry; an offset and a result for each row.
        return Work(2 * k * X.values.size, 8 * X.values.size + (8 + 4 * k) * n_out, used, 4 * k)

    theta, scores, out = numbers(v, k), numbers(n, k), numbers(v, k)
    by_column, by_row = np.bincount(X.indices, minlength=v), np.diff(X.indptr)
    result = np.empty_like(scores)
    yield "X times the table", lambda: X.product(theta, out=result), product(by_column, n)
    yield "X' times the residuals", lambda: X.transposed_product(scores), product(by_row, v)

    first = rng.integers(k, size=n, dtype=np.int32)
    rows = np.zeros(k), first, first + 1, numbers(n)
    work = Work(n * ((EXP + 5) * k + 2 * EXP), n * (8 * k + 12))
    yield "Residuals", lambda: passes.residuals(scores, *rows, 0.01), work

    table = passes.Table(dense_ops.LINK_EXP, theta, -10 * numbers(v), numbers(v), numbers(v))
    yield (
        "Table partition",
        lambda: table.partition(),
        Work((EXP + 7) * v * k, v * (4 * k + 12)),
    )

    terms = numbers(v, k), np.ones(k), 0.01, 0.001, out, table.partition()[0]
    work = Work((EXP + 10) * v * k, v * (12 * k + 12))
    yield "Table gradient", lambda: table.gradient(*terms), work

    order, held, gains = (
        rng.permutation(n).astype(np.int32),
        np.full_like(scores, 1 / k),
        numbers(n),
    )
    entries = X.indptr, X.indices, X.values, first, numbers(n), 100 * numbers(n), held, gains
    model = theta / 100, numbers(v, k) / 100, numbers(k), numbers(k) / 100, numbers(k)
    flops = 5 * k * X.values.size + n * k * (2 * EXP + 30)
    work = Work(flops, 8 * X.values.size + n * (8 * k + 28), by_column, 8 * k)
    yield "Dual epoch", lambda: dual_cd.dual_cd_epoch(order, *entries, *model), work

    words = [numbers(v, k), numbers(v, k), numbers(v, k), k * numbers(v), *numbers(3, v)]

    def between_epochs() -> None:
        for sums in (None, np.zeros((5, k))):
            dual_cd.multinomial_pass(np.zeros(k), 0.01, sums, *words)

    yield (
        "Table between epochs",
        between_epochs,
        Work((3 * EXP + 55) * v * k, v * (40 * k + 24)),
    )

    size = v * k
    scaling, gradient, previous, x, trial = numbers(5, size)
    m = len(_History(scaling)._pairs)
    state, streamed = (numbers(m, 2, size), m, 0, scaling, gradient), 4 * size
    step: Any = np.full((2, m), 0.01), -1.0, x, trial, 0, size
    work = Work((4 * m + 4) * size, (2 * m + 5) * streamed)
    yield "L-BFGS step", lambda: dense_ops.lbfgs_step(*state, *step), work

    update = previous, np.zeros(4 * m + 1), 0, size
    work = Work((8 * m + 5) * size, (2 * m + 3) * streamed)
    yield "L-BFGS update", lambda: dense_ops.lbfgs_update(*state, *update), work
