from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._families import Markov, check_states, length_shares, markov_logits, random_markov_logits
from .._kernels import Array
from .._settings import check_count, check_number
from .._state import HMM_STATE
from ..sequences import _Alphabet
from ._foreign import hmmlearn_tables
from ._sequential import SequenceModel


class HMM(SequenceModel):
    """A hidden Markov model of strings, fitted by Baum-Welch. Its density is given the length.

    X is a list, array, Series or one-column frame of strings, of any lengths.

    Parameters
    ----------
    n_states : int, default=2
    alphabet : str, default="dna"
        "dna", "rna", "protein" or the letters themselves, as in `djcore.sequences.encode`.
    alpha : float, default=0.1
        Pseudo-counts for each start, transition and emission.
    tol : float, default=1e-5
        Stop when four iterations together gain less than this log-likelihood a letter.
    max_iter : int, default=1000
    n_init : int, default=1
        Random starts to try. The most probable result is kept.
    warm_start : bool, default=False
        Go on from the fitted or converted model, if it has these states and this alphabet.
    n_jobs : int or None, default=-1
        Threads, which share out the sequences; -1 is every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    start_ : ndarray of shape (n_states,)
    transitions_ : ndarray of shape (n_states, n_states)
        From the row's state to the column's.
    emissions_ : ndarray of shape (n_states, letters)
    letters_ : str
        The alphabet, in the order of those columns.
    parameters_ : ndarray
        The logits of those three tables, row after row.
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        Minus the log-likelihood and the log prior.
    """

    _codec = HMM_STATE
    _n_states: int
    _lengths: Array
    _length_shares: Array

    def __init__(
        self,
        n_states: int = 2,
        *,
        alphabet: str = "dna",
        alpha: float = 0.1,
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_init: int = 1,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.alphabet = alphabet
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the sequences in X. y is ignored."""
        check_number("alpha", self.alpha, "[0, inf)")
        n_states = check_states(self.n_states)
        alphabet, data, weights = self._training_set(X, sample_weight)
        lengths, shares = length_shares(data.lengths, weights)

        def start(rng: np.random.Generator) -> Markov:
            theta = random_markov_logits(n_states, data.composition(weights, len(alphabet)), rng)
            return Markov(theta, n_states, len(alphabet), lengths, shares)

        fitted = self.warm_start and hasattr(self, "parameters_")
        warm = fitted and (self._n_states, self._alphabet) == (n_states, alphabet.name)
        density, monitor = self._train(
            start,
            lambda density: np.full(len(density.p), float(self.alpha)),
            self._density() if warm else None,
            data,
            weights,
        )
        self._finish(
            monitor,
            parameters_=density.theta,
            _alphabet=alphabet.name,
            _n_states=n_states,
            _lengths=lengths,
            _length_shares=shares,
        )
        return self

    @classmethod
    def from_hmmlearn(cls, model: Any, alphabet: str = "dna", *, length: int = 100) -> Self:
        """A fitted model with the probabilities of an hmmlearn `CategoricalHMM`.

        Its symbol k is the alphabet's letter k. `length` is that of a typical sequence, for
        `sample` and for the Fisher information.
        """
        letters = _Alphabet(alphabet)
        start, transitions, emissions = hmmlearn_tables(model, letters)
        return cls(check_states(len(start)), alphabet=alphabet)._adopt(
            parameters_=markov_logits(start, transitions, emissions),
            _alphabet=letters.name,
            _n_states=len(start),
            _lengths=np.array([check_count("length", length)]),
            _length_shares=np.ones(1),
        )

    def _density(self) -> Markov:
        n_letters = len(self._reader())
        return Markov(
            self.parameters_, self._n_states, n_letters, self._lengths, self._length_shares
        )

    @property
    def start_(self) -> Array:
        return self._density().start

    @property
    def transitions_(self) -> Array:
        return self._density().transitions

    @property
    def emissions_(self) -> Array:
        return self._density().emissions

    def viterbi(self, X: Any) -> tuple[list[Array], Array]:
        """Each sequence's likeliest path, as a state for each letter, and log p(path, sequence)."""
        data = self._reader().read(X)
        with self._thread_pool():
            states, log_probs = self._density().viterbi(data)
        return data.split(states), log_probs

    def state_proba(self, X: Any) -> list[Array]:
        """For each sequence, p(state | sequence), of shape (letters, n_states)."""
        data = self._reader().read(X)
        with self._thread_pool():
            return data.split(self._density().posteriors(data))

    def sample(
        self, n: int = 1, *, length: int | None = None, random_state: Any = None
    ) -> tuple[list[str], list[Array]]:
        """Draw sequences and their paths. By default their lengths are those seen in training."""
        check_is_fitted(self)
        n, rng = check_count("n", n), self._generator(random_state)
        if length is None:
            lengths = rng.choice(self._lengths, n, p=self._length_shares)
        else:
            lengths = np.full(n, check_count("length", length))
        data, states = self._density().sample(lengths, rng)
        return self._reader().write(data), data.split(states)
