"""Fits a model within a memory budget. For a corpus, it is tuned on a sample."""

import copy
import warnings
from typing import Any

from sklearn.base import clone

from .. import models
from .._errors import DataError, plural
from .._settings import is_auto
from .._tuning import SEARCHED
from ..io import Data, data_bytes
from ..text import Vectorizer
from ._budget import (
    MemoryBudget,
    VocabularyTooLarge,
    default_vectorizer,
    fit_bytes,
    scores_per_row,
    takes_hinge,
    text_sources,
    tuning_bytes,
    vectorizers,
)
from ._corpus import Corpus, ShardBuilder
from ._fitting import describe_components, describe_ngrams, fit, fit_once, needs_labels
from ._model import Model, locate_errors
from ._sampling import ReservoirSample
from ._splits import label_counts, labelled_mask

_ONLY_WORDS = "A model of n-grams would pass --memory, so only words are used."


def fit_rows(model: Model, rows: Data | Corpus, max_memory: str | None, **options: Any) -> Model:
    """As `fit` with these `options`, for rows wherever they are, and within `--memory`."""
    if isinstance(rows, Corpus):
        return _fit_corpus(model, rows, MemoryBudget(max_memory), **options)
    if max_memory is None:
        return fit(model, rows, **options)
    return _fit_in_memory(model, rows, MemoryBudget(max_memory), **options)


def _fit_corpus(
    model: Model,
    corpus: Corpus,
    budget: MemoryBudget,
    *,
    fast: bool,
    time_budget: float | None,
    keep_C: bool,
    verbose: bool,
    checkpoint: str | None,
) -> Model:
    reservoir, original = corpus.reservoir, model.estimator
    header = reservoir.sample(0)
    budget.max_text_features(model, header, reservoir.labels)
    tuned = isinstance(original, models.JointDensityClassifierCV)
    if tuned or (isinstance(original, models.LogLinearClassifier) and not (fast or keep_C)):
        # The fit to all the rows cannot be timed beforehand, so it is left half of the time.
        _tune(model, reservoir, budget, time_budget and time_budget / 2, verbose)
    estimator = model.estimator
    labelled = needs_labels(estimator)
    if labelled and reservoir.labels[None]:
        model.notes.append(f"Left out: {plural(reservoir.labels[None], 'row')} with no label.")
    default = default_vectorizer(reservoir.sample(), reservoir.n_samples, len(reservoir.labels))
    shards = corpus.shards(
        ShardBuilder(
            copy.deepcopy(model),
            reservoir.has_train_split,
            labelled,
            vectorizers(estimator, default),
            scores_per_row(estimator, reservoir.labels),
            budget.shard_bytes,
        )
    )
    while True:
        try:
            with (
                budget.limit_vocabulary(model, header, reservoir.labels),
                locate_errors(header, corpus.where),
            ):
                fit_once(model, shards, None, verbose, checkpoint)
            return model
        except VocabularyTooLarge:
            plain = _with_only_words(clone(_untuned(original)))
            if repr(vectorizers(plain)) == repr(vectorizers(estimator, default)):
                raise
        model.estimator = estimator = plain
        model.notes.append(_ONLY_WORDS)
        model.held_out_accuracy = None


def _with_only_words(estimator: Any) -> Any:
    """Fix each vectoriser that is left to the estimator, in place."""
    for source in text_sources(estimator):
        source.set_params(vectorizer=source.vectorizer or Vectorizer())
    return estimator


def _fit_in_memory(model: Model, data: Data, budget: MemoryBudget, **options: Any) -> Model:
    """As `fit`, but a model that the budget has no room for is refused, or not tried in tuning."""
    labels = label_counts(data)
    try:
        with budget.limit_vocabulary(model, data, labels):
            return fit(model, data, **options)
    except VocabularyTooLarge:
        if all(source.vectorizer for source in text_sources(model.estimator)):
            raise
    _with_only_words(model.estimator)
    model.notes.append(_ONLY_WORDS)
    return _fit_in_memory(model, data, budget, **options)


def _tune(
    model: Model,
    reservoir: ReservoirSample,
    budget: MemoryBudget,
    seconds: float | None,
    verbose: bool,
) -> None:
    """Tune on the sample, and replace `model.estimator` by one that has the chosen settings."""
    original, sample = model.estimator, reservoir.sample()
    n_scores = scores_per_row(_untuned(original), reservoir.labels)
    needed = tuning_bytes(fit_bytes(sample, vectorizers(original), n_scores))
    if needed > budget.available // 2:
        sample = reservoir.sample(data_bytes(sample) * (budget.available // 2) // needed)
    if takes_hinge(_untuned(original), reservoir.labels):
        # The fit to all the rows will leave the others out.
        sample = sample.subset(labelled_mask(sample))
    trial = Model(clone(original), model.schema, model.alphabet)
    # Warnings about the sample may not hold for all the rows.
    with warnings.catch_warnings(action="ignore"):
        try:
            _fit_in_memory(trial, sample, budget, time_budget=seconds, verbose=verbose)
        except VocabularyTooLarge:
            raise
        except DataError:
            # The sample may just be too small, as for --min-df. If not, the last fit will say why.
            model.estimator = _untuned(original)
            model.notes.append("Nothing was tuned, since the sample alone gives no model.")
            return
    model.notes += [note for note in trial.notes if note == _ONLY_WORDS]
    model.held_out_accuracy, fitted = trial.held_out_accuracy, trial.estimator
    if isinstance(original, models.LogLinearClassifier):
        original.set_params(C=fitted.C)
        descriptions = [f"C={fitted.C:g}"]
    else:
        model.estimator, descriptions = _transfer_settings(original, fitted)
    model.notes.append(
        f"Tuned on a random sample of {plural(len(sample), 'row')}: "
        + (f"took {', '.join(descriptions)}." if descriptions else "took the usual settings.")
    )


def _untuned(original: Any) -> Any:
    """The plain classifier with the user's fixed settings, and the middle of each list to try."""
    if not isinstance(original, models.JointDensityClassifierCV):
        return original
    plain, params = models.JointDensityClassifier(), clone(original).get_params(deep=False)
    for name in plain.get_params().keys() & params.keys():
        value = params[name]
        if name in SEARCHED and isinstance(value, list | tuple):
            value = value[len(value) // 2]
        if not is_auto(value):
            plain.set_params(**{name: value})
    return plain


def _transfer_settings(original: Any, fitted: Any) -> tuple[Any, list[str]]:
    """A plain classifier with the settings tuned on a sample, and their names.

    Tuned C, g and alpha alone are no better on all the rows than their defaults. But n-grams, a
    margin and class weights need the values and the calibration that were tuned with them.
    """
    best, descriptions = fitted.best_params_, describe_ngrams(fitted)
    if is_auto(original.margin) and best["margin"]:
        descriptions.append(f"margin={best['margin']:g}")
    if is_auto(original.class_weight) and best["class_weight"] is not None:
        descriptions.append("class weights")
    names = ["n_components", *(name for name in SEARCHED if not is_auto(getattr(original, name)))]
    if descriptions:
        names = [*SEARCHED, "sources", "class_weight", *best.keys() & {"loss", "calibration"}]
    if best["n_components"] != 1:
        descriptions.append(describe_components(fitted))
        # The search chose the number for these sources, which "infer" alone may not give.
        names += ["sources"] * (original.sources == "infer")
    estimator = clone(_untuned(original).set_params(**{name: best[name] for name in names}))
    return estimator, descriptions
