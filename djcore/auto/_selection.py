"""Chooses an estimator for some data."""

import copy
from collections.abc import Mapping
from typing import Any

from .. import models
from .._choices import MODELS
from .._errors import DataError
from .._limits import memory_limit, memory_message
from .._settings import check_choice
from ..io import Data
from ..sources import Text
from ._budget import is_slow_to_tune, scores_in_memory, weights_per_column
from ._model import Model, locate_errors
from ._schemas import as_strings
from ._sources import (
    SourceChoice,
    column_sources,
    infer_alphabet,
    sequence_sources,
    with_embeddings,
)
from ._splits import label_counts
from ._suspect_data import warn_of_leaks, warn_of_stray_rows

#: In y, the mark of a row with no label. The readers never give it as a label.
UNLABELED = ""


def choose(
    data: Data,
    *,
    model: str | None = None,
    fast: bool = False,
    time_budget: float | None = None,
    sources: Any = None,
    components: int | None = None,
    class_weight: Any = None,
    vectorizer: Mapping[str, Any] | None = None,
    embed: Any = None,
    kmers: int | None = None,
    alphabet: str | None = None,
    fisher: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int = -1,
    max_memory: int | str | None = None,
) -> Model:
    """An unfitted `Model` that suits the data. Messages name the keywords as flags.

    Parameters
    ----------
    data : Data
    model : {"joint", "loglinear", "mixture", "hmm", "profile"}, optional
        The default is "joint", or "mixture" for `components` without labels. With `fisher` it is
        the density: by default "mixture", or "profile" for unaligned proteins. With several labels
        a row, "joint" is a `MultiLabelClassifier`.
    fast : bool, default=False
        Take the "auto" settings, with no tuning. So do many classes with many rows.
    time_budget : float, optional
        The seconds that `fit` will be given. With it, those are tuned too.
    sources : as for `JointDensityClassifier`, optional
    components : int, optional
        For each class, or in a mixture; for an HMM, its states.
    class_weight : dict or "balanced", optional
    vectorizer : dict, optional
        Arguments of the `Vectorizer` for text.
    embed : as `Embedding`'s encoder, optional
        Add the vectors of the texts as a source.
    kmers : int, optional
        Take sequences as k-mers of up to this length; 0 takes them by position.
    alphabet : str, optional
        As in `djcore.sequences.encode`.
    fisher : {"linear", "poly", "rbf"}, optional
        Classify by this kernel on the density's Fisher scores.
    settings : dict, optional
        For the estimator's `set_params`.
    seed, threads : int
    max_memory : bytes, or a size such as "64G", default=the machine's
    """
    settings, text = dict(settings or {}), dict(vectorizer or {})
    labels = label_counts(data)
    classes = {label for label in labels if label is not None}
    if model is not None:
        check_choice("--model", model, MODELS)
    supervised = fisher is not None or model in ("joint", "loglinear")
    if not classes and (supervised or (model is None and components is None)):
        lines = " If each line starts with its label, pass --format label-text."
        raise DataError(
            f"{', '.join(data._files)}: no row has a label. Name the labels with --label or "
            "--labels, or pass --components K to sort the rows into K clusters."
            + lines
            * ("lines" in data._files.values())
        )
    _check_flags(data, model, sources, text, kmers, alphabet)
    if model == "loglinear" and components is not None:
        raise ValueError("--model loglinear takes no --components. Try --generative-weight 0.")
    if fisher not in (None, "poly") and "degree" in settings:
        raise ValueError(f"--fisher {fisher} takes no --degree.")
    multilabel = data.multilabel and bool(classes) and (supervised or model is None)
    if multilabel:
        flags = {
            "--model loglinear": model == "loglinear",
            "--fisher": fisher,
            "--components": components,
            "--class-weight": class_weight,
            "--generative-weight": "generative_weight" in settings,
            "--alpha": "alpha" in settings,
            "--time": time_budget,
        }
        if flag := next((flag for flag, is_given in flags.items() if is_given), None):
            raise DataError(
                f"{', '.join(data._files)}: it has several labels a row, and the model for that "
                f"takes no {flag}."
            )
    if classes and not data.multilabel:
        warn_of_stray_rows(data)
        warn_of_leaks(data)
    with locate_errors(data):
        if data.kind == "sequences":
            alphabet = alphabet or infer_alphabet(data.X)
            choice = SourceChoice(None, "sequences")
            if model not in ("hmm", "profile"):
                choice = sequence_sources(data, alphabet, kmers)
        elif model == "loglinear" or sources not in (None, "text"):
            choice = SourceChoice(None, "the columns")
        else:
            choice = column_sources(data, text)
    if sources not in (None, "text"):
        choice = choice._replace(sources=sources, description=f"{choice.description}, as {sources}")
    if embed is not None:
        choice = with_embeddings(choice, data, embed)
    if model is None:
        model = "joint" if classes and not fisher else "mixture"
        if fisher and alphabet == "protein" and not choice.alphabet and not kmers:
            model, choice = "profile", SourceChoice(None, "protein sequences")
    common: dict[str, Any] = {"random_state": seed, "n_jobs": threads}
    notes = []
    n_samples = data._drawn_from or len(data)
    if multilabel:
        estimator = models.MultiLabelClassifier(choice.sources, **common)
    else:
        is_tuned = model == "joint" and not (fast or fisher)
        if is_tuned and time_budget is None and is_slow_to_tune(n_samples, len(classes)):
            is_tuned = False
            notes.append(
                f"Nothing is tuned, as that is slow for {len(classes):,} classes and "
                f"{n_samples:,} rows. --time SECONDS tunes for that long."
            )
        estimator = _estimator(model, choice, alphabet, components, not is_tuned, common)
        if model == "joint" and None in labels and not fisher:
            estimator.set_params(unlabeled=UNLABELED)
    if fisher:
        from ..fisher import FisherKernelClassifier

        # A profile models one protein family, so each class gets its own.
        fit_on = "each" if model == "profile" else "all"
        estimator = FisherKernelClassifier(estimator, fit_on=fit_on, kernel=fisher, n_jobs=threads)
    if class_weight is not None:
        settings["class_weight"] = _class_weight(class_weight, classes)
    if isinstance(label := settings.get("fit_on"), str | int) and label not in ("all", "each"):
        settings["fit_on"] = as_strings([label])[0]
    if unknown := settings.keys() - estimator.get_params().keys():
        known = ", ".join(name for name in estimator.get_params() if name.count("__") < 2)
        raise ValueError(
            f"{type(estimator).__name__} has no setting {min(unknown)!r}, only {known}."
        )
    schema = copy.deepcopy(data.schema)
    schema["sparse"] = schema["sparse"] and not choice.dense
    estimator.set_params(**settings)
    # Any fit holds at least two float64 copies of the parameters and of the scores.
    n_components = max(len(classes), 1) * (components or 1)
    is_joint = model == "joint" and not fisher
    n_weights = weights_per_column(estimator, classes) if is_joint else n_components
    n_scores = scores_in_memory(max(len(classes), 1), is_joint) * (components or 1)
    needed = 16 * (n_weights * schema["width"] + n_scores * len(data))
    if needed > (limit := memory_limit(max_memory)):
        what = f"{', '.join(data._files)}: a model of {n_components:,} components for these rows"
        raise DataError(memory_message(what, needed, limit))
    name = type(estimator).__name__ + (f" over {type(estimator.model).__name__}" if fisher else "")
    notes.insert(0, f"Model: {name}, on {choice.description}.")
    return Model(estimator, schema, choice.alphabet, notes)


