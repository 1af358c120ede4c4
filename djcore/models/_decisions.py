"""A stored threshold for two classes, and abstention."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data import as_dataset, encode_labels, numpy_labels, read_labels, row_weights
from .._fitting import HeldOutPredictions
from .._kernels import Array
from .._settings import check_number, is_auto
from .._tuning import choose_min_confidence, choose_threshold, make_folds
from ._base import Classifier, CoefficientsMixin

_TARGETS = {"precision": "(0, 1]", "recall": "(0, 1]", "cost": "(0, inf)"}


class DecidingClassifier(Classifier, CoefficientsMixin):
    """One whose `FittedModel` has a `DecisionRule` that can be changed."""

    unlabeled: Any
    calibration: Any
    #: From the last fit, if it held rows out. It is not saved.
    _held_out: HeldOutPredictions | None = None

    def _set_rule(self, **fields: Any) -> None:
        self._fitted = replace(self._model(), rule=self._model().rule._replace(**fields))

    def _require_two_classes(self, error: type[Exception]) -> None:
        self._model()
        if (n := len(self.classes_)) != 2:
            raise error(f"A threshold and a positive class need two classes; the model has {n}.")

    @property
    def pos_label_(self) -> Any:
        """The positive one of two classes; at first, the second. It can be assigned to."""
        self._require_two_classes(AttributeError)
        return self.classes_[self._fitted.rule.positive]

    @pos_label_.setter
    def pos_label_(self, label: Any) -> None:
        self._require_two_classes(ValueError)
        self._set_rule(positive=int(self._positions("pos_label", label, 1)[0]))

    @property
    def threshold_(self) -> float:
        """For two classes, `predict` gives `pos_label_` where its probability is at least this.

        Assign to it, or see `tune_threshold`. None, or a new fit, restores the likelier class.
        """
        self._require_two_classes(AttributeError)
        return 0.5 if (threshold := self._fitted.rule.threshold) is None else threshold

    @threshold_.setter
    def threshold_(self, value: float | None) -> None:
        self._require_two_classes(ValueError)
        if value is not None:
            check_number("threshold_", value, "[0, 1]")
        self._set_rule(threshold=None if value is None else float(value))

    @property
    def min_confidence_(self) -> float:
        """Above 0, `predict` gives objects, with None where the class is less probable than this.

        Assign to it, or see `tune_abstention`. A new fit sets it to 0.
        """
        return self._model().rule.min_confidence

    @min_confidence_.setter
    def min_confidence_(self, value: float | None) -> None:
        if value is not None:
            check_number("min_confidence_", value, "[0, 1]")
        self._set_rule(min_confidence=float(value or 0))

    def tune_threshold(
        self,
        X: Any = None,
        y: Any = None,
        *,
        precision: float | None = None,
        recall: float | None = None,
        cost: float | None = None,
        pos_label: Any = None,
        cv: Any = None,
        sample_weight: Any = None,
    ) -> dict[str, Any]:
        """Set `threshold_` for one target, on held-out rows. It needs two classes.

        Parameters
        ----------
        X, y : optional
            Rows that the model was not fitted to. The default is those that `fit` held out.
        precision : float, optional
            Take the highest recall with at least this precision.
        recall : float, optional
            Take the highest threshold with at least this recall.
        cost : float, optional
            Take the least cost, where a missed positive costs this many false positives.
        pos_label : optional
            The new `pos_label_`.
        cv : int, splitter or list of splits, optional
            X and y are then the training rows, and a copy of the model is fitted for each fold.
        sample_weight : array of shape (rows,), optional

        Returns
        -------
        dict
            The "threshold", its "precision" and "recall" on the "n_samples" held-out rows, and
            whether the target was "reached". If it was not, it warns, and takes the nearest.
        """
        self._require_two_classes(ValueError)
        values = precision, recall, cost
        given = [pair for pair in zip(_TARGETS, values, strict=True) if pair[1] is not None]
        if len(given) != 1:
            raise ValueError("Give one target: precision, recall or cost.")
        ((target, value),) = given
        check_number(target, value, _TARGETS[target])
        label = self.pos_label_ if pos_label is None else pos_label
        positive = int(self._positions("pos_label", label, 1)[0])
        rows = self._held_out_predictions(X, y, cv, sample_weight)
        return self._tune_threshold(rows, positive, target, value)

    def _tune_threshold(
        self, rows: HeldOutPredictions, positive: int, target: str, value: Any
    ) -> dict[str, Any]:
        found = choose_threshold(rows, positive, target, float(value))
        self._set_rule(positive=positive, threshold=found["threshold"])
        return found

    def tune_abstention(
        self,
        X: Any = None,
        y: Any = None,
        *,
        accuracy: float,
        cv: Any = None,
        sample_weight: Any = None,
    ) -> dict[str, Any]:
        """Set `min_confidence_` to answer as many held-out rows as this accuracy allows.

        The other arguments are as for `tune_threshold`. If you call both, call that first.

        Returns
        -------
        dict
            The "min_confidence", the share of the "n_samples" held-out rows that it answers
            ("coverage"), the "accuracy" on those, and whether the target was "reached".
        """
        self._model()
        check_number("accuracy", accuracy, "(0, 1]")
        return self._tune_abstention(self._held_out_predictions(X, y, cv, sample_weight), accuracy)

    def _tune_abstention(self, rows: HeldOutPredictions, accuracy: float) -> dict[str, Any]:
        found = choose_min_confidence(rows, self._fitted.rule, float(accuracy))
        self._set_rule(min_confidence=found["min_confidence"])
        return found

    def _kept_held_out(self) -> HeldOutPredictions | None:
        # A calibration that was given is not the one that those rows were scored with.
        return self._held_out if is_auto(self.calibration) else None

    def _held_out_predictions(self, X: Any, y: Any, cv: Any, weights: Any) -> HeldOutPredictions:
        if X is None:
            if not (y is None and cv is None and weights is None):
                raise ValueError("y, cv and sample_weight need X.")
            if (rows := self._kept_held_out()) is None:
                raise ValueError(
                    "This model keeps no held-out rows. Pass X and y that it was not fitted to, or "
                    "its training rows and cv=5."
                )
            return rows
        with self._thread_pool():
            if cv is not None:
                return self._cross_validated(X, y, cv, weights)
            top, proba = self.predict_top(X, 2)
        classes, codes = encode_labels(y, len(top), self.unlabeled)
        weights, known = row_weights(weights, len(top)), self._find(classes)
        if not (kept := (codes >= 0) & (weights > 0)).any():
            raise ValueError("No held-out row has a label and a weight.")
        if (known < 0).all():
            raise ValueError(f"y has none of the model's classes; it has {classes[:3].tolist()}.")
        if (known < 0).any():
            unknown = classes[known < 0].tolist()[0]
            warnings.warn(
                f"The model never saw {unknown!r}; no answer is right there.", stacklevel=3
            )
        return HeldOutPredictions(
            self._find(top[kept]), proba[kept], known[codes[kept]], weights[kept]
        )

    def _cross_validated(self, X: Any, y: Any, cv: Any, given: Any) -> HeldOutPredictions:
        dataset = as_dataset(X)
        labels = read_labels(y, dataset.n_rows, given, None, self.unlabeled)
        if (self._find(labels.classes) < 0).any():
            raise ValueError("With cv, y must be the labels that the model was fitted to.")
        y, true = (
            np.ravel(np.asarray(numpy_labels(y), object if (labels.codes < 0).any() else None)),
            labels.codes,
        )
        parts = []
        for train, held in make_folds(cv, dataset, labels, None, np.random.default_rng(0)):
            X_train, X_held = (dataset.take_rows(rows).filled([], []) for rows in (train, held))
            weights = None if given is None else labels.weights[train]
            # The fit to all the rows has given its warnings, with their rows' numbers.
            with warnings.catch_warnings(action="ignore"):
                model = self._fold_estimator().fit(X_train, y[train], weights)
            top, proba = model.predict_top(X_held, 2)
            codes = self._find(labels.classes[true[held]])
            parts.append(HeldOutPredictions(self._find(top), proba, codes, labels.weights[held]))
        if not parts:
            raise ValueError("There are too few rows to hold any out.")
        return HeldOutPredictions.joined(parts)

    def _fold_estimator(self) -> Any:
        return clone(self).set_params(verbose=0, checkpoint=None)

    def _find(self, labels: Array) -> Array:
        """Positions in `classes_`, or -1, in the shape of `labels`."""
        position = {label: k for k, label in enumerate(self.classes_.tolist())}
        found = [position.get(label, -1) for label in labels.ravel().tolist()]
        return np.array(found, np.intp).reshape(labels.shape)

    def _positions(self, name: str, given: Any, n: int) -> Array:
        """Of an argument that is one class, or n of them: (n,)."""
        labels = np.asarray(given, object)
        if labels.shape not in ((), (n,)):
            raise ValueError(
                f"{name} must be one class{f', or one for each of {n:,} rows' * (n > 1)}."
            )
        if ((found := self._find(labels)) < 0).any():
            unknown = np.ravel(labels)[np.ravel(found).argmin()]
            raise ValueError(f"{name} names {unknown!r}, which is not one of classes_.")
        return np.broadcast_to(found, n)
