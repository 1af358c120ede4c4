from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.utils.validation import check_is_fitted

from .._families import (
    Profiles,
    amino_acid_frequencies,
    flatten_profiles,
    floored_log,
    profile_prior,
    seed_profiles,
    substitution_odds,
)
from .._kernels import Array
from .._settings import check_count, check_number, is_auto
from .._state import PROFILE_STATE
from ..sequences import _Alphabet, _Sequences
from ._foreign import hmmer_tables
from ._sequential import SequenceModel


def _background(alphabet: _Alphabet, data: _Sequences, weights: Array) -> tuple[Array, Array]:
    """The background, and the odds that one letter replaces another in a relative."""
    if alphabet.name == "protein":
        return amino_acid_frequencies(), substitution_odds()
    counts = data.composition(weights, len(alphabet)) + 1
    background = counts / counts.sum()
    return background, 1 + np.diag(1 / background)


class ProfileHMM(SequenceModel):
    """A family of sequences as columns of letters with insertions and deletions, learnt from
    unaligned members.

    Each column has a match, an insert and a delete state. A sequence passes through the whole
    profile, between two flanks. Flanks and inserts emit the background. X is a list, array, Series
    or one-column frame of strings, of any lengths.

    Parameters
    ----------
    length : int or None, default=None
        Columns in a profile. By default each has those of the training sequence it starts from.
    n_components : int, default=1
        Profiles in the mixture. They start from sequences at evenly spaced quantiles of length.
    alphabet : str, default="protein"
        "dna", "rna", "protein" or the letters themselves, as in `djcore.sequences.encode`.
    alpha : float or "auto", default="auto"
        Pseudo-counts in a column, shared out as the background is. "auto" is 50 for proteins,
        which suits the search for remote relatives, and otherwise one for each letter.
    transition_alpha : float, default=20.0
        Pseudo-counts for leaving a state, shared out as in a typical alignment.
    sharing : float or "auto", default="auto"
        How much each profile learns from sequences that another explains better. At 0 the profiles
        divide the sequences among them, as in any mixture. At 1 each learns from all, and their
        weights are equal, which finds remote relatives better. "auto" is 1 for proteins, else 0.
    tol : float, default=1e-2
        Stop when four iterations together gain less than this log-likelihood a letter.
    max_iter : int, default=500
    n_init : int, default=1
        Starts to try. The most probable result is kept.
    warm_start : bool, default=False
        Go on from the fitted or converted model, if it has these sizes and this alphabet.
    n_jobs : int or None, default=-1
        Threads, which share out the sequences; -1 is every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    lengths_ : ndarray of shape (n_components,)
    emissions_ : list of ndarray of shape (length, letters)
        For each profile, its match states' probabilities.
    transitions_ : list of ndarray of shape (length + 1, 3, 3)
        By node, state left and state entered, in the order match, insert, delete. Node 0 is the
        beginning, and the last node's move to a match is the end.
    background_ : ndarray of shape (letters,)
        Swiss-Prot's frequencies for proteins, and otherwise those of the training set.
    letters_ : str
        The alphabet, in the order of those columns.
    parameters_ : ndarray
        The logits of the weights, then of each profile's emissions and possible transitions.
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        Minus the log-likelihood and the log prior, less a constant of the data. `sharing` blends
        in the sum of the profiles' own log-likelihoods.
    """

    _codec = PROFILE_STATE
    lengths_: Array
    background_: Array
    _mean_length: float

    def __init__(
        self,
        length: int | None = None,
        *,
        n_components: int = 1,
        alphabet: str = "protein",
        alpha: float | str = "auto",
        transition_alpha: float = 20.0,
        sharing: float | str = "auto",
        tol: float = 1e-2,
        max_iter: int = 500,
        n_init: int = 1,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.length = length
        self.n_components = n_components
        self.alphabet = alphabet
        self.alpha = alpha
        self.transition_alpha = transition_alpha
        self.sharing = sharing
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the sequences in X. y is ignored."""
        check_number("alpha", self.alpha, "[0, inf)", auto=True)
        check_number("transition_alpha", self.transition_alpha, "[0, inf)")
        check_number("sharing", self.sharing, "[0, 1]", auto=True)
        n_components = check_count("n_components", self.n_components)
        length = None if self.length is None else check_count("length", self.length)
        alphabet, data, weights = self._training_set(X, sample_weight)
        usual = 50.0 if alphabet.name == "protein" else float(len(alphabet))
        alpha = usual if is_auto(self.alpha) else float(self.alpha)
        sharing = float(alphabet.name == "protein" if is_auto(self.sharing) else self.sharing)
        background = _background(alphabet, data, weights)

        def start(rng: np.random.Generator) -> Profiles:
            seeded = seed_profiles(data, weights, n_components, length, *background, rng)
            return Profiles(seeded.theta, seeded.lengths, seeded.background, sharing)

        warm = (
            self.warm_start
            and hasattr(self, "parameters_")
            and (len(self.lengths_), self._alphabet) == (n_components, alphabet.name)
            and (length is None or (self.lengths_ == length).all())
        )
        density, monitor = self._train(
            start,
            lambda density: profile_prior(density, alpha, float(self.transition_alpha)),
            self._density(sharing) if warm else None,
            data,
            weights,
        )
        self._finish(
            monitor,
            parameters_=density.theta,
            lengths_=density.lengths,
            background_=density.background,
            _alphabet=alphabet.name,
            _mean_length=float(np.average(data.lengths, weights=weights)),
        )
        return self

    @classmethod
    def from_hmmer(cls, hmm: Any, *, flank: float | None = None) -> Self:
        """A fitted model with HMMER's match emissions, transitions and background.

        Needs pyhmmer. The whole profile is aligned once, so scores are not those of hmmsearch,
        which aligns any part of it any number of times.

        Parameters
        ----------
        hmm : pyhmmer.plan7.HMM, a list of them, or the path of a profile file
            Several become a mixture with equal weights.
        flank : float, optional
            The mean number of letters on each side of the profile, for domains inside longer
            sequences. By default the first and last insert states stay as HMMER has them.
        """
        if flank is not None:
            check_number("flank", flank, "[0, inf)")
        alphabet, background, parts = hmmer_tables(hmm, flank)
        lengths = np.array([len(part.emissions) for part in parts])
        return cls(n_components=len(parts), alphabet=alphabet)._adopt(
            parameters_=floored_log(flatten_profiles(np.full(len(parts), 1 / len(parts)), parts)),
            lengths_=lengths,
            background_=background,
            _alphabet=alphabet,
            _mean_length=float(lengths.mean() + 2 * (flank or 0)),
        )

    def _density(self, sharing: float = 0) -> Profiles:
        check_is_fitted(self)
        return Profiles(self.parameters_, self.lengths_, self.background_, sharing)

    @property
    def weights_(self) -> Array:
        return self._density().weights

    @property
    def emissions_(self) -> list[Array]:
        return [part.emissions for part in self._density().parts]

    @property
    def transitions_(self) -> list[Array]:
        return [part.transitions for part in self._density().parts]

    def _joint(self, data: _Sequences) -> Array:
        with self._thread_pool():
            return self._density().joint(data)

    def log_odds(self, X: Any) -> Array:
        """`score_samples` less the log-probability of the sequence as background letters.

        The background's length is geometric, with the mean of the training sequences. Rank by
        this: `score_samples` mostly tells short sequences from long ones.
        """
        data, mean = self._reader().read(X), self._mean_length
        log_length = -np.log1p(mean) - data.lengths * np.log1p(1 / mean)
        return logsumexp(self._joint(data), axis=1) - log_length

    def component_proba(self, X: Any) -> Array:
        """p(profile | sequence), of shape (sequences, n_components)."""
        return softmax(self._joint(self._reader().read(X)), axis=1)

    def predict(self, X: Any) -> Array:
        """The likeliest profile of each sequence."""
        return self._joint(self._reader().read(X)).argmax(axis=1)

    def viterbi(self, X: Any) -> tuple[list[str], Array, Array]:
        """Each sequence's likeliest path, log p(path, sequence), and the profile it runs through.

        A path has an M for a letter in a column, an I for a letter outside the columns, and a D
        for a column with no letter.
        """
        data, density = self._reader().read(X), self._density()
        with self._thread_pool():
            paths, odds, components = zip(*density.viterbi(data), strict=True)
        return list(paths), np.array(odds) + density.log_background(data), np.array(components)

    def sample(self, n: int = 1, *, random_state: Any = None) -> tuple[list[str], Array]:
        """Draw sequences, and tell which profile gave each."""
        data, components = self._density().sample(
            check_count("n", n), self._generator(random_state)
        )
        return self._reader().write(data), components
