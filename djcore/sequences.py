"""Encodes strings of letters as integers."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ._errors import RowError
from ._kernels import Array, threads
from ._lazy import issparse
from ._linalg import indptr_from_lengths
from ._shards import refuse_dask

__all__ = ["encode"]

# The letters, other spellings of them, and the letters that mean "not known".
_NAMED_ALPHABETS = {
    "dna": ("ACGT", {"U": "T"}, "BDHKMNRSVWXY"),
    "rna": ("ACGU", {"T": "U"}, "BDHKMNRSVWXY"),
    "protein": ("ACDEFGHIKLMNPQRSTVWY", {}, "BJOUXZ"),
}


def _code_points(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode("ascii"), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@dataclass(frozen=True)
class _Sequences:
    """Encoded sequences, end to end: sequence i is `letters[offsets[i]:offsets[i + 1]]`.

    `letters` is int32 (total_length,), where the alphabet's size codes an unknown letter.
    `offsets` is int64 (n_sequences + 1,), like a CSR `indptr`.
    """

    letters: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, i: int) -> Array:
        return self.letters[self.offsets[i] : self.offsets[i + 1]]

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @classmethod
    def of(cls, letters: Array, lengths: Any) -> Self:
        """From the codes of all sequences end to end, and each one's length."""
        return cls(letters.astype(np.int32, copy=False), indptr_from_lengths(lengths))

    def where(self, kept: Array) -> Self:
        """The sequences that a mask (n_sequences,) selects."""
        if kept.all():
            return self
        return self.of(self.letters[np.repeat(kept, self.lengths)], self.lengths[kept])

    def take(self, rows: Array | slice) -> Self:
        """The sequences at these positions."""
        lengths = self.lengths[rows]
        offsets = indptr_from_lengths(lengths)
        shifts = np.repeat(self.offsets[:-1][rows] - offsets[:-1], lengths)
        return type(self)(self.letters[shifts + np.arange(len(shifts))], offsets)

    def n_known(self, n_letters: int) -> Array:
        """How many of each sequence's letters are not unknown: (n_sequences,)."""
        unknown = np.flatnonzero(self.letters == n_letters)
        return self.lengths - np.diff(np.searchsorted(unknown, self.offsets))

    def offsets_of(self, rows: slice) -> Array:
        """The offsets in `letters` of a range of sequences, with the last one's end."""
        return self.offsets[rows.start : rows.stop + 1]

    def split(self, values: Any) -> list[Any]:
        """Split values of length total_length into one slice per sequence."""
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def chunks(self, letter_ns: float, sequence_ns: float) -> list[slice]:
        """Ranges of sequences of about equal cost, given nanoseconds per letter and sequence."""
        cost = self.offsets * letter_ns + np.arange(len(self.offsets)) * sequence_ns
        targets = np.linspace(0, cost[-1], threads.n_chunks(cost[-1]) + 1)[1:-1]
        splits = np.searchsorted((cost[:-1] + cost[1:]) / 2, targets)
        return threads.slices([0, *splits.tolist(), len(self)])

    def composition(self, weights: Array, n_letters: int) -> Array:
        """Each letter's count (n_letters,), with `weights` (n_sequences,)."""
        return np.bincount(self.letters, np.repeat(weights, self.lengths), n_letters + 1)[:-1]


def _as_strings(X: Any) -> list[str]:
    refuse_dask(X)
    if isinstance(X, str | bytes):
        raise TypeError("X must be a list of sequences, not one string: put it in a list.")
    if isinstance(X, Mapping | Set) or issparse(X) or not isinstance(X, Iterable):
        raise TypeError(f"X must be a list, array or column of strings; got {type(X).__name__}.")
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.ndim == 0 or X.shape[1:] not in ((), (1,)):
            raise ValueError(f"X must have one column, of strings; its shape is {X.shape}.")
        X = X.ravel().tolist()
    strings = list(X)
    for i, string in enumerate(strings):
        if isinstance(string, bytes):
            strings[i] = string.decode("utf-8", "replace")
        elif not isinstance(string, str):
            raise TypeError(f"Sequence {i} must be a string; got {string!r:.60}.")
    if not strings:
        raise ValueError("X has no sequences.")
    return strings


