"""A `Vectorizer`'s fitted state, as the model file's fields."""

from typing import Any

import numpy as np

from .._fields import Fields, StateCodec, downcast
from .._linalg import indptr_from_lengths
from ._encoder import TextEncoder
from ._settings import NORMS, Settings
from ._vocabulary import PackedStrings

# What a term takes in the table that finds it, beside its own bytes.
_TERM_BYTES = 64


def _write(model: Any) -> dict[str, Any]:
    # `set_params` may have changed the arguments since the fit, and "english" may change too.
    encoder = model._fitted
    fitted_settings = encoder.settings
    return {
        "groups": [
            {"analyzer": analyzer, "shortest": low, "longest": high, "n_terms": size}
            for (analyzer, low, high), size in zip(
                fitted_settings.groups, encoder.group_sizes, strict=True
            )
        ],
        "lowercase": fitted_settings.lowercase,
        "stop_words": fitted_settings.stop_words,
        "binary": fitted_settings.binary,
        "sublinear": fitted_settings.sublinear,
        "norm": NORMS[fitted_settings.norm],
        "dtype": fitted_settings.dtype,
        "terms": encoder.terms.buffer,
        "term_lengths": downcast(np.diff(encoder.terms.offsets)),
        "idf": encoder.idf,
    }


def _read(fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
    groups, sizes = [], []
    for group in fields.children("groups"):
        analyzer = group.choice("analyzer", ("word", "char", "char_wb"))
        low = group.count("shortest", high=2**31 - 1)
        groups.append([analyzer, low, group.count("longest", low, 2**31 - 1)])
        sizes.append(group.count("n_terms", 0))
    fields.require(len(groups) in (1, 2) and 0 < sum(sizes) < 2**31, "groups")
    stop_words = fields.get("stop_words", list)
    fields.require(all(isinstance(word, str) for word in stop_words), "stop_words")
    fitted_settings = Settings(
        groups=groups,
        lowercase=fields.get("lowercase", bool),
        stop_words=stop_words,
        binary=fields.get("binary", bool),
        sublinear=fields.get("sublinear", bool),
        norm=NORMS.index(fields.choice("norm", NORMS)),
        dtype=fields.choice("dtype", ("float32", "float64", "int32", "int64")),
    )
    lengths = fields.integers("term_lengths", (sum(sizes),), 1)
    terms = fields.array("terms", (int(lengths.sum()),), "u")
    fields.reserve(_TERM_BYTES * len(lengths) + 4 * len(terms))
    strings = PackedStrings(terms, indptr_from_lengths(lengths))
    strings.check(sizes)
    terms.tobytes().decode(errors="surrogatepass")
    fields.require((terms[strings.offsets[:-1]] >> 6 != 0b10).all(), "terms", "cuts a character")
    idf = fields.floats("idf", lengths.shape, None) if fields.has("idf") else None
    fields.require(idf is None or (idf >= 0).all(), "idf", "is negative")
    encoder = TextEncoder(fitted_settings, strings, sizes, idf)
    # Building the tables finds a repeated term.
    fields.require(fields.trusted or encoder.tokenizer, "terms")
    return {"_fitted": encoder}


VECTORIZER_STATE = StateCodec("_fitted", _write, _read, ("_fitted", "vocabulary_"))
