"""How well a model's predictions match the labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._errors import DataError
from .._inference import rule_of
from .._kernels import Array
from .._metrics import PredictionTotals
from ..io import Data
from ._model import Model, locate_errors
from ._schemas import thresholds_of
from ._splits import label_sets, labelled_mask, split_mask

_N_CONFUSIONS = 20


@dataclass(frozen=True)
class Evaluation:
    """The figures of `evaluate`. `dataclasses.asdict` makes them plain JSON.

    Attributes
    ----------
    accuracy, macro_f1, log_loss : float
        The F1 is the mean over the classes that are in the labels or in the predictions. With
        several labels a row, the accuracy is the share of rows whose labels are all right, and a
        row's log loss is the sum of each label's.
    n_samples : int
        The rows that were scored.
    classes : dict
        For each of those classes, its "precision", "recall", "f1" and "support".
    n_unlabeled, n_other_splits : int
        Rows left out for having no label, and for not being marked "test". With several labels a
        row, a row with none is scored like any other.
    unknown_classes : list of str
        Labels that the model never saw. Their rows are mistakes, with a probability of 2e-16.
    micro_f1 : float
        The F1 of all the rows' labels together.
    precision_at_1, precision_at_3, precision_at_5 : float
        The true labels among a row's k likeliest, divided by k, as a mean over the rows.
    recall_at_1, recall_at_3, recall_at_5 : float
        The share of a row's labels that are among its k likeliest, as a mean over the rows that
        have a label. With one label a row, it is the top-k accuracy.
    confusions : list of dict
        The 20 commonest. In "n_samples" rows, the label "true" was missed and "predicted" was
        wrongly given.
    multilabel : bool
        Whether the model gives a row several labels.
    roc_auc, average_precision : float or None
        For two classes, those of `positive_class`. Otherwise the mean over the classes, each
        against the rest. A class counts if some rows have it and some do not. Past two million
        probabilities, they come from fine bins.
    positive_class, threshold : str, float or None
        For two classes: the model predicts this one from that probability.
    calibration : list of dict
        The "confidence", "accuracy" and "n_samples" of the likeliest label, in ten equal bins of
        its probability, less the empty ones. With several labels a row, of the five likeliest.
    calibration_error : float
        The mean gap between that confidence and accuracy, weighted by the bins' sizes.
    accuracy_by_coverage : list of dict
        For one label a row: the "accuracy" on the surest tenth of the rows, two tenths and so on,
        with that "coverage", and the "min_confidence" that gives it. Tied rows stay together.
    coverage, answered_accuracy : float or None
        The share of the rows that the model does not abstain on, and its accuracy on those. All
        the other figures are as if it answered every row.
    """

    accuracy: float
    macro_f1: float
    log_loss: float
    n_samples: int
    classes: dict[str, dict[str, Any]]
    n_unlabeled: int
    n_other_splits: int
    unknown_classes: list[str]
    micro_f1: float = np.nan
    precision_at_1: float = np.nan
    precision_at_3: float = np.nan
    precision_at_5: float = np.nan
    recall_at_1: float = np.nan
    recall_at_3: float = np.nan
    recall_at_5: float = np.nan
    confusions: list[dict[str, Any]] = field(default_factory=list)
    multilabel: bool = False
    roc_auc: float | None = None
    average_precision: float | None = None
    positive_class: str | None = None
    threshold: float | None = None
    calibration: list[dict[str, Any]] = field(default_factory=list)
    calibration_error: float = np.nan
    accuracy_by_coverage: list[dict[str, float]] = field(default_factory=list)
    coverage: float = 1.0
    answered_accuracy: float | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release's pickles lack these, and a list has no default on the class.
        vars(self).update({"confusions": [], "calibration": [], "accuracy_by_coverage": []} | state)


def _scored_mask(model: Model, data: Data) -> Array:
    return np.full(len(data), data.y is not None) if model.multilabel else labelled_mask(data)


def _add(totals: PredictionTotals, model: Model, data: Data, codes: dict[str, int]) -> None:
    """Labels that the model never saw are added to `codes`."""
    from ..fisher import indexable, take_rows

    labels = [[codes.setdefault(name, len(codes)) for name in row] for row in label_sets(data)]
    with locate_errors(data):
        X, numbers = indexable(model._final_input(data)), np.arange(len(data))

    def predict_proba(rows: slice) -> Array:
        with locate_errors(data, lambda row: data.where(rows.start + row)):
            return np.asarray(model._final_step.predict_proba(take_rows(X, numbers[rows])))

    totals.add(predict_proba, labels, len(codes))


def evaluate(model: Model, data: Data | Iterable[Data], *, all_splits: bool = False) -> Evaluation:
    """Score a classifier on one `Data`, or on batches, in bounded memory.

    If a `split` column marks rows as "test", only those count, unless `all_splits`.
    """
    model._require("classes_", "has no labels to compare with")
    codes, files = {name: k for k, name in enumerate(model.classes)}, dict[str, str]()
    rule = rule_of(model._final_step)
    new_totals = partial(PredictionTotals, model._n_classes, thresholds_of(model._final_step), rule)
    totals, n_read, n_taken, only_test = new_totals(), 0, 0, False
    for batch in map(model._with_known_labels, [data] if isinstance(data, Data) else data):
        files |= batch._files
        n_read, is_test = n_read + len(batch), split_mask(batch, "test")
        if is_test.any() and not (all_splits or only_test):
            totals, n_taken, only_test = new_totals(), 0, True
        taken = is_test if only_test else np.ones(len(batch), bool)
        n_taken += int(taken.sum())
        if (scored := taken & _scored_mask(model, batch)).any():
            _add(totals, model, batch.subset(scored), codes)
    if not n_read:
        raise ValueError("There are no rows to evaluate.")
    if not totals.n_labelled:
        raise DataError(f"{', '.join(files)}: no row has a label. See --label and --labels.")
    (support, n_predicted, n_correct), f1, names = totals.counts, totals.f1, list(codes)
    classes = {
        names[k]: {
            "precision": float(n_correct[k] / max(n_predicted[k], 1)),
            "recall": float(n_correct[k] / max(support[k], 1)),
            "f1": float(f1[k]),
            "support": int(support[k]),
        }
        for k in totals.used.tolist()
    }
    return Evaluation(
        accuracy=totals.n_exact / totals.n_samples,
        macro_f1=totals.macro_f1,
        log_loss=totals.loss / totals.n_samples,
        n_samples=totals.n_samples,
        classes=classes,
        n_unlabeled=n_taken - totals.n_samples,
        n_other_splits=n_read - n_taken,
        unknown_classes=[name for name in names[model._n_classes :] if name in classes],
        micro_f1=totals.micro_f1,
        precision_at_1=totals.precision_at(1),
        precision_at_3=totals.precision_at(3),
        precision_at_5=totals.precision_at(5),
        recall_at_1=totals.recall_at(1),
        recall_at_3=totals.recall_at(3),
        recall_at_5=totals.recall_at(5),
        confusions=[
            {"true": names[true], "predicted": names[predicted], "n_samples": count}
            for true, predicted, count in totals.confusions(_N_CONFUSIONS)
        ],
        multilabel=model.multilabel,
        **_probability_figures(totals, names),
    )


def _probability_figures(totals: PredictionTotals, names: list[str]) -> dict[str, Any]:
    def records(**columns: Array) -> list[dict[str, Any]]:
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    (sizes, confidence, accuracy), (positive, threshold, _) = totals.calibration, totals.rule
    figures: dict[str, Any] = {
        "calibration": records(confidence=confidence, accuracy=accuracy, n_samples=sizes),
        "calibration_error": totals.calibration_error,
        "coverage": totals.coverage,
        "answered_accuracy": totals.answered_accuracy,
    }
    if areas := totals.areas():
        figures["roc_auc"], figures["average_precision"] = areas
    if totals.is_binary:
        figures["positive_class"] = names[positive]
        figures["threshold"] = 0.5 if threshold is None else threshold
    if totals.thresholds is None:
        curve = totals.confidence_curve
        k = np.unique(np.searchsorted(curve.coverage, np.arange(1, 11) / 10))
        figures["accuracy_by_coverage"] = records(
            coverage=curve.coverage[k],
            accuracy=curve.precision[k],
            min_confidence=curve.thresholds[k],
        )
    return figures


def scored_rows(
    model: Model, data: Data, *, all_splits: bool = False
) -> tuple[Any, Array, list[str]]:
    """X, y and ids of the rows that `evaluate` scores, for `djcore.plot.report`.

    A row with no id is named by its place in the file. With several labels a row, y holds tuples.
    """
    data, y = scored_data(model, data, all_splits)
    return model.rows(data), y, data.ids or [data.where(row) for row in range(len(data))]


def scored_data(model: Model, data: Data, all_splits: bool) -> tuple[Data, Array]:
    """The rows that `evaluate` scores, and their labels as the estimator has them."""
    kept, is_test = _scored_mask(model, data), split_mask(data, "test")
    data = data.subset(kept & is_test if is_test.any() and not all_splits else kept)
    data = model._with_known_labels(data)
    by_string = dict(zip(model.classes, model.estimator.classes_.tolist(), strict=True))
    rows = [[by_string.get(label, label) for label in row] for row in label_sets(data)]
    # As strings, which the report matches too: tuples of 0s and 1s would be read as a matrix.
    cells = (tuple(map(str, row)) if model.multilabel else row[0] for row in rows)
    return data, np.fromiter(cells, object, len(rows))