class _Alphabet:
    """Converts between strings and codes: "dna", "rna", "protein", or the letters given."""

    def __init__(self, alphabet: Any) -> None:
        if isinstance(alphabet, list | tuple) and all(
            isinstance(letter, str) and len(letter) == 1 for letter in alphabet
        ):
            alphabet = "".join(alphabet)
        if not isinstance(alphabet, str) or not alphabet:
            raise ValueError(
                f"alphabet must be 'dna', 'rna', 'protein' or some letters; got {alphabet!r}."
            )
        self.name = alphabet.lower() if alphabet.lower() in _NAMED_ALPHABETS else alphabet
        self.letters, spellings, unknown = _NAMED_ALPHABETS.get(self.name, (alphabet, {}, ""))
        if len(set(self.letters)) < len(self.letters):
            raise ValueError(
                f"alphabet must be 'dna', 'rna', 'protein' or distinct letters; got {alphabet!r}."
            )
        codes = {letter: code for code, letter in enumerate(self.letters)}
        codes |= {other: codes[letter] for other, letter in spellings.items()}
        codes |= dict.fromkeys(unknown, len(self))
        # The other case reads the same, unless it is itself in the alphabet.
        self._codes = {c.swapcase(): k for c, k in codes.items() if len(c.swapcase()) == 1} | codes

    def __len__(self) -> int:
        return len(self.letters)

    def read(self, X: Any) -> _Sequences:
        """Encode a column of strings. A letter outside the alphabet raises `RowError`."""
        strings = _as_strings(X)
        if "*" not in self._codes:
            strings = [string.removesuffix("*") for string in strings]
        code_points, known = _code_points("".join(strings)), [ord(letter) for letter in self._codes]
        table = np.full(max(*known, int(code_points.max(initial=0))) + 1, -1, np.int32)
        table[known] = list(self._codes.values())
        sequences = _Sequences.of(table[code_points], [len(string) for string in strings])
        if sequences.letters.min(initial=0) < 0:
            at = sequences.letters.argmin()
            row = int(np.searchsorted(sequences.offsets, at, side="right")) - 1
            position = at - sequences.offsets[row]
            found = f"has {strings[row][position]!r} at position {position}"
            problem = f"which is not in the alphabet {self.name!r:.60}."
            raise RowError(
                f"Sequence {row} {found} (both count from 0), {problem}",
                row,
                f"the sequence {found} (from 0), {problem}",
            )
        return sequences

    def write(self, sequences: _Sequences) -> list[str]:
        """Decode sequences that have no unknown letter."""
        code_points = _code_points(self.letters).astype("<u4")[sequences.letters]
        return sequences.split(code_points.tobytes().decode("utf-32-le", "surrogatepass"))


def encode(strings: Any, alphabet: str = "dna") -> Array:
    """Sequences of one length as a table of codes, for a `Categorical` source.

    Case does not matter, and a final ``*`` is dropped.

    Parameters
    ----------
    strings : list, array, Series or one-column frame of str
    alphabet : str, default="dna"
        "dna" (ACGT, with U read as T), "rna" (ACGU, with T read as U), "protein"
        (ACDEFGHIKLMNPQRSTVWY), or the letters themselves.

    Returns
    -------
    ndarray of shape (sequences, length)
        Each letter's place in the alphabet, or NaN for an ambiguity letter such as N.
    """
    parsed = _Alphabet(alphabet)
    sequences = parsed.read(strings)
    lengths = sequences.lengths
    if (lengths != lengths[0]).any():
        row = int((lengths != lengths[0]).argmax())
        raise ValueError(
            f"encode needs sequences of one length, but sequence 0 has {lengths[0]} letters and "
            f"sequence {row} has {lengths[row]}. HMM and ProfileHMM take any lengths."
        )
    values = np.append(np.arange(len(parsed)), np.nan)
    return values[sequences.letters].reshape(len(sequences), lengths[0])
