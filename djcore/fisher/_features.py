import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._data import row_weights
from .._linalg import HuffmanTree
from .._settings import check_number, is_auto
from .._shards import Batch, is_dask, single_shard
from ..models import blockwise
from . import _dask
from ._base import (
    BaseFisherEstimator,
    is_classifier_model,
    is_sparse_input,
    map_attributes,
    stack_features,
)
from ._information import FeatureMap, check_settings
from ._rows import count_rows, indexable, is_sets
from ._sparse import POSTERIOR_EPS, SparseFeatureWriter, huffman_trees, normalize
from ._state import FEATURES_STATE
from ._vectors import FeatureBlocks

_MAX_DENSE_ENTRIES = 1 << 23


class FisherFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseFisherEstimator):
    """Turns rows into `I^(-1/2) U`, whose inner products are the Fisher kernel.

    For a mixture, X may also be a list of arrays of rows, such as each image's descriptors. Each
    array then gets the mean of its rows' features: its Fisher vector.

    Parameters
    ----------
    model : a density
        It is cloned and fitted. Wrap a fitted one in scikit-learn's `FrozenEstimator`.
    fit_on : "all", "each", a label or a list of labels, default="all"
        The rows that the model is fitted to. Several classes get a copy each, and the copies'
        features stand side by side.
    information : {"auto", "complete", "diagonal", "empirical", "identity"}, default="auto"
        As for `fisher_kernel`.
    power : float or None, default=None
        Replace each feature z by ``sign(z) * abs(z) ** power``; 0.5 is usual.
    normalize : bool, default=False
        Then scale each row to length 1.
    target : {"density", "log_odds"}, default="density"
        As for `fisher_kernel`. The log-odds is then the last feature.
    min_posterior : float in [0, 1] or "auto", default="auto"
        In sparse features, a row leaves out the components whose posterior is below this share
        of its largest. "auto" leaves out none that matters, unless the training rows' features
        (with Dask, a block's) would pass 128 MiB; it then warns.
    n_jobs : int or None, default=-1

    Attributes
    ----------
    models_ : list of fitted densities
    information_ : str
    min_posterior_ : float
    """

    _codec = FEATURES_STATE
    _trees: list[HuffmanTree | None] | None
    min_posterior_: float
    models_: list[Any]

    def __init__(
        self,
        model: Any,
        *,
        fit_on: Any = "all",
        information: str = "auto",
        power: float | None = None,
        normalize: bool = False,
        target: str = "density",
        min_posterior: float | str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        self.fit_on = fit_on
        self.information = information
        self.power = power
        self.normalize = normalize
        self.target = target
        self.min_posterior = min_posterior
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.target_tags.required = self.fit_on != "all" or is_classifier_model(self.model)
        return tags

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, reference: Any = None
    ) -> Self:
        """Fit the density. `reference` holds rows for the empirical information."""
        if self.power is not None:
            check_number("power", self.power, "(0, inf)")
        check_number("min_posterior", self.min_posterior, "[0, 1]", auto=True)
        check_settings(self.information, self.target)
        with self._thread_pool():
            if is_dask(X):
                models, shards = _dask.fitted_models(self, X, y, sample_weight)
                maps = self._fit_maps(models, None, reference)
            else:
                X = indexable(X)
                if sample_weight is not None:
                    sample_weight = row_weights(sample_weight, count_rows(X))
                maps = self._fit_maps(self._fit_densities(X, y, sample_weight), X, reference)
                shards = single_shard(Batch(X))
            fitted = map_attributes(maps)
            row = shards.select([0]).collect(_dask.first_row)[0]
            first = stack_features(maps, row)
            trees = huffman_trees(first) if is_sparse_input(row, fitted["models_"]) else None
            threshold = POSTERIOR_EPS if is_auto(self.min_posterior) else float(self.min_posterior)
            if trees and is_auto(self.min_posterior):
                threshold = max(shards.collect(_min_posterior_for_memory, maps, trees))
                if threshold > 1e-8:
                    warnings.warn(
                        f"To save memory, a row's features leave out the components below "
                        f"{threshold:.2g} of its likeliest. min_posterior=0 keeps them all.",
                        stacklevel=2,
                    )
        self._set(_trees=trees, min_posterior_=threshold, _n_features_out=first.shape[1], **fitted)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """`fit`, then `transform`. X may be a generator."""
        return super().fit_transform(list(X) if isinstance(X, Iterator) else X, y, **fit_params)

    def _empty_output(self, rows: Any) -> Any:
        shape, dtype = (0, self._n_features_out), _output_dtype(rows)
        empty = _csr_class(rows) if is_sparse_input(rows, self.models_) else np.empty
        return empty(shape, dtype=dtype)

    @blockwise(_empty_output)
    def transform(self, X: Any) -> Any:
        """An array, or CSR for sparse rows and texts. float32 stays float32."""
        check_is_fitted(self)
        with self._thread_pool():
            vectors = stack_features(self._feature_maps, rows := indexable(X))
            n_entries = np.prod(vectors.shape, dtype=float)
            if self._trees is None and sparse.issparse(rows) and n_entries > _MAX_DENSE_ENTRIES:
                raise ValueError(
                    "These features were fitted on dense rows, so they are dense: "
                    f"{vectors.shape[0]:,} x {vectors.shape[1]:,} here. Fit them on sparse rows."
                )
            features = self._write(vectors, _output_dtype(rows))
        if not is_sparse_input(rows, self.models_):
            return features.toarray() if sparse.issparse(features) else features
        return _csr_class(X)(features)

    def _write(self, vectors: FeatureBlocks, dtype: Any) -> Any:
        # Use the basis chosen in `fit`, whether these samples are sparse or dense.
        if self._trees is not None:
            writer = SparseFeatureWriter(vectors, self._trees)
            features = writer.write(self.min_posterior_, dtype)
            normalize(features.data, features.indptr, self.power, self.normalize)
            return features
        dense = vectors.dense()
        indptr = np.arange(len(dense) + 1) * dense.shape[1]
        normalize(dense.reshape(-1), indptr, self.power, self.normalize)
        return dense.astype(dtype, copy=False)


def _min_posterior_for_memory(
    batch: Batch, maps: list[FeatureMap], trees: list[HuffmanTree | None]
) -> float:
    writer = SparseFeatureWriter(stack_features(maps, indexable(batch.X)), trees)
    return writer.min_posterior_for_memory(np.dtype(_output_dtype(batch.X)).itemsize + 4)


def _csr_class(X: Any) -> Any:
    return sparse.csr_array if isinstance(X, sparse.sparray) else sparse.csr_matrix


def _output_dtype(X: Any) -> Any:
    """float32 if all of X is, and otherwise float64."""
    if hasattr(X, "columns") and hasattr(X, "iloc"):
        dtypes = set(X.dtypes)
    else:
        dtypes = {getattr(x, "dtype", None) for x in (X if is_sets(X) else [X])}
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64
