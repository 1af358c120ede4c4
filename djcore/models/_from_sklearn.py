"""Reads scikit-learn's fitted `GaussianMixture`."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import InputFormat, WeightedRows, as_dataset
from .._families import FLOOR, Regularizer
from .._inference import Columns, FittedModel, FittedSource
from .._shards import single_shard
from .._state import density_attributes
from ..sources import Gaussian


def gaussian_mixture(model: Any) -> tuple[Gaussian, dict[str, Any]]:
    """The source to name in a `Mixture`, and the attributes that make it fitted."""
    from sklearn.mixture import GaussianMixture

    if not isinstance(model, GaussianMixture):
        raise TypeError(f"Expected scikit-learn's GaussianMixture; got {type(model).__name__}.")
    check_is_fitted(model)
    weights, means, covariances = (
        np.asarray(a, np.float64) for a in (model.weights_, model.means_, model.covariances_)
    )
    (n, width), kind = means.shape, model.covariance_type.replace("spherical", "diag")
    if kind == "diag":
        covariances = variances = np.broadcast_to(covariances.reshape(n, -1), means.shape)
    else:
        covariances = covariances.reshape(-1, width, width)
        variances = covariances.diagonal(axis1=1, axis2=2)
    centre = weights @ means
    # Our variances have a floor, relative to these units. Small units keep it out of the way.
    spread = np.sqrt(
        np.minimum(
            weights @ (variances + (means - centre) ** 2), variances.min(axis=0) / FLOOR**0.5
        )
    )
    if kind != "diag":
        least = np.linalg.eigvalsh(covariances / np.outer(spread, spread)).min()
        spread *= np.sqrt(np.clip(least / (100 * FLOOR), 1e-16, 1))

    # Rows with that centre and spread set the source up; its parameters are then replaced.
    steps = spread[None] if kind == "diag" else np.diag(spread * np.sqrt(width))
    dataset = as_dataset(np.vstack([centre + steps, centre - steps]))
    given = Gaussian(covariance=kind)
    rows = single_shard(WeightedRows(dataset, np.full(dataset.n_rows, 1e6)))
    encoder, family, *_ = given._bind(Columns(width), rows, n)
    centre, spread = family.scaler.center, family.scaler.scale
    units = spread**2 if kind == "diag" else np.outer(spread, spread)
    theta = family._theta((means - centre) / spread, covariances / units)
    fitted = FittedSource.of(encoder, family, theta)
    log_weights = np.log(np.maximum(weights / weights.sum(), 1e-300))
    names = getattr(model, "feature_names_in_", None)
    input_format = InputFormat(
        width, names, False, [] if names is None else [np.dtype(np.float64)] * width
    )
    sources = [given._fitted_copy(fitted, Regularizer(1, 0, np.inf))]
    return given, {
        **density_attributes(
            FittedModel("Mixture", input_format, [fitted], log_weights), sources, log_weights
        ),
        "n_iter_": getattr(model, "n_iter_", 0),
        "converged_": getattr(model, "converged_", True),
        "history_": np.zeros(0),
    }
