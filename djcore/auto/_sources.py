"""Chooses the sources for each kind of data, by its values and not by its format."""

from typing import Any, NamedTuple

import numpy as np

from .._data import as_dataset
from .._errors import DataError
from .._kernels import Array, ThreadPool
from .._lazy import issparse
from ..io import Data
from ..sequences import _NAMED_ALPHABETS, encode
from ..sources import Categorical, Embedding, Gaussian, Multinomial, Source, Text, infer_sources
from ..text import Vectorizer

# Up to this many columns of numbers each get their own inferred source.
_MAX_NARROW_FEATURES = 50
_MAX_TIED_FEATURES = 1000


class SourceChoice(NamedTuple):
    sources: Any
    #: For the user, such as "counts or intensities".
    description: str
    alphabet: str | None = None
    dense: bool = False


def infer_alphabet(sequences: list[str]) -> str:
    """The name "dna" or "protein" if the letters fit, and otherwise the letters themselves."""
    letters = "".join(sequence.removesuffix("*") for sequence in sequences)
    seen = set(letters)
    for name in ("dna", "protein"):
        standard, spellings, unknown = _NAMED_ALPHABETS[name]
        common = sum(map(letters.count, (*standard, *spellings, "N")))
        if seen <= {*standard, *spellings, *unknown} and common >= 0.8 * len(letters):
            return name
    return "".join(sorted(seen))


def _positions_matter(codes: Array, y: Array | None) -> bool:
    """A chi-squared test of whether a class's letters depend on their position."""
    labels = np.full(len(codes), "") if y is None else y.astype(str)
    classes, counts = np.unique(labels, return_counts=True)
    excess = total_dof = 0.0
    for label in classes[np.argsort(-counts, kind="stable")[:20]]:
        rows = codes[labels == label][:2000]
        table = np.array([(rows == code).sum(axis=0) for code in np.unique(rows[rows >= 0])])
        if len(table) > 1:
            table = table[:, table.any(axis=0)]
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            dof = (len(table) - 1) * (table.shape[1] - 1)
            excess += ((table - expected) ** 2 / expected).sum() - dof
            total_dof += dof
    return excess > 4 * np.sqrt(2 * total_dof)


def sequence_sources(data: Data, alphabet: str, kmers: int | None) -> SourceChoice:
    """A categorical source if the sequences are aligned, and otherwise k-mer counts."""
    kind = {"dna": "DNA", "rna": "RNA"}.get(
        alphabet, "protein" if alphabet in _NAMED_ALPHABETS else "letter"
    )
    lengths = {len(sequence.removesuffix("*")) for sequence in data.X}
    if not kmers and len(lengths) == 1:
        codes = encode(data.X, alphabet)
        if kmers == 0 or _positions_matter(codes, None if data.multilabel else data.y):
            return SourceChoice(Categorical(), f"aligned {kind} sequences, by position", alphabet)
    elif kmers == 0:
        raise ValueError("--kmers 0 needs sequences of one length.")
    n_letters = len(_NAMED_ALPHABETS[alphabet][0] if alphabet in _NAMED_ALPHABETS else alphabet)
    # The longest k-mers of which there are at most ten thousand.
    k = kmers or int(np.clip(np.log(10_000) // np.log(max(n_letters, 2)), 1, 8))
    vectorizer = Vectorizer(analyzer="char", ngram_range=(1, k))
    description = f"{kind} sequences, as k-mers of 1 to {k} letters"
    return SourceChoice(Text(vectorizer=vectorizer), description)


def column_sources(data: Data, text: dict[str, Any]) -> SourceChoice:
    """The sources for text, a table or a matrix. `text` holds arguments of the `Vectorizer`."""
    if data.kind == "text":
        return SourceChoice(Text(vectorizer=Vectorizer(**text) if text else None), "text")
    n_samples = data._drawn_from or len(data)
    types = {kind for _, kind in data.schema["columns"]}
    if types <= {"number"} and data.X.shape[1] > _MAX_NARROW_FEATURES:
        return _wide_sources(data.X.to_numpy() if data.kind == "table" else data.X, n_samples)
    if data.kind == "matrix":
        X = data.X.toarray() if issparse(data.X) else data.X
        return SourceChoice(_infer(X, n_samples), "measurements, column by column", dense=True)
    others = data.X.drop(columns=data.text_columns)
    sources = _infer(others, n_samples, not data.text_columns) if others.shape[1] else []
    sources += [Text([name], Vectorizer(**text) if text else None) for name in data.text_columns]
    return SourceChoice(sources, "a table, column by column")


def with_embeddings(choice: SourceChoice, data: Data, encoder: Any) -> SourceChoice:
    """With an `Embedding` of each column of text."""
    sources = choice.sources if isinstance(choice.sources, list) else [choice.sources]
    texts = [source for source in sources if isinstance(source, Text)]
    if not (texts and data.text_columns):
        raise DataError(f"{', '.join(data._files)}: --embed needs a column of text; see --text.")
    sources = [*sources, *(Embedding(text.columns, encoder) for text in texts)]
    return choice._replace(sources=sources, description=f"{choice.description}, with embeddings")


def _infer(X: Any, n_samples: int, alone: bool = True) -> list[Source]:
    """As `infer_sources` on `n_samples` rows, of which X is a sample."""
    with ThreadPool():
        # Whole weights add up exactly, and the rules have thresholds.
        weights = np.diff(n_samples * np.arange(len(X) + 1) // len(X)).astype(np.float64)
        return infer_sources(as_dataset(X), weights, alone=alone)


def _wide_sources(X: Any, n_total: int) -> SourceChoice:
    values = X.data if issparse(X) else X
    n_features, n_entries = X.shape[1], X.shape[0] * X.shape[1]
    if np.count_nonzero(values > 0) / n_entries <= 0.6 and not (values < 0).any():
        return SourceChoice(Multinomial(), "counts or intensities")
    is_dense = np.count_nonzero(values) / n_entries > 0.1 and not np.isnan(values).any()
    tied = is_dense and n_features <= min(_MAX_TIED_FEATURES, n_total / 2)
    return SourceChoice(Gaussian(covariance="tied" if tied else "diag"), "real numbers", dense=tied)