def _check_flags(
    data: Data, model: str | None, sources: Any, text: dict[str, Any], kmers: Any, alphabet: Any
) -> None:
    """Refuse a flag that could have no effect."""
    numeric = all(kind == "number" for _, kind in data.schema["columns"])
    of_sequences = model in ("hmm", "profile")
    if data.kind != "sequences" and (of_sequences or kmers is not None or alphabet):
        problem = "--kmers, --alphabet and the HMMs are for sequences, and it holds none"
    elif text and not (data.text_columns and sources in (None, "text")):
        problem = "--ngrams and the other flags for text need a column of text; see --text"
    elif model == "loglinear" and not numeric:
        problem = "--model loglinear needs numbers alone. Try --generative-weight 0"
    elif sources is not None and (of_sequences or model == "loglinear"):
        problem = f"--model {model} takes no --sources"
    elif of_sequences and kmers is not None:
        problem = f"--model {model} takes no --kmers"
    elif kmers and alphabet:
        problem = "--kmers counts the letters as they are, and takes no --alphabet"
    elif data.kind == "sequences" and sources is not None:
        problem = "sequences take no --sources; see --kmers"
    elif sources == "text" and not data.text_columns:
        problem = "--sources text needs a column of text; see --text"
    elif data.kind == "text" and not (sources in (None, "text") or isinstance(sources, Text)):
        problem = f"it holds text, which --sources {sources} cannot model"
    else:
        return
    raise DataError(f"{', '.join(data._files)}: {problem}.")


def _estimator(
    model: str,
    choice: SourceChoice,
    alphabet: Any,
    n: int | None,
    fast: bool,
    common: dict[str, Any],
) -> Any:
    if model == "loglinear":
        return models.LogLinearClassifier(**common)
    if model == "hmm":
        return models.HMM(n or 4, alphabet=alphabet, **common)
    if model == "profile":
        return models.ProfileHMM(n_components=n or 1, alphabet=alphabet, **common)
    if model == "mixture":
        return models.Mixture(choice.sources, n_components=n or 1, **common)
    if fast:
        return models.JointDensityClassifier(choice.sources, n_components=n or 1, **common)
    return models.JointDensityClassifierCV(choice.sources, n_components=n or "auto", **common)


def _class_weight(class_weight: Any, classes: set[str]) -> Any:
    if not isinstance(class_weight, Mapping):
        return class_weight
    weights = dict(zip(as_strings(class_weight), class_weight.values(), strict=True))
    if unknown := weights.keys() - classes:
        raise ValueError(f"--class-weight names {min(unknown)!r}, which is no label in the data.")
    return weights
