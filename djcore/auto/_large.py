"""Fits a model to a corpus that is too large for memory. It is chosen and tuned on a sample."""

from __future__ import annotations

import copy
import warnings
from dataclasses import replace
from typing import Any

from sklearn.base import clone, is_classifier

from .. import models
from .._errors import DataError, counted
from .._inference import Calibration
from .._settings import is_auto
from .._tuning import SEARCHED
from ..io import Data, data_bytes
from ..text import Vectorizer
from ._budget import MemoryBudget, NoRoomForTerms, n_components, text_sources, vectorizers, work
from ._corpus import Corpus, Preparation
from ._fitting import components_a_class, fit, fit_once, n_grams
from ._model import Model, placed
from ._survey import ReservoirSample

_ONLY_WORDS = "A model of n-grams would pass --memory, so only words are used."


def fit_corpus(
    model: Model,
    corpus: Corpus,
    *,
    fast: bool = False,
    time_budget: float | None = None,
    keep_C: bool = False,
    verbose: bool = False,
    checkpoint: str | None = None,
    max_memory: int | str | None = None,
) -> Model:
    """As `fit`, for a `Model` that `choose` gave for `corpus.survey.sample()`."""
    budget, survey, given = MemoryBudget(max_memory), corpus.survey, model.estimator
    files = survey.sample(0)
    budget.most_columns(model, files, survey.labels)
    tuned, calibration = isinstance(given, models.JointDensityClassifierCV), None
    if tuned or (isinstance(given, models.LogLinearClassifier) and not (fast or keep_C)):
        # The fit to all the rows cannot be timed beforehand, so it is left half of the time.
        calibration = _tune(model, survey, budget, time_budget and time_budget / 2, verbose)
    estimator = model.estimator
    labelled = is_classifier(estimator) and "unlabeled" not in estimator.get_params()
    n_rows = survey.n_rows - labelled * survey.labels[None]
    if n_rows < survey.n_rows:
        model.notes.append(f"Left out: {counted(survey.labels[None], 'row')} with no label.")
    shards = corpus.shards(
        Preparation(
            copy.deepcopy(model),
            survey.is_split,
            labelled,
            vectorizers(estimator),
            n_components(estimator, survey.labels),
            budget.shard,
        )
    )
    while True:
        try:
            with (
                budget.for_model(model, files, survey.labels),
                placed(files._files, n_rows, corpus.where),
            ):
                fit_once(estimator, shards, None, verbose, checkpoint)
            if calibration is not None:
                estimator._fitted = replace(estimator._fitted, calibration=calibration)
            return model
        except NoRoomForTerms:
            if repr(vectorizers(given)) == repr(vectorizers(estimator)):
                raise
        model.estimator = estimator = _untuned(given)
        model.notes.append(_ONLY_WORDS)
        model.held_out_accuracy = calibration = None


def fit_within(model: Model, data: Data, budget: MemoryBudget, **how: Any) -> Model:
    """As `fit`, but a model that the budget has no room for is refused, or not tried in tuning."""
    labels = set(() if data.y is None else data.y.tolist())
    try:
        with budget.for_model(model, data, labels):
            return fit(model, data, **how)
    except NoRoomForTerms:
        searched = [source for source in text_sources(model.estimator) if not source.vectorizer]
        if not (searched and isinstance(model.estimator, models.JointDensityClassifierCV)):
            raise
    for source in searched:
        source.set_params(vectorizer=Vectorizer())
    model.notes.append(_ONLY_WORDS)
    return fit_within(model, data, budget, **how)


def _tune(
    model: Model,
    survey: ReservoirSample,
    budget: MemoryBudget,
    seconds: float | None,
    verbose: bool,
) -> Calibration | None:
    """Put an estimator that needs no tuning in the place of the model's."""
    given, sample = model.estimator, survey.sample()
    needed = work(sample, vectorizers(given), n_components(given, survey.labels), tuned=True)
    if needed > budget.spare // 2:
        sample = survey.sample(data_bytes(sample) * (budget.spare // 2) // needed)
    trial = Model(clone(given), model.schema, model.alphabet)
    with warnings.catch_warnings():
        # What is so of the sample alone is no concern of the user's.
        warnings.simplefilter("ignore")
        try:
            fit_within(trial, sample, budget, time_budget=seconds, verbose=verbose)
        except NoRoomForTerms:
            raise
        except DataError:
            # The sample may just be too small, as for --min-df. If not, the last fit will say why.
            model.estimator = _untuned(given)
            model.notes.append("Nothing was tuned, since the sample alone gives no model.")
            return None
    model.notes += [note for note in trial.notes if note == _ONLY_WORDS]
    model.held_out_accuracy, found = trial.held_out_accuracy, trial.estimator
    if isinstance(given, models.LogLinearClassifier):
        given.set_params(C=found.C)
        calibration, kept = None, [f"C={found.C:g}"]
    else:
        model.estimator, calibration, kept = _carried(given, found)
    model.notes.append(
        f"Tuned on a random sample of {counted(len(sample), 'row')}: "
        + (f"took {', '.join(kept)}." if kept else "took the usual settings.")
    )
    return calibration


def _untuned(given: Any) -> Any:
    """The plain classifier with what the user fixed. Of a list to try, it takes the middle."""
    if not isinstance(given, models.JointDensityClassifierCV):
        return given
    plain, own = models.JointDensityClassifier(), clone(given).get_params(deep=False)
    for name in plain.get_params().keys() & own.keys():
        value = own[name]
        if name in SEARCHED and isinstance(value, list | tuple):
            value = value[len(value) // 2]
        if not is_auto(value):
            plain.set_params(**{name: value})
    return plain


def _carried(given: Any, found: Any) -> tuple[Any, Calibration | None, list[str]]:
    """A plain classifier with what holds for more rows too, its calibration, and that in words.

    C, g and alpha alone gained nothing over their rules. But n-grams, a margin and class weights
    do harm without the values that were tuned with them, and the calibration that went on top.
    """
    best, kept = found.best_params_, n_grams(found)
    if is_auto(given.margin) and best["margin"]:
        kept.append(f"margin={best['margin']:g}")
    if is_auto(given.class_weight) and best["class_weight"] is not None:
        kept.append("class weights")
    names = ["n_components", *(name for name in SEARCHED if not is_auto(getattr(given, name)))]
    if together := bool(kept):
        names = [*SEARCHED, "sources", "class_weight"]
    if best["n_components"] != 1:
        kept.append(components_a_class(found))
    estimator = clone(_untuned(given).set_params(**{name: best[name] for name in names}))
    return estimator, found._fitted.calibration if together else None, kept
