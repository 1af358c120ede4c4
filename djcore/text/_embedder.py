"""From texts to sentence vectors: in batches, and each distinct text once in a fit."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np

from .._kernels import Array
from .._progress import progress_bar

_BATCH_SIZE = 256
# A pretrained model sorts a batch by length, and shares it among the threads.
_PRETRAINED_BATCH_SIZE = 1024
# Vectors are kept up to this many bytes, beside those of training rows that are in memory anyway.
# A pretrained model's outlive the fit, for an outer loop of folds.
_MAX_KEPT_BYTES = 1 << 28


class ModelVersion(NamedTuple):
    """A pretrained model, exactly as training found it."""

    name: str
    #: Its commit on the Hugging Face Hub. None for a folder.
    revision: str | None
    #: A folder's absolute path. None for a model of the Hub.
    folder: str | None
    #: SHA-256 of the files that decide its vectors.
    fingerprint: str


class _VectorCache(dict[str, Array]):
    """Vectors by text. Unlike a plain dict, it can be referred to weakly."""

    n_bytes = 0

    @property
    def is_full(self) -> bool:
        return self.n_bytes > _MAX_KEPT_BYTES


_caches: WeakValueDictionary[Any, _VectorCache] = WeakValueDictionary()
_kept: list[_VectorCache] = []


@dataclass(frozen=True, eq=False)
class Embedder:
    #: A function, or an object with `encode`. None for a pretrained model.
    function: Any
    version: ModelVersion | None = None

    @classmethod
    def of(cls, encoder: Any) -> Self:
        """From `Embedding`'s argument."""
        if isinstance(encoder, str | os.PathLike):
            from ._pretrained import find_version

            return cls(None, find_version(os.path.expanduser(os.fspath(encoder))))
        if isinstance(encoder, type) or not (callable(encoder) or hasattr(encoder, "encode")):
            raise TypeError(
                "encoder must be a function from a list of strings to an array, an object with "
                f"encode(), or a model's name or folder; got {encoder!r:.80}."
            )
        return cls(encoder)

    @property
    def _key(self) -> Any:
        return id(self.function) if self.version is None else self.version.fingerprint

    @contextmanager
    def caching(self) -> Iterator[None]:
        """Keep the vectors for this long. A function's go at the end, since it may then change."""
        cache = _caches.setdefault(self._key, _VectorCache())
        yield
        if self.version is not None:
            _kept[:] = [] if cache.is_full else [cache]

    def embed(self, texts: list[str], *, store: bool = False) -> list[Array | None]:
        """Each text's vector, or None for a blank text. `store` keeps them past the limit."""
        if self.version is None:
            encode, size = getattr(self.function, "encode", self.function), _BATCH_SIZE
        else:
            from ._pretrained import open_version

            encode, size = open_version(self.version).encode, _PRETRAINED_BATCH_SIZE
        cache = _caches.get(self._key, _VectorCache())
        found = {} if cache.is_full and not store else cache
        new = [text for text in dict.fromkeys(texts) if text not in cache and text.strip()]
        # Texts of like length need less padding.
        new.sort(key=len, reverse=True)
        with progress_bar(len(new), "Encoding", " texts") as advance:
            for first in range(0, len(new), size):
                batch = new[first : first + size]
                vectors = _checked(encode(list(batch)), len(batch))
                found.update(zip(batch, vectors, strict=True))
                cache.n_bytes += vectors.nbytes + sum(map(len, batch))
                advance(len(batch))
        return [found.get(text, cache.get(text)) for text in texts]


def _checked(result: Any, n_texts: int) -> Array:
    """A copy, since an encoder may use its buffer again."""
    try:
        vectors = np.array(result, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The encoder must return an array of numbers: {error}") from None
    if vectors.ndim != 2 or len(vectors) != n_texts or not vectors.size:
        raise ValueError(
            f"The encoder must return a row for each text, but gave the shape {vectors.shape} for "
            f"{n_texts} text(s)."
        )
    if not np.isfinite(vectors).all():
        raise ValueError("The encoder returned NaN or infinity.")
    return vectors
