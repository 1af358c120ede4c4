"""A classifier's scores as `X @ coef.T + intercept`, where they have that form."""

from typing import Any, NamedTuple

import numpy as np

from .. import _families as families
from .._errors import TooLargeError
from .._kernels import Array
from .._lazy import sparse
from .._limits import check_memory
from .._linalg import DenseWeights, fixed_slices
from .encoders import BinaryEncoder, DocumentEncoder, Encoder, NumberEncoder
from .model import FittedModel, FittedSource
from .multilabel import MultiLabelModel
from .vectors import VectorEncoder

# More coefficients than this are given as a sparse array, if most of them are zero.
_MAX_DENSE = 1 << 25
_BLOCK = 1 << 20


class _LinearSource(NamedTuple):
    """Its scores are `X @ weights.rows(row_of_column) - X.sum(axis=1) * shift + intercept`."""

    weights: Any
    row_of_column: Array
    shift: Array | float = 0.0
    intercept: Array | float = 0.0


def _linear_source(source: FittedSource) -> _LinearSource | None:
    encoder, family, _, params = source
    is_binary = isinstance(encoder, BinaryEncoder) and encoder.threshold < 1
    if not (is_binary or isinstance(encoder, NumberEncoder | DocumentEncoder | VectorEncoder)):
        return None
    if isinstance(family, families.MultinomialFamily):
        return _LinearSource(params.weights, family.groups.group_of, shift=params.log_norm)
    if isinstance(family, families.BernoulliFamily | families.PoissonFamily):
        return _LinearSource(params.weights, family.groups.group_of, intercept=-params.log_norm)
    if isinstance(family, families.EmbeddingFamily):
        table = params.linear.T / family.features.scale
        intercept = -family.features.center @ table - params.log_norm
        return _LinearSource(DenseWeights(table), np.arange(len(table)), intercept=intercept)
    if isinstance(family, families.LabelScorer):
        if isinstance(features := family.features, families.VectorFeatures):
            weights = params.with_values(params.values.astype(np.float64) / features.scale)
            intercept = -weights.output_sums(features.center)
            return _LinearSource(weights, np.arange(len(features.center)), intercept=intercept)
        is_linear = isinstance(features, families.CountFeatures)
        return _LinearSource(params, features.columns) if is_linear else None
    if isinstance(family, families.CorrelatedFamily) and family.shared:
        scaler = family.scaler
        table = np.zeros((len(scaler.center), family.n_components))
        table[scaler.varying] = params.linear.T / scaler.scale[scaler.varying, None]
        intercept = -scaler.center @ table - np.einsum("lj,lj->l", params.linear, params.mean) / 2
        return _LinearSource(DenseWeights(table), np.arange(len(table)), intercept=intercept)
    return None


def _linear_sources(model: FittedModel) -> list[_LinearSource]:
    assert model.classes is not None
    problem = "coef_ and intercept_ need a decision that is linear in the features, but"
    if len(model.intercepts) > len(model.classes):
        raise AttributeError(f"{problem} some class has several components. Use explain.")
    found = list(map(_linear_source, model.sources))
    if None in found:
        raise AttributeError(
            f"{problem} that of sources_[{found.index(None)}] is not. Those that are: Text, "
            "Embedding, Multinomial, Poisson, Bernoulli on 0 and 1, and for one label a row, a "
            "Gaussian with a tied or fixed covariance. Use explain."
        )
    return [source for source in found if source]


def _expands(encoder: Encoder) -> bool:
    """Whether a cell of X gives many features."""
    has_vectors = isinstance(encoder, VectorEncoder) and encoder.width is not None
    return has_vectors or isinstance(encoder, DocumentEncoder)


def _is_log_odds(model: FittedModel) -> bool:
    return len(model.intercepts) == 2 and not isinstance(model, MultiLabelModel)


def intercept_of(model: FittedModel) -> Array:
    """Of shape (n_classes,), or (1,) for the log-odds of two. Else an AttributeError says why."""
    scores = model.intercepts + sum(source.intercept for source in _linear_sources(model))
    if isinstance(model, MultiLabelModel):
        return scores - model.threshold_scores()
    scores = model.calibration.apply(scores)
    return np.diff(scores) if _is_log_odds(model) else scores


def coef_of(model: FittedModel) -> Any:
    """As `intercept_of`, with a column for each of X's; if cells expand, for each feature."""
    sources, n_scores = _linear_sources(model), len(model.intercepts)
    n_features = model.input_format.n_features
    columns = [source.encoder.columns.positions for source in model.sources]
    if any(_expands(source.encoder) for source in model.sources):
        sizes = [len(source.row_of_column) for source in sources]
        n_features = sum(sizes)
        columns = np.split(np.arange(n_features), np.cumsum(sizes)[:-1])
    if n_scores * n_features > _MAX_DENSE and isinstance(model, MultiLabelModel):
        stacked = sparse.vstack([source.weights.to_csr() for source in sources], "coo")
        entries = stacked.data, (stacked.col, np.concatenate(columns)[stacked.row])
        return sparse.csr_array(entries, (n_scores, n_features), np.float64)
    try:
        what = f"coef_, for {n_scores:,} classes and {n_features:,} features,"
        check_memory(8 * n_scores * n_features, what, "Use explain or top_features")
    except TooLargeError as error:
        raise AttributeError(str(error)) from None
    table = np.zeros((n_features, n_scores))
    for (weights, rows, shift, _), own in zip(sources, columns, strict=True):
        for part in fixed_slices(len(rows), max(_BLOCK // n_scores, 1)):
            table[own[part]] += weights.rows(rows[part]).astype(np.float64) - shift
    table *= model.calibration.scale
    return (np.diff(table) if _is_log_odds(model) else table).T
