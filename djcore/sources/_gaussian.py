"""Real numbers: the source, and the choice among its families."""

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import (
    CorrelatedFamily,
    DiagonalFamily,
    Features,
    Moments,
    StandardFeatures,
    StandardizedRows,
    Standardizer,
    as_array,
)
from .._inference import Columns, Encoder
from .._kernels import Array
from .._shards import Shards
from .._state import SOURCE_STATES
from ._source import BoundSource, DataScale, Source, prepare_shard

# A covariance matrix takes memory in the square of this, and time in the cube.
_MAX_CORRELATED = 4096


class Gaussian(Source):
    """Real numbers or dates, normal within a component.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    covariance : "diag", "tied", "full" or array, default="diag"
        "diag" gives each component its own variances, and "full" its own matrix. "tied" shares
        one matrix, which makes linear discriminant analysis. An array is a shared matrix, or
        the variances, held fixed. All but "diag" take at most 4,096 columns.

    Attributes
    ----------
    mean_ : ndarray of shape (components, columns)
    covariance_ : ndarray
        (components, columns) for "diag", (components, columns, columns) for "full", and
        otherwise (columns, columns).
    """

    _signed = True
    _codec = SOURCE_STATES["gaussian"]

    def __init__(self, columns: Any = None, covariance: Any = "diag") -> None:
        self.columns = columns
        self.covariance = covariance

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        encoder, n_features, form = (
            self._fit_encoder(columns, shards),
            columns.size,
            self.covariance,
        )
        if isinstance(form, str) and form not in ("diag", "tied", "full"):
            raise ValueError(
                f'covariance must be "diag", "tied", "full" or an array; got {form!r}.'
            )
        diagonal = isinstance(form, str) and form == "diag"
        if not diagonal and n_features > _MAX_CORRELATED:
            raise ValueError(
                f"A covariance matrix of {n_features} columns is past the limit of "
                f'{_MAX_CORRELATED}; use covariance="diag".'
            )
        fixed = None if isinstance(form, str) else _checked_covariance(form, n_features)
        read = shards.map(encoder.encode_shard)
        scaler = Standardizer.fit(read.total(_moments), fixed)
        family: DiagonalFamily | CorrelatedFamily
        data: Shards[Any]
        if diagonal:
            family = DiagonalFamily(scaler, n_components)
            data = read.map(prepare_shard, family)
        else:
            data, shared = read.map(_standardized, scaler), fixed is not None or form == "tied"
            scatter, weight = data.zip(read).total(_scatter)
            family = CorrelatedFamily.fit(scaler, scatter, weight, n_components, shared, fixed)
        full = isinstance(family, CorrelatedFamily) and not family.shared
        n_varying = family.n_features
        scale = DataScale("covariances" if full else "reals", n_varying, 1, n_varying)
        return BoundSource(encoder, family, data, scale)

    def _features(self, encoder: Encoder, encoded: Shards[WeightedRows]) -> Features:
        # Where the classes share a covariance, the squares cancel from their log-odds.
        squares = isinstance(self.covariance, str) and self.covariance in ("diag", "full")
        return standard_features(encoded, logs=False, squares=squares)

    @property
    def covariance_(self) -> Array:
        return self._fitted.family.covariance(self._fitted.params)

    def _salience(self) -> Array:
        mean = self.mean_
        deviation = (mean - mean.mean(axis=0)) / self._fitted.family.scaler.scale
        return deviation**2 / 2


def _moments(shard: WeightedRows) -> Moments:
    return Moments.of(as_array(shard.rows), shard.weights)


def standard_features(encoded: Shards[WeightedRows], *, logs: bool, squares: bool) -> Features:
    """Standardised by the moments of these rows."""
    scaler = Standardizer.fit(encoded.total(_feature_moments, logs), None)
    # Rounded, so that the order of the sums does not reach the rows' hashes.
    scale = np.exp2(np.round(16 * np.log2(scaler.scale)) / 16)
    return StandardFeatures(
        np.round(256 * scaler.center / scale) * scale / 256, scale, logs, squares
    )


def _feature_moments(shard: WeightedRows, logs: bool) -> Moments:
    return Moments.of(StandardFeatures.values(shard.rows, logs), shard.weights)


def _standardized(shard: WeightedRows, scaler: Standardizer) -> StandardizedRows:
    return scaler.apply(as_array(shard.rows))


def _scatter(shard: tuple[StandardizedRows, WeightedRows]) -> tuple[Array, float]:
    z, weights = shard[0].z, shard[1].weights
    return (z.T * weights) @ z, float(weights.sum())


def _checked_covariance(given: Any, n_features: int) -> Array:
    try:
        matrix = np.array(given, np.float64)
    except (TypeError, ValueError):
        matrix = np.zeros(0)
    if matrix.shape in ((), (n_features,)):
        matrix = np.diag(np.broadcast_to(matrix, n_features))
    if matrix.shape != (n_features, n_features) or not np.isfinite(matrix).all():
        raise ValueError(f"A fixed covariance must be a finite {n_features} x {n_features} matrix.")
    if (matrix.diagonal() > 0).all():
        correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-12:
            return (matrix + matrix.T) / 2
    raise ValueError("A fixed covariance must be symmetric and positive definite.")
