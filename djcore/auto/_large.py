"""Fits a model to a corpus that is too large for memory. It is chosen and tuned on a sample."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone, is_classifier

from .. import models
from ..io import Data
from ..io._errors import counted
from ..io._joining import n_bytes
from ..sources import Text
from ..text import Vectorizer
from ..text._sharded import TooManyTerms, limited
from ._budget import Budget, work
from ._corpus import Corpus, Preparation
from ._fitting import fit, fit_once
from ._model import Model, placed
from ._survey import Survey

_TUNED = ("C", "generative_weight", "alpha")
_FEWER_TERMS = "Keep fewer with --max-features or --min-df"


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
    budget, survey, given = Budget(max_memory), corpus.survey, model.estimator
    files = survey.sample(0)
    _most_terms(model, files, survey, budget)
    tuned = isinstance(given, models.JointDensityClassifierCV)
    if tuned or (isinstance(given, models.LogLinearClassifier) and not (fast or keep_C)):
        # The fit to all the rows cannot be timed beforehand, so it is left half of the time.
        _tune(model, survey, budget, time_budget and time_budget / 2, verbose)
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
            _vectorizers(estimator),
            _n_components(estimator, survey),
            budget.shard,
        )
    )
    while True:
        most = _most_terms(model, files, survey, budget)
        try:
            with placed(files._files, n_rows, corpus.where), limited(budget.most_terms, most):
                fit_once(estimator, shards, None, verbose, checkpoint)
            return model
        except TooManyTerms as error:
            if not tuned or repr(_vectorizers(given)) == repr(_vectorizers(estimator)):
                raise budget.refusal(files, _too_many(error, most)) from None
        estimator.set_params(sources=clone(given).sources)
        model.notes.append("The n-grams of all the rows would not fit, so only words are used.")
        model.held_out_accuracy = None


def _too_many(error: TooManyTerms, most: int) -> str:
    if error.kept:
        return f"the model has room for {most:,} terms, not {error.n_terms:,}. {_FEWER_TERMS}"
    return (
        f"the text has over {error.n_terms - 1:,} distinct terms, which are all counted before "
        "--max-features or --min-df can choose among them. Try shorter --ngrams or --kmers"
    )


def _vectorizers(estimator: Any) -> list[Vectorizer]:
    sources = getattr(estimator, "sources", [])
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return [s.vectorizer or Vectorizer() for s in listed if isinstance(s, Text)]


def _n_components(estimator: Any, survey: Survey) -> int:
    classes = survey.labels.keys() - {None} if is_classifier(estimator) else [None]
    given = getattr(estimator, "n_components", 1)
    if isinstance(given, Mapping):
        return sum(given.get(label, 1) for label in classes)
    return max(len(classes), 1) * (given if isinstance(given, int) and given > 0 else 1)


def _most_terms(model: Model, files: Data, survey: Survey, budget: Budget) -> int:
    """The columns for which the model has room, beside those that the files have."""
    n_components, width = _n_components(model.estimator, survey), model.schema["width"]
    # A column's own statistics and its name cost as much as two more components.
    most = budget.most_parameters // (n_components + 2) - width
    if most < 0:
        needed = f"{counted(n_components, 'component')} over {counted(width, 'column')}"
        raise budget.refusal(files, f"a model of {needed} needs more. Use fewer of either")
    return most


def _tune(
    model: Model, survey: Survey, budget: Budget, seconds: float | None, verbose: bool
) -> None:
    """Put an estimator that needs no tuning in the place of the model's."""
    given, sample = model.estimator, survey.sample()
    needed = work(sample, _vectorizers(given), _n_components(given, survey), tuned=True)
    if needed > budget.spare // 2:
        sample = survey.sample(n_bytes(sample) * (budget.spare // 2) // needed)
    trial = Model(clone(given), model.schema, model.alphabet)
    with warnings.catch_warnings():
        # What is so of the sample alone is no concern of the user's.
        warnings.simplefilter("ignore")
        fit(trial, sample, time_budget=seconds, verbose=verbose)
    model.held_out_accuracy, found = trial.held_out_accuracy, trial.estimator
    if isinstance(given, models.LogLinearClassifier):
        given.set_params(C=found.C)
        kept = [f"C={found.C:g}"]
    else:
        model.estimator, kept = _carried(given, found)
    model.notes.append(
        f"Tuned on a random sample of {counted(len(sample), 'row')}: "
        + (f"took {', '.join(kept)}." if kept else "took the usual settings.")
    )


def _carried(given: Any, found: Any) -> tuple[Any, list[str]]:
    """A plain classifier, with the settings that hold for more rows too, and those in words."""
    best, own = found.best_params_, given.get_params(deep=False)
    params = {k: own[k] for k in models.JointDensityClassifier().get_params() if k in own}
    params |= {name: best[name] for name in ("n_components", "margin", "class_weight")}
    params |= {name: best[name] for name in _TUNED if not isinstance(own[name], str)}
    estimator = clone(models.JointDensityClassifier(**params))
    kept = [f"margin={best['margin']:g}"] * bool(best["margin"])
    kept += [counted(len(found.weights_), "component")] * (best["n_components"] != 1)
    kept += ["class weights"] * (best["class_weight"] is not None)
    if found.best_index_ is not None:
        features = found.cv_results_["param_features"][found.best_index_]
        if features != "words":
            estimator.set_params(sources=_undamped(best["sources"]))
            kept.append(
                {"pairs": "pairs of words", "characters": "n-grams of characters"}[features]
            )
    return estimator, kept


def _undamped(tuned: Any) -> list[Any]:
    tuned = [clone(source) for source in (tuned if isinstance(tuned, list) else [tuned])]
    for source in tuned:
        # The search fixed it at what suits the sample's size.
        if hasattr(source, "damping"):
            source.set_params(damping="auto")
    return tuned
