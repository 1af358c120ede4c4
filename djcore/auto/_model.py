"""An estimator, with the schema that turns a file's rows into its input."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import chain
from typing import Any, Self

import numpy as np

from .. import io
from .._data import LabelFormat
from .._errors import DataError, RowError, listed, quoted, warn
from .._fields import unwrapped
from .._inference import FittedModel, novelty_score, top_indices
from .._kernels import Array
from .._lazy import issparse, sparse
from .._settings import check_count
from .._store import Predictor
from ..io import Data, Schema, fold, is_schema, loose_spelling, objects
from ..sequences import encode
from ._schemas import (
    as_strings,
    classes_of,
    first_estimator,
    infer_schema,
    input_format_of,
    pipeline_steps,
    string_categories,
    thresholds_of,
)
from ._splits import label_counts, label_sets


@contextlib.contextmanager
def locate_errors(data: Data, where: Callable[[int], str] | None = None) -> Iterator[None]:
    """Turn a `ValueError` into a `DataError` that names the files, or the line of a bad row.

    `where` gives the location of a row of X. The default is `data.where`.
    """
    try:
        yield
    except DataError:
        raise
    except RowError as error:
        raise DataError(f"{(where or data.where)(error.row)}: {error.cause}") from error
    except ValueError as error:
        raise DataError(f"{', '.join(data._files)}: {error}") from error


def _warn_of_near_misses(name: str, found: Iterable[Any], known: list[str]) -> None:
    if unseen := set(map(str, found)).difference(known):
        by_fold = {fold(value): value for value in known}
        # A new value is no typo if it is a number, or if the model tells such values apart.
        near = [v for v in unseen if fold(v) in by_fold and v[:1].isalpha()]
        if near and len(by_fold) == len(known):
            warn(
                f"The column {quoted(name)} has {quoted(min(near))}, which counts as missing: the "
                f"model knows it only as {quoted(by_fold[fold(min(near))])}."
            )


def _spellings(labels: Iterable[Any]) -> dict[Any, Any]:
    """Each label as the readers spell it."""
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    return {None: None, **dict(zip(distinct, as_strings(distinct), strict=True))}


def _spelled(labels: Array) -> Array:
    names = _spellings(values := labels.ravel().tolist())
    return np.array([names[value] for value in values], object).reshape(labels.shape)


@dataclass(eq=False)
class Model:
    """An estimator, and the way from a file's rows to its input.

    Its methods take a `Data` that was read with ``like=model.schema``.

    Attributes
    ----------
    estimator : a djcore estimator
    schema : dict
    alphabet : str or None
        If set, the estimator takes sequences as `djcore.sequences.encode` gives them.
    notes : list of str
        What `choose` and `fit` decided, in words.
    held_out_accuracy : float or None
        Measured by `fit`, on rows that the measured model had not seen. With several labels a
        row it is the precision at 1.
    """

    estimator: Any
    schema: Schema
    alphabet: str | None = None
    notes: list[str] = field(default_factory=list)
    held_out_accuracy: float | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, max_memory: Any = None) -> Self:
        """Open a file from `Model.save`, `djcore train` or `djcore.save`."""
        return cls._from_metadata(io.load(path, max_memory=max_memory), io.read_metadata(path))

    @classmethod
    def _load_for_prediction(cls, path: str | os.PathLike[str], max_memory: Any) -> Self:
        """As `load`, but `estimator` is only the file's `FittedModel`, if it has one.

        That imports no training code, and supports just `classes` and the predictions.
        """
        predictor = Predictor(path, max_memory=max_memory)
        return cls._from_metadata(predictor._stored, predictor._metadata)

    @classmethod
    def _from_metadata(cls, estimator: Any, metadata: dict[str, Any]) -> Self:
        if not is_schema(metadata.get("schema")):
            return cls(estimator, infer_schema(estimator))
        alphabet, accuracy = metadata.get("alphabet"), metadata.get("held_out_accuracy")
        return cls(estimator, metadata["schema"], alphabet, held_out_accuracy=accuracy)

    def save(self, path: str | os.PathLike[str], *, compact: bool = False) -> None:
        """As `djcore.save`, with the schema in the metadata."""
        fields = "schema", "alphabet", "held_out_accuracy"
        io.save(self.estimator, path, compact=compact, metadata={k: vars(self)[k] for k in fields})

    @property
    def classes(self) -> list[str]:
        """The labels as the readers spell them; for a mixture, its components' numbers."""
        if (classes := classes_of(self.estimator)) is not None:
            return as_strings(classes.tolist())
        self._require("component_proba", "has no classes to predict")
        mixture = self._final_step
        weights = mixture.intercepts if isinstance(mixture, FittedModel) else mixture.weights_
        return [str(k) for k in range(len(weights))]

    @property
    def multilabel(self) -> bool:
        """Whether the fitted model gives a row any number of labels."""
        return thresholds_of(self._final_step) is not None

    @property
    def _n_classes(self) -> int:
        """0 unless the model is a classifier."""
        return 0 if (classes := classes_of(self.estimator)) is None else len(classes)

    @property
    def _final_step(self) -> Any:
        """The estimator, or the last step of a pipeline."""
        return pipeline_steps(self.estimator)[-1]

    def _final_input(self, data: Data) -> Any:
        X = self.rows(data)
        for step in pipeline_steps(self.estimator)[:-1]:
            X = step.transform(X)
        return X

    def _require(self, method: str, problem: str) -> Any:
        """The final step's attribute, or an error that says the model has this `problem`."""
        if not hasattr(self._final_step, method):
            raise ValueError(f"The model ({type(self._final_step).__name__}) {problem}.")
        return getattr(self._final_step, method)

    def rows(self, data: Data) -> Any:
        """The rows as the estimator takes them."""
        X = data.X
        if self.alphabet is not None:
            width = getattr(input_format_of(first_estimator(self.estimator)), "n_features", None)
            for row, sequence in enumerate(X if width else ()):
                if (length := len(sequence.removesuffix("*"))) != width:
                    raise DataError(
                        f"{data.where(row)}: the sequence has {length:,} letters, but the model "
                        f"learnt the positions of {width:,}. For any length, train with --kmers."
                    )
            with locate_errors(data):
                return encode(X, self.alphabet)
        if data.kind == "matrix" and issparse(X) != self.schema["sparse"]:
            return sparse.csr_matrix(X, dtype=np.float64) if self.schema["sparse"] else X.toarray()
        return self._restore_categories(X) if data.kind == "table" else X

    def _restore_categories(self, X: Any) -> Any:
        """In Python a category may have been True or " 1.0", which the readers spell otherwise."""
        first = first_estimator(self.estimator)
        names = getattr(input_format_of(first), "names", None)
        for position, values in string_categories(first):
            name, strings = (X.columns if names is None else names)[position], as_strings(values)
            _warn_of_near_misses(name, X[name].dropna().unique(), strings)
            if strings != values:
                X = X.copy(deep=False)
                # A new category keeps its spelling, so that an update can learn it.
                known = dict(zip(strings, values, strict=True))
                X[name] = X[name].astype(object).map(lambda v, known=known: known.get(v, v))
        return X

    def probabilities(self, data: Data) -> Array:
        """A row for each row, and a column for each of `classes`."""
        name = "predict_proba" if self._n_classes else "component_proba"
        method = self._require(name, "has no classes to predict")
        with locate_errors(data):
            return np.asarray(method(self._final_input(data)))

    def predict(self, data: Data) -> list[Any]:
        """Each row's class, by any stored threshold, or None where the model abstains.

        If `multilabel`, a tuple of its labels, in the order of `classes`.
        """
        if not self._n_classes:
            return [best for (best,) in self.predict_top(data, 1)[0].tolist()]
        with locate_errors(data):
            X = self._final_input(data)
            if not self.multilabel:
                return _spelled(self._final_step.predict(X)).tolist()
            # Whatever form y had in training.
            fitted = replace(unwrapped(self._final_step), label_format=LabelFormat("tuple"))
            rows = fitted.predict(X)
        names = _spellings(chain.from_iterable(rows))
        return [tuple(map(names.__getitem__, row)) for row in rows]

    def predict_top(self, data: Data, k: int = 5) -> tuple[Array, Array]:
        """Each row's k likeliest `classes`, best first, and their probabilities: each (rows, k)."""
        if hasattr(self._final_step, "predict_top"):
            with locate_errors(data):
                labels, proba = self._final_step.predict_top(self._final_input(data), k)
        else:
            proba = self.probabilities(data)
            labels = top_indices(proba, check_count("k", k))
            proba = np.take_along_axis(proba, labels, axis=1)
        return _spelled(labels), proba

    def novelty_score(self, data: Data) -> Array:
        """As `JointDensityClassifier.novelty_score`."""
        fitted = unwrapped(self._final_step)
        if not isinstance(fitted, FittedModel) or fitted.component_offsets is None:
            raise ValueError(
                "The model has no novelty score. The default model for one label a row has one."
            )
        with locate_errors(data):
            return novelty_score(fitted, self._final_input(data))

    def _with_known_labels(self, data: Data) -> Data:
        """The rows, with each label that the model has in another spelling changed to that one.

        It may differ in case or in a final point, or be the number of a class that a file named.
        """
        if data.y is None or not self._n_classes:
            return data
        classes, names = set(self.classes), as_strings(data.schema.get("class_names", ()))
        if not (unknown := set(label_counts(data)) - classes - {None}):
            return data
        others = {name: str(k) for k, name in enumerate(names)}
        others |= {number: name for name, number in others.items()}
        counts = Counter(map(loose_spelling, classes))
        known = {loose_spelling(name): name for name in classes}
        spellings = {}
        for label in sorted(map(str, unknown)):
            if counts[key := loose_spelling(others.get(label, label))] == 1:
                spellings[label] = known[key]
        if not spellings:
            return data
        warn(
            f"{', '.join(data._files)}: the labels {listed(spellings, 3)} are taken as the model's "
            f"{listed(spellings.values(), 3)}."
        )
        rows = (tuple(dict.fromkeys(spellings.get(y, y) for y in row)) for row in label_sets(data))
        return replace(data, y=objects([r if data.multilabel else (*r, None)[0] for r in rows]))

    def _class_named(self, name: str, flag: str) -> Any:
        """The estimator's class that the readers spell so."""
        classes, (spelled,) = self.classes, as_strings([name])
        if spelled not in classes:
            close = get_close_matches(spelled, classes, 1)
            hint = f" Did you mean {quoted(close[0])}?" if close else ""
            raise ValueError(
                f"{flag} names {quoted(name)}, which is no class of the model's.{hint}"
            )
        return self._final_step.classes_[classes.index(spelled)]

    def _feature_names(self) -> list[str] | None:
        """A pipeline's words, or positions and indices as the file counts them."""
        if earlier := pipeline_steps(self.estimator)[:-1]:
            return list(earlier[-1].get_feature_names_out())
        if self.alphabet is None and self.schema["kind"] != "matrix":
            return None
        first = self.schema["index_base"] if self.schema["index_base"] is not None else 1
        n_features = first_estimator(self.estimator).n_features_in_
        return [str(k) for k in range(first, first + n_features)]

    def topics(self, n: int = 10) -> list[tuple[str, float, list[str]]]:
        """For each component: its class, its weight, and the n words or columns that mark it.

        If `multilabel`, for each label, whose weight is its share of the training rows.
        """
        inner = getattr(self._final_step, "models_", [self._final_step])
        if len(inner) > 1 or not hasattr(density := inner[0], "top_features"):
            self._require("top_features", "has no topics")
        tops = density.top_features(n, self._feature_names())
        if self.multilabel:
            classes, weights = density.classes_, density.label_frequencies_
        else:
            classes = getattr(density, "component_class_", np.arange(len(tops)))
            weights = density.weights_
        described = zip(as_strings(classes.tolist()), weights.tolist(), tops.tolist(), strict=True)
        return [(label, weight, list(map(str, top))) for label, weight, top in described]

    def reasons(
        self, data: Data, n: int = 5, against: str | None = None
    ) -> list[tuple[str, str, list[tuple[str, float]]]]:
        """For each row: its class, another, and the n largest shares of their log-odds.

        The other is `against`, or else the next likeliest. If `multilabel`, they are the label
        `against` or else the likeliest, "", and shares of that label's score.
        """
        explain = self._require("explain", "cannot split its decisions among the columns")
        given = None if against is None else self._class_named(against, "--against")
        with locate_errors(data):
            found = explain(self._final_input(data), given)
        if (names := self._feature_names()) is not None:
            found.names = np.array(names, object)
        tops = [[(str(name), contribution) for name, contribution in top] for top in found.top(n)]
        labels, others = as_strings(found.label.tolist()), as_strings(found.against.tolist())
        return list(zip(labels, others, tops, strict=True))

    def fisher_features(self, data: Data, **settings: Any) -> Any:
        """The rows' Fisher features under the model's density, as an array or CSR.

        `settings` go to `FisherFeatures`. A model that is itself one keeps its own.
        """
        from sklearn.frozen import FrozenEstimator

        from ..fisher import FisherFeatures

        X, estimator = self._final_input(data), self._final_step
        if not hasattr(estimator, "models_"):
            self._require("score_samples", "is no density, so it has no Fisher scores")
        with locate_errors(data):
            if isinstance(estimator, FisherFeatures) and not settings:
                return estimator.transform(X)
            # Fitting must not depend on these rows, so no component is dropped to save memory.
            settings = {"min_posterior": 1e-8, **settings}
            parts = [
                FisherFeatures(FrozenEstimator(density), **settings).fit_transform(X)
                for density in getattr(estimator, "models_", [estimator])
            ]
        if len(parts) == 1:
            return parts[0]
        return sparse.hstack(parts, "csr") if issparse(parts[0]) else np.hstack(parts)
