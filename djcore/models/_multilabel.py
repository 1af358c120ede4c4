import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.base import MultiOutputMixin

from .._data import read_multilabel_set, row_weights
from .._fitting import MultiLabelFit, fit_multilabel
from .._inference import Explanation, MultiLabelModel, explain_labels
from .._kernels import Array
from .._settings import check_number, is_auto
from .._state import MULTILABEL_STATE, multilabel_attributes
from .._updating import StreamLimits, StreamStep, multilabel_batch, update_multilabel
from ..sources import Source
from . import _dask
from ._base import CoefficientsMixin
from ._density import top_features, with_source_tags
from ._streaming import StreamingEstimator


class MultiLabelClassifier(MultiOutputMixin, CoefficientsMixin, StreamingEstimator):
    """Gives each row any number of labels, with a calibrated probability for each.

    Each label has a score that is linear in the sources' statistics. It is trained against the
    other rows on the squared hinge, with weights only for the words that its own rows have and for
    common ones. docs/guide/many-classes.md has the method.

    Parameters
    ----------
    sources : str, source or list of sources, default="multinomial"
        As for `JointDensityClassifier`.
    C : float or "auto", default="auto"
        As `LinearSVC`'s on rows of unit length. It does not depend on the scale of X.
    tol : float, default=1e-4
        Lower it for weights nearer the optimum, at the cost of more epochs.
    max_iter : int, default=500
        Epochs.
    half_life, max_features, max_weights
        For `partial_fit`, as in `JointDensityClassifier`.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Ignored, since the rows alone decide which of them are held out.
    verbose, checkpoint, checkpoint_every
        As for `JointDensityClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (labels,)
        The labels, sorted; or a matrix's column numbers, or a data frame's column names.
    thresholds_ : ndarray of shape (labels,)
        `predict` gives the labels whose probability is at least this. It is chosen on held-out
        rows, for the best micro-averaged F1. Assign one number, or one a label, to change it.
    label_frequencies_ : ndarray of shape (labels,)
        The share of the training rows that has each label.
    sources_ : list of fitted sources
        They have what was learnt of the columns, such as `vectorizer_`, and no density.
    n_samples_seen_ : float
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        The rows' loss as each epoch met them.
    """

    _codec = MULTILABEL_STATE
    _fitted: MultiLabelModel
    _held_out_accuracy: float | None = None
    sources_: list[Source]
    label_frequencies_: Array
    # Earlier pickles lack these.
    max_features: int | None = None
    max_weights: int | None = None

    def __init__(
        self,
        sources: Any = "multinomial",
        *,
        C: float | str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        half_life: float | None = None,
        max_features: int | None = None,
        max_weights: int | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 60.0,
    ) -> None:
        self.sources = sources
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.half_life = half_life
        self.max_features = max_features
        self.max_weights = max_weights
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def __sklearn_tags__(self) -> Any:
        tags = with_source_tags(super().__sklearn_tags__(), self.sources)
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        tags.target_tags.single_output, tags.target_tags.two_d_labels = False, True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, as for `JointDensityClassifier`.

        y is a 0/1 matrix (an array, a sparse matrix or a data frame), or has a list, tuple or set
        of labels for each row. Equally long lists of 0s and 1s are taken as a matrix's rows.
        """
        check_number("C", self.C, "(0, inf)", auto=True)
        with self._thread_pool(), self._monitors() as new_monitor:
            rows, label_format = read_multilabel_set(X, y, sample_weight, is_auto(self.C))
            monitor, C = new_monitor(), None if is_auto(self.C) else float(self.C)
            fit = fit_multilabel(self.sources, rows, label_format, C, monitor)
        self._finish(monitor, **_attributes(fit))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, as `JointDensityClassifier.partial_fit` does.

        Labels may be new: in lists, as a frame's new columns, or as a matrix's further columns.
        A label that a batch lacks is taken as absent from its rows.
        """
        check_number("C", self.C, "(0, inf)", auto=True)
        limits, old, known, form = StreamLimits.of(self), None, None, None
        if (seen := self._seen()).n_rows:
            old = MultiLabelFit(self._fitted, self.sources_, self.label_frequencies_, self._stream)
            known, form = self.classes_, self._fitted.label_format
        with self._thread_pool(), self._caching_vectors():
            batch, form = multilabel_batch(
                self._read_batch(X), y, sample_weight, classes, known, form
            )
            C = None if is_auto(self.C) else float(self.C)
            step = StreamStep.of(batch, seen, self._first_rows, limits)
            fit, losses = update_multilabel(old, self.sources, batch, step, form, limits, C)
        self._replace_fitted(losses, _attributes(fit), step.rows_to_keep(self.sources, fit.sources))
        return self

    def _model(self) -> MultiLabelModel:
        return cast(MultiLabelModel, super()._model())

    @property
    def thresholds_(self) -> Array:
        """For each label, the least probability at which `predict` gives it. It can be set."""
        thresholds = self._model().thresholds
        assert thresholds is not None
        return thresholds

    @thresholds_.setter
    def thresholds_(self, given: Any) -> None:
        n_labels, values = len(self.thresholds_), np.asarray(given)
        has_form = values.shape in ((), (n_labels,)) and values.dtype.kind in "iuf"
        if not (has_form and ((values >= 0) & (values <= 1)).all()):
            raise ValueError(
                f"thresholds_ must be one probability, or one for each of the {n_labels:,} labels."
            )
        self._fitted = replace(self._fitted, thresholds=values + np.zeros(n_labels))

    @_dask.blockwise(_dask.label_sets)
    def predict(self, X: Any) -> Any:
        """Each row's labels by `thresholds_`, in the form that y had. A row may get none."""
        return self._model().predict(X, self.n_jobs)

    @_dask.blockwise(_dask.by_class)
    def predict_proba(self, X: Any) -> Array:
        """The probability that each row has each of `classes_`. A row need not sum to 1."""
        return self._model().predict_proba(X, self.n_jobs)

    @_dask.blockwise(_dask.by_class)
    def decision_function(self, X: Any) -> Array:
        """The linear scores (rows, labels), which `predict_proba` rises with.

        Each is measured from its label's threshold, so `predict` gives those above zero.
        """
        return self._model().decision_function(X, self.n_jobs)

    @_dask.summed(_dask.subset_accuracy)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose labels are all right, as in scikit-learn."""
        right = self._model().is_right(X, y, self.n_jobs)
        return float(np.average(right, weights=row_weights(sample_weight, len(right))))

    def explain(self, X: Any, label: Any = None) -> Explanation:
        """Split a label's `decision_function` among the columns: by default each row's likeliest.

        Returns
        -------
        named tuple
            As from `JointDensityClassifier.explain`, with None in `against`.
        """
        model = self._model()
        if label is not None and label not in (labels := self.classes_.tolist()):
            raise ValueError(f"{label!r} is not one of the labels in classes_.")
        with self._thread_pool():
            return explain_labels(
                model, model.read(X), None if label is None else labels.index(label)
            )

    def top_features(self, n: int = 10, feature_names: Sequence[str] | None = None) -> Array:
        """The columns with the largest weights for each label: (labels, n), strongest first.

        The arguments and the names are as for `JointDensityClassifier.top_features`.
        """
        model = self._model()
        return top_features(model, n, feature_names, [partial(_top, s) for s in self.sources_])


def _attributes(fit: MultiLabelFit) -> dict[str, Any]:
    attributes = multilabel_attributes(fit.model, fit.sources, fit.frequencies, fit.stream)
    return attributes | {"_held_out_accuracy": fit.held_out_accuracy}


def _top(source: Source, n: int) -> tuple[Array, Array]:
    _, scorer, _, weights = source._fitted
    return scorer.salience(weights).largest(n, source._shown())
