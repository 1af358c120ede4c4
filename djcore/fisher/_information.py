"""The map from a row to its whitened score, `I^(-1/2) U`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._families import whitening
from .._kernels import Array
from .._linalg import LazyDense, fixed_slices
from .._settings import check_choice
from .._shards import refuse_dask
from ._densities import score_function
from ._vectors import FeatureBlocks, inverse_root

# The empirical matrix takes memory in the square of this, and time in the cube.
_MAX_EMPIRICAL_PARAMETERS = 4096
_SAMPLES_PER_PARAMETER, _MIN_SAMPLES, _BATCH_SIZE = 20, 20_000, 5000
INFORMATION_KINDS = ("identity", "complete", "diagonal", "empirical")


def check_settings(information: Any, target: Any) -> None:
    check_choice("information", information, ("auto", *INFORMATION_KINDS))
    check_choice("target", target, ("density", "log_odds"))


@dataclass
class FeatureMap:
    """X -> U(X) I^(-1/2), of shape (n_samples, n_features), for scores U and information I."""

    model: Any
    information: str
    odds: bool
    #: What the scores are multiplied by: a factor for each, or a matrix. Under "complete" and
    #: "empirical" they come whitened by the closed form, where the model has one.
    factor: Array | None = None

    def __call__(self, X: Any) -> FeatureBlocks:
        density = score_function(self.model)
        whitened = density.has_information and self.information in ("complete", "empirical")
        U = density.scores(X, odds=self.odds, whitened=whitened)
        if self.factor is not None:
            if len(self.factor) != U.shape[1]:
                raise ValueError(
                    f"The model gives {U.shape[1]} scores, but {len(self.factor)} before."
                )
            U = U.scaled(None, self.factor) if self.factor.ndim == 1 else U.matmul(self.factor)
        if self.odds:
            # The TOP kernel's first-order term is the log-odds itself.
            return FeatureBlocks([*U.blocks, LazyDense.of(density.log_odds(X)[:, None])])
        return U


def feature_map(
    model: Any, information: str, target: str, reference: Any, training_rows: Any = None
) -> FeatureMap:
    """Estimate the information if need be, on `training_rows` if the model cannot sample."""
    density = score_function(model, warn=target == "density")
    closed_form = density.has_information
    refuse_dask(reference)
    if reference is not None and information not in ("auto", "empirical"):
        raise ValueError(f'reference= is for information="empirical", not {information!r}.')
    can_sample = hasattr(density.model, "sample")
    rows = training_rows if reference is None and not can_sample else reference
    estimable = rows is not None or can_sample
    if information == "auto":
        estimated = reference is not None or (estimable and not closed_form)
        information = "empirical" if estimated else "complete" if closed_form else "identity"
    result = FeatureMap(density.model, information, target == "log_odds")
    if information == "identity" or (information == "complete" and closed_form):
        return result
    if information == "diagonal" and closed_form:
        result.factor = whitening(density.diagonal())
        return result
    if information == "complete" or not estimable:
        raise ValueError(
            f"information={information!r} needs a model with fisher_information()"
            + ("." if information == "complete" else " or sample(), or rows in reference=.")
        )

    def scores(X: Any) -> FeatureBlocks:
        return density.scores(X, odds=False, whitened=closed_form)

    first = scores(density.sample(2, 0) if rows is None else rows)
    n_parameters, full = first.shape[1], information == "empirical"
    if full and n_parameters > _MAX_EMPIRICAL_PARAMETERS:
        raise ValueError(
            f"The empirical information of {n_parameters:,} parameters is past the limit of "
            f'{_MAX_EMPIRICAL_PARAMETERS:,}. Use information="complete" or "diagonal".'
        )
    n_samples = len(first)
    batches: Any = [first]
    if rows is None:
        min_samples = max(_SAMPLES_PER_PARAMETER * n_parameters * full, _MIN_SAMPLES)
        seeds = range(-(-min_samples // _BATCH_SIZE))
        n_samples = len(seeds) * _BATCH_SIZE
        batches = (scores(density.sample(_BATCH_SIZE, seed)) for seed in seeds)
    moments: Any = sum(_second_moments(U, full) for U in batches) / n_samples
    if not full:
        result.factor = whitening(moments)
        return result
    # A common scale keeps a parameter in small units from being taken for rounding.
    scale = np.ones(n_parameters) if closed_form else whitening(moments.diagonal())
    root, rank = inverse_root(moments * np.outer(scale, scale))
    if rank >= n_samples:
        warnings.warn(
            f"{n_samples} reference rows are too few for the information of {n_parameters} "
            "parameters, so the kernel ignores the directions that they lack.",
            stacklevel=3,
        )
    result.factor = scale[:, None] * root
    return result


def _second_moments(U: FeatureBlocks, full: bool) -> Any:
    n_parameters = U.shape[1]
    total = np.zeros((n_parameters, n_parameters) if full else n_parameters)
    for rows in fixed_slices(len(U), (1 << 22) // n_parameters):
        block = U.take(rows).dense()
        total += block.T @ block if full else np.einsum("ij,ij->j", block, block)
    return total
