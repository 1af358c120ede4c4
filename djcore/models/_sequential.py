"""What the models of sequences share."""

import copy
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._data import WeightedRows, row_weights
from .._families import SequenceDensity, floored_log
from .._kernels import Array
from .._settings import check_count, check_rng
from .._shards import single_shard
from .._solvers import Monitor, Problem, minimize
from ..sequences import _Alphabet, _Sequences
from ..training import SequenceObjective
from ._base import IterativeEstimator

D = TypeVar("D", bound=SequenceDensity)


class SequenceModel(DensityMixin, IterativeEstimator):
    """Only `parameters_` and a few sizes are kept; every table is worked out from them."""

    alphabet: str
    n_init: int
    random_state: Any
    parameters_: Array
    _alphabet: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    def _density(self) -> SequenceDensity:
        raise NotImplementedError

    def _reader(self) -> _Alphabet:
        check_is_fitted(self)
        return _Alphabet(self._alphabet)

    @property
    def letters_(self) -> str:
        return self._reader().letters

    def _generator(self, random_state: Any) -> np.random.Generator:
        return check_rng(self.random_state if random_state is None else random_state)

    def _training_set(self, X: Any, sample_weight: Any) -> tuple[_Alphabet, _Sequences, Array]:
        alphabet = _Alphabet(self.alphabet)
        data = alphabet.read(X)
        weights = row_weights(sample_weight, len(data))
        data, weights = data.where(weights > 0), weights[weights > 0]
        if not len(data.letters):
            raise ValueError("Every training sequence is empty.")
        return alphabet, data, weights

    def _train(
        self,
        start: Callable[[np.random.Generator], D],
        prior: Callable[[D], Array],
        warm: D | None,
        data: _Sequences,
        weights: Array,
    ) -> tuple[D, Monitor]:
        n_init, rng = check_count("n_init", self.n_init), check_rng(self.random_state)
        runs, shards = [], single_shard(WeightedRows(data, weights))
        with self._thread_pool(), self._monitors() as new_monitor:
            for _ in range(1 if warm else n_init):
                density = warm or start(rng)
                objective = SequenceObjective(density, shards, prior(density))
                theta, monitor, _ = minimize(Problem(objective), density.theta.copy, new_monitor())
                # Measured from the prior's peak, so that models of different sizes compare.
                peak = objective.pseudo_counts @ floored_log(
                    density.normalize(objective.pseudo_counts)
                )
                runs.append((monitor.history[-1] + peak, density.unpack(theta), monitor))
        return min(runs, key=lambda run: run[0])[1:]

    def _adopt(self, **fitted: Any) -> Self:
        """Become fitted without training."""
        self.__dict__.update(fitted, n_iter_=0, converged_=True, history_=np.empty(0))
        return self

    def score_samples(self, X: Any) -> Array:
        """log p(sequence), summed over every path and over what ambiguity letters could be."""
        data = self._reader().read(X)
        with self._thread_pool():
            return self._density().log_prob(data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a sequence."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=row_weights(sample_weight, len(scores))))

    def with_parameters(self, theta: Any) -> Self:
        """A fitted copy whose `parameters_` are theta."""
        check_is_fitted(self)
        theta = np.array(theta, np.float64)
        if theta.shape != self.parameters_.shape:
            raise ValueError(f"theta has shape {theta.shape}, not {self.parameters_.shape}.")
        if not np.isfinite(theta).all():
            raise ValueError("theta must be finite.")
        model = copy.deepcopy(self)
        model.parameters_ = theta
        return model

    def _score_rows(self, X: Any, *, whitened: bool) -> Array:
        """d score_samples / d parameters_; `whitened` divides by the root of the expected count."""
        return self._density().scores(self._reader().read(X), whitened)

    def _information_diagonal(self) -> Array:
        """Of the information that a sequence would carry if its path were seen."""
        return self._density().information()
