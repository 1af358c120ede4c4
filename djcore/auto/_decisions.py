"""Sets a model's threshold and abstention from the commands' flags."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from .._errors import DataError, listed, plural, quoted
from ..io import Data
from ..models import JointDensityClassifier, JointDensityClassifierCV
from ._evaluation import scored_data
from ._fitting import targets
from ._model import Model, locate_errors
from ._schemas import as_strings

# A plain fit holds out a fifth of the rows. With fewer than this, cross-validation is worth it.
_MIN_HELD_OUT, _N_FOLDS = 2000, 5


class DecisionFlags(NamedTuple):
    """None is a flag that was not given."""

    positive: str | None
    positive_threshold: float | None
    target_precision: float | None
    target_recall: float | None
    miss_cost: float | None
    min_confidence: float | None
    target_accuracy: float | None

    @property
    def is_given(self) -> bool:
        return any(value is not None for value in self)

    @property
    def needs_rows(self) -> bool:
        return bool(self._target or self.target_accuracy)

    @property
    def _target(self) -> dict[str, float]:
        given = {"precision": self.target_precision, "recall": self.target_recall}
        return {name: value for name, value in (given | {"cost": self.miss_cost}).items() if value}

    def check(self, model: Model, classes: Collection[str]) -> None:
        """Refuse flags that this model, fitted or not, could not follow."""
        if not isinstance(model._final_step, JointDensityClassifier):
            raise ValueError(
                f"A {type(model._final_step).__name__} keeps no threshold for two classes, and "
                "does not abstain. The default model for one label a row does."
            )
        for_two = self._target or self.positive is not None or self.positive_threshold is not None
        if for_two and len(classes) != 2:
            raise ValueError(
                f"A positive class and its threshold need two classes, but there are "
                f"{len(classes):,}. --target-accuracy and --min-confidence take any number."
            )
        if self.positive is not None and as_strings([self.positive])[0] not in classes:
            raise ValueError(
                f"--positive names {quoted(self.positive)}, but the classes are "
                f"{listed(sorted(classes))}."
            )

    def after_training(self, model: Model, data: Data, is_sample: bool) -> list[str]:
        """Apply them, on the rows that the fit held out or else on folds of its training rows."""
        estimator = model.estimator
        held_out = estimator._kept_held_out()
        serves = held_out is not None and (
            is_sample
            or isinstance(estimator, JointDensityClassifierCV)
            or len(held_out.true) >= _MIN_HELD_OUT
        )
        with locate_errors(data):
            if self.needs_rows and not serves:
                X, y = model.rows(data), targets(estimator, data)
                held_out = estimator._held_out_predictions(X, y, _N_FOLDS, None)
            return self._apply(model, held_out)

    def on_rows(self, model: Model, data: Data | None, all_splits: bool) -> list[str]:
        """Apply them, on rows that the model has not seen."""
        if data is None:
            return self._apply(model, None)
        data, y = scored_data(model, data, all_splits)
        if not len(y):
            raise DataError(f"{', '.join(data._files)}: no row has a label. See --label.")
        with locate_errors(data):
            X = model._final_input(data)
            rows = model._final_step._held_out_predictions(X, np.array(y.tolist()), None, None)
            return self._apply(model, rows)

    def _apply(self, model: Model, held_out: Any) -> list[str]:
        """Returns lines that say what was set."""
        estimator, lines = model._final_step, []
        if self.positive is not None:
            estimator.pos_label_ = model._class_named(self.positive, "--positive")
        if self.positive_threshold is not None:
            estimator.threshold_ = self.positive_threshold
        if self.min_confidence is not None:
            estimator.min_confidence_ = self.min_confidence
        figures = ""
        if self._target:
            (target,) = self._target.items()
            found = estimator._tune_threshold(held_out, estimator._fitted.rule.positive, *target)
            figures = (
                f" On {plural(found['n_samples'], 'held-out row')}, its precision is "
                f"{found['precision']:.1%} and its recall {found['recall']:.1%}."
            )
        if (rule := estimator._fitted.rule).threshold is not None:
            label = quoted(model.classes[rule.positive])
            lines.append(f"It answers {label} from a probability of {rule.threshold:.4g}.{figures}")
        figures = ""
        if self.target_accuracy:
            found = estimator._tune_abstention(held_out, self.target_accuracy)
            figures = (
                f" Of {plural(found['n_samples'], 'held-out row')}, it answers "
                f"{found['coverage']:.1%}, with an accuracy of {found['accuracy']:.1%}."
            )
        if lowest := estimator.min_confidence_:
            lines.append(f"It abstains below a probability of {lowest:.4g}.{figures}")
        elif figures:
            lines.append(f"It never abstains.{figures}")
        return lines
