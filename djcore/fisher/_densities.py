"""One interface to the Fisher scores of every kind of fitted model."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._families import whitening
from .._kernels import Array, parallel_map
from .._linalg import LazyDense, LazyMatrix, SparseMinusRankOne, checked_csr, fixed_slices
from ..models import HMM, Mixture, ProfileHMM
from ._rows import count_rows, is_sets, take_rows
from ._vectors import FeatureBlocks, inverse_root

# The scores of sequences are computed at once up to this many entries, and past it on demand.
_MAX_EAGER_ENTRIES = 1 << 25
_CHUNK_ENTRIES = 1 << 19


class ScoreFunction(ABC):
    """A model's Fisher scores U = d log p(x) / d theta, of shape (n_samples, n_parameters)."""

    #: Whether `scores` can whiten, and the information's `diagonal` is known.
    has_information = True

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def scores(self, X: Any, *, odds: bool, whitened: bool) -> FeatureBlocks:
        """U, or U I^(-1/2) if `whitened`. With `odds`, the gradients of the log-odds."""

    def diagonal(self) -> Array:
        return np.asarray(self.model._information_diagonal())

    def log_odds(self, X: Any) -> Array:
        method = getattr(self.model, "log_odds", None) or self.model.decision_function
        return np.asarray(method(X), np.float64)

    def sample(self, n: int, seed: int) -> Any:
        sampled = self.model.sample(n, random_state=seed)
        return sampled[0] if isinstance(sampled, tuple) else sampled


