"""The map from a row to its whitened score, `I^(-1/2) U`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._families import whitening
from .._kernels import Array, ThreadPool
from .._linalg import LazyDense, fixed_slices
from .._settings import check_choice
from .._shards import refuse_dask
from ._densities import density_of
from ._vectors import Vectors, inverse_root

# The empirical matrix takes memory in the square of this, and time in the cube.
MOST_EMPIRICAL = 4096
_SAMPLES_A_PARAMETER, _FEWEST_SAMPLES, _BATCH = 20, 20_000, 5000
INFORMATION_KINDS = ("identity", "complete", "diagonal", "empirical")


def check_settings(information: Any, target: Any) -> None:
    check_choice("information", information, ("auto", *INFORMATION_KINDS))
    check_choice("target", target, ("density", "log_odds"))


@dataclass
class FeatureMap:
    model: Any
    information: str
    odds: bool
    #: What the scores are multiplied by: a factor for each, or a matrix. Under "complete" and
    #: "empirical" they come whitened by the closed form, where the model has one.
    factor: Array | None = None

    def __call__(self, X: Any, pool: ThreadPool) -> Vectors:
        density = density_of(self.model)
        whitened = density.has_information and self.information in ("complete", "empirical")
        vectors = density.scores(X, pool, odds=self.odds, whitened=whitened)
        if self.factor is not None:
            if len(self.factor) != vectors.shape[1]:
                raise ValueError(
                    f"The model gives {vectors.shape[1]} scores, but {len(self.factor)} before."
                )
            by_column = self.factor.ndim == 1
            vectors = vectors.scaled(None, self.factor) if by_column else vectors.times(self.factor)
        if self.odds:
            # The TOP kernel's first-order term is the log-odds itself.
            return Vectors([*vectors.parts, LazyDense.of(density.log_odds(X)[:, None])])
        return vectors


def feature_map(
    model: Any,
    information: str,
    target: str,
    reference: Any,
    pool: ThreadPool,
    fallback: Any = None,
) -> FeatureMap:
    """`fallback` serves as the reference for a model that cannot sample."""
    density = density_of(model, warn=target == "density")
    known = density.has_information
    refuse_dask(reference)
    if reference is not None and information not in ("auto", "empirical"):
        raise ValueError(f'reference= is for information="empirical", not {information!r}.')
    rows = fallback if reference is None and not hasattr(density.model, "sample") else reference
    estimable = rows is not None or hasattr(density.model, "sample")
    if information == "auto":
        estimated = reference is not None or (estimable and not known)
        information = "empirical" if estimated else "complete" if known else "identity"
    result = FeatureMap(density.model, information, target == "log_odds")
    if information == "identity" or (information == "complete" and known):
        return result
    if information == "diagonal" and known:
        result.factor = whitening(density.diagonal())
        return result
    if information == "complete" or not estimable:
        raise ValueError(
            f"information={information!r} needs a model with fisher_information()"
            + ("." if information == "complete" else " or sample(), or rows in reference=.")
        )

    def scores(X: Any) -> Vectors:
        return density.scores(X, pool, odds=False, whitened=known)

    first = scores(density.sample(2, 0) if rows is None else rows)
    width, full = first.shape[1], information == "empirical"
    if full and width > MOST_EMPIRICAL:
        raise ValueError(
            f"The empirical information of {width:,} parameters is past the limit of "
            f'{MOST_EMPIRICAL:,}. Use information="complete" or "diagonal".'
        )
    n = len(first)
    batches: Any = [first]
    if rows is None:
        count = -(-max(_SAMPLES_A_PARAMETER * width * full, _FEWEST_SAMPLES) // _BATCH)
        n, batches = count * _BATCH, (scores(density.sample(_BATCH, k)) for k in range(count))
    moments: Any = sum(_second_moments(vectors, full, pool) for vectors in batches) / n
    if not full:
        result.factor = whitening(moments)
        return result
    # A common scale keeps a parameter in small units from being taken for rounding.
    scale = np.ones(width) if known else whitening(moments.diagonal())
    root, rank = inverse_root(moments * np.outer(scale, scale))
    if rank >= n:
        warnings.warn(
            f"{n} reference rows are too few for the information of {width} parameters, so the "
            "kernel ignores the directions that they lack.",
            stacklevel=3,
        )
    result.factor = scale[:, None] * root
    return result


def _second_moments(vectors: Vectors, full: bool, pool: ThreadPool) -> Any:
    width = vectors.shape[1]
    total = np.zeros((width, width) if full else width)
    for rows in fixed_slices(len(vectors), (1 << 22) // width):
        U = vectors.take(rows).dense(pool)
        total += U.T @ U if full else np.einsum("ij,ij->j", U, U)
    return total
