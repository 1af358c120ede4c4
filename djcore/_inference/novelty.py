"""How unlike the training rows a row is. docs/internals/derivation.md has the rule."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data import Dataset
from .._families import EmbeddingFamily, GaussianFamily, MultinomialFamily
from .._kernels import Array, passes
from .encoders import CategoryEncoder, DocumentEncoder, column_categories, column_numbers
from .model import FittedModel, FittedSource
from .scores import log_softmax
from .sequence_encoder import SequenceEncoder

# In nats: a category that training never saw counts as one in 100,000.
_UNSEEN_CATEGORY = 11.5


def novelty_score(model: FittedModel, X: Any, n_jobs: Any = -1) -> Array:
    """Of shape (n_samples,), from 0 to 1: the mean of a score for each kind of source."""
    groups: dict[Callable[[FittedModel, Dataset], Array], list[FittedSource]] = {}
    for source in model.sources:
        groups.setdefault(_rule_for(source.family), []).append(source)
    parts = [partial(rule, replace(model, sources=sources)) for rule, sources in groups.items()]
    return model.map_rows(X, n_jobs, lambda rows: np.mean([part(rows) for part in parts], axis=0))


def _rule_for(family: Any) -> Callable[[FittedModel, Dataset], Array]:
    if isinstance(family, MultinomialFamily):
        return _of_terms
    return _of_vectors if isinstance(family, EmbeddingFamily) else _of_columns


def _top_log_odds(model: FittedModel, scores: Array) -> tuple[Array, Array]:
    """Each row's likeliest class, and its log-odds over the mean of the others."""
    by_class = model.calibration.apply(model.by_class(scores)).copy()
    best = np.arange(len(scores)), by_class.argmax(axis=1)
    log_odds, by_class[best] = by_class[best], -np.inf
    return best[1], log_odds + np.log(by_class.shape[1] - 1) - passes.logsumexp(by_class)


def _of_vectors(model: FittedModel, rows: Dataset) -> Array:
    """Low where one class stands out, and the vectors lie among the training rows'."""
    prepared = model.prepare(rows)
    _, log_odds = _top_log_odds(model, model.component_scores(prepared, rows.n_rows))
    distances, n_dimensions = np.zeros((2, rows.n_rows))
    for source, data in zip(model.sources, prepared, strict=True):
        distances += source.family.squared_distances(data)
        n_dimensions += source.family.n_dimensions * data.present
    # The log-odds grow with the distance, which counts from twice that of a mean training row.
    nearness = n_dimensions / np.maximum(distances / 2, np.maximum(n_dimensions, 1))
    return 1 / (1 + log_odds.clip(0) * nearness)


def _of_terms(model: FittedModel, rows: Dataset) -> Array:
    """Low where one class stands out, and much of the text supports it."""
    scores = model.component_scores(prepared := model.prepare(rows), rows.n_rows)
    best, log_odds = _top_log_odds(model, scores)
    assert model.component_offsets is not None
    owner = np.repeat(np.arange(len(sizes := np.diff(model.component_offsets))), sizes)
    components = np.where(owner == best[:, None], scores, -np.inf).argmax(axis=1)
    support, totals, squares = np.zeros((3, rows.n_rows))
    for source, data in zip(model.sources, prepared, strict=True):
        X, is_for = data.original, source.family.speaks_for(source.params, data, components)
        in_favour = X.with_values(X.values * is_for).row_sums()
        if isinstance(source.encoder, DocumentEncoder):
            in_favour = in_favour * source.encoder.known_share(rows)
        support += in_favour
        totals += data.row_total
        squares += X.row_sums(squared=True)
    # The log-odds grow with the row's norm, unless the vectoriser has made that 1.
    evidence = log_odds.clip(0) * np.sqrt(support / np.maximum(totals * squares, 1e-300))
    return 1 / (1 + evidence)


def _of_columns(model: FittedModel, rows: Dataset) -> Array:
    """Low where a mean observed cell is likely, whatever its units, and one class stands out."""
    scores = model.component_scores(prepared := model.prepare(rows), rows.n_rows)
    surprise, n_cells = -passes.logsumexp(scores), np.zeros(rows.n_rows)
    for (encoder, family, _, _), data in zip(model.sources, prepared, strict=True):
        surprise -= family.log_pooled(data)
        if isinstance(family, GaussianFamily):
            # That leaves the density of the standardised columns.
            centers = np.where(np.isnan(data.raw), np.nan, family.scaler.center)
            surprise += family.scaler.log_constant(centers)
        if isinstance(encoder, CategoryEncoder):
            observed, unseen = _unseen_values(encoder, rows, data.codes)
            surprise += unseen
        elif isinstance(encoder, SequenceEncoder):
            observed = data.sequences.n_known(len(encoder.alphabet))
        else:
            n_missing = encoder.encode(rows).row_sums_of(lambda values: 1.0 * np.isnan(values))
            observed = encoder.columns.size - n_missing
        n_cells += observed
    log_top = log_softmax(model.calibration.apply(model.by_class(scores))).max(axis=1)
    size = np.logaddexp(0, surprise / np.maximum(n_cells, 1) - log_top / 2)
    return np.where(n_cells > 0, 1 - 1 / (1 + size), 1)


def _unseen_values(encoder: CategoryEncoder, rows: Dataset, codes: Array) -> tuple[Array, Array]:
    """Each row's observed cells, and the nats that the density overlooks in them: it takes a new
    category as missing, and a number however far out as one of the last bin."""
    observed, nats = np.zeros((2, rows.n_rows))
    for k, position in enumerate(encoder.columns.positions):
        if (edges := encoder.bin_edges[k]) is None:
            present = column_categories(rows, position)[0] >= 0
        else:
            present = ~np.isnan(numbers := column_numbers(rows, position))
            if len(edges) > 1:
                excess = (numbers - numbers.clip(edges[0], edges[-1])) / (edges[-1] - edges[0])
                nats += 4 * np.log(np.hypot(1, np.nan_to_num(excess)))
        observed += present
        nats += _UNSEEN_CATEGORY * (present & (codes[:, k] < 0))
    return observed, nats