class _MixtureScores(ScoreFunction):
    """`Mixture` and the classifiers."""

    def scores(self, X: Any, *, odds: bool, whitened: bool) -> FeatureBlocks:
        if not is_sets(X):
            return FeatureBlocks(self.model._score_parts(X, odds=odds, whitened=whitened))
        sets, sum_scores = list(X), self.model._summing(whitened=whitened)

        def mean(task: tuple[int, slice]) -> Array:
            rows = sets[task[0]]
            if not odds and (total := sum_scores(rows[task[1]])) is not None:
                return total / len(rows)
            vectors = self.scores(rows[task[1]], odds=odds, whitened=whitened)
            weights = np.full((len(vectors), 1), 1 / len(rows))
            return vectors.transposed_product(weights)[:, 0]

        # Chunks let a single large set use every thread.
        step = max(_CHUNK_ENTRIES // (self.model.n_features_in_ + len(self.model.weights_)), 256)
        tasks = [(k, span) for k, rows in enumerate(sets) for span in fixed_slices(len(rows), step)]
        means = np.zeros((len(sets), len(self.diagonal())))
        for batch in fixed_slices(len(tasks), 256):
            for (k, _), part in zip(tasks[batch], parallel_map(mean, tasks[batch]), strict=True):
                means[k] += part
        return FeatureBlocks([LazyDense.of(means)])

    def log_odds(self, X: Any) -> Array:
        if not is_sets(X):
            return super().log_odds(X)
        return np.array([self.log_odds(rows).mean() if len(rows) else 0 for rows in X])


class _SequenceScores(ScoreFunction):
    def scores(self, X: Any, *, odds: bool, whitened: bool) -> FeatureBlocks:
        if odds and not hasattr(self.model, "log_odds"):
            raise ValueError('target="log_odds" needs a model with two classes, or a ProfileHMM.')
        n_parameters = len(self.model.parameters_)
        if isinstance(X, str) or count_rows(X) * n_parameters <= _MAX_EAGER_ENTRIES:
            return FeatureBlocks([LazyDense.of(self.model._score_rows(X, whitened=whitened))])
        # Score all of X once, so that an error gives a bad sequence's index in X.
        indices = np.arange(len(self.model.score_samples(X)))
        sequences = take_rows(X, indices)

        def fill_rows(rows: Array, out: Array) -> None:
            subset = take_rows(sequences, rows)
            out[:] = self.model._score_rows(subset, whitened=whitened)

        return FeatureBlocks([LazyDense(fill_rows, indices, n_parameters)])


class _UserScores(ScoreFunction):
    """A user's model, by the protocol in docs/guide/fisher.md."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.has_information = hasattr(model, "fisher_information")

    def _gradients(self, X: Any) -> Any:
        if hasattr(self.model, "score_gradients"):
            return self.model.score_gradients(X)
        theta = np.array(self.model.parameters_, np.float64)

        def derivative(k: int) -> Array:
            step = 1e-5 * max(abs(theta[k]), 1)
            shifted = (theta + sign * step * (np.arange(len(theta)) == k) for sign in (1, -1))
            up, down = (np.asarray(self.model.with_parameters(t).score_samples(X)) for t in shifted)
            return (up - down) / (2 * step)

        return np.column_stack([derivative(k) for k in range(len(theta))])

    def _information(self, n_parameters: int | None = None) -> Array:
        information = np.asarray(self.model.fisher_information(), np.float64)
        n_parameters = n_parameters or len(np.atleast_1d(information))
        shapes = (n_parameters,), (n_parameters, n_parameters)
        if information.shape not in shapes or not np.isfinite(information).all():
            raise ValueError(
                f"fisher_information() must be finite, of shape {shapes[0]} or {shapes[1]}; "
                f"got shape {information.shape}."
            )
        return information

    def diagonal(self) -> Array:
        information = self._information()
        return information if information.ndim == 1 else information.diagonal()

    def scores(self, X: Any, *, odds: bool, whitened: bool) -> FeatureBlocks:
        if odds:
            raise ValueError('target="log_odds" needs one of djcore\'s models.')
        U = self._gradients(X)
        U = U if sparse.issparse(U) else np.array(U, np.float64)
        if U.ndim != 2 or U.shape[0] != count_rows(X) or not min(U.shape):
            raise ValueError(
                f"The model's scores must have a row for each of X's {count_rows(X)}, and a "
                f"column for each parameter; got shape {U.shape}."
            )
        matrix = checked_csr(U.copy()) if sparse.issparse(U) else None
        if not np.isfinite(U if matrix is None else matrix.values).all():
            raise ValueError("The model's scores hold NaN or infinity.")
        part: LazyMatrix = LazyDense.of(U) if matrix is None else SparseMinusRankOne.of(matrix)
        vectors = FeatureBlocks([part])
        if not whitened:
            return vectors
        information = self._information(U.shape[1])
        if information.ndim == 1:
            return vectors.scaled(columns=whitening(information))
        return vectors.matmul(inverse_root(information)[0])


def unfrozen(model: Any) -> Any:
    while isinstance(model, FrozenEstimator):
        model = model.estimator
    return model


def to_native(model: Any) -> Any:
    """djcore's equivalent of another library's fitted model; any other model as it is."""
    model = unfrozen(model)
    # By name, so that no library is imported only to be compared with.
    bases = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__}
    if ("sklearn", "GaussianMixture") in bases:
        return Mixture.from_sklearn(model)
    if ("hmmlearn", "CategoricalHMM") in bases:
        return HMM.from_hmmlearn(model)
    if ("pyhmmer", "HMM") in bases:
        return ProfileHMM.from_hmmer(model)
    return model


def score_function(model: Any, *, warn: bool = False) -> ScoreFunction:
    model = to_native(model)
    for hook, kind in (("_score_parts", _MixtureScores), ("_score_rows", _SequenceScores)):
        if hasattr(model, hook):
            check_is_fitted(model)
            # Under the squared hinge, the words' likelihood settles what the decisions leave open.
            is_log_loss = getattr(model, "loss_", "log") == "log"
            if warn and is_log_loss and getattr(model, "generative_weight_", None) == 0:
                warnings.warn(
                    "With generative_weight=0 the density is not identified, and so neither is "
                    "its Fisher kernel. Give the model a generative weight above 0.",
                    stacklevel=4,
                )
            return kind(model)
    finite_difference_api = ("parameters_", "with_parameters", "score_samples")
    if hasattr(model, "score_gradients") or all(
        hasattr(model, name) for name in finite_difference_api
    ):
        return _UserScores(model)
    raise TypeError(
        f"{type(model).__name__} is not a fitted density. Use Mixture, JointDensityClassifier, "
        "HMM or ProfileHMM, or give your model a method score_gradients(X)."
    )
