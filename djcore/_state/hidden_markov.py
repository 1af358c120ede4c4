"""The fitted state of a `HiddenMarkov` source, and the fields that it shares with an `HMM`."""

from __future__ import annotations

from typing import Any

from .. import _families as families
from .. import _inference as inference
from .._fields import Fields, downcast
from .._inference import Columns
from .._kernels import Array
from ..sequences import _Alphabet


def write_markov(n_states: int, lengths: Array, shares: Array) -> dict[str, Any]:
    return {"n_states": int(n_states), "lengths": downcast(lengths), "length_shares": shares}


def read_markov(fields: Fields) -> tuple[int, Array, Array]:
    """The number of states, the training sequences' lengths, and the share of each."""
    n_states = fields.count("n_states", high=families.MAX_STATES)
    lengths = fields.integers("lengths", (None,), high=2**53)
    shares = fields.floats("length_shares", lengths.shape)
    fields.require((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6, "length_shares")
    return n_states, lengths, shares


def read_sequence_encoder(fields: Fields, _: Any, columns: Columns) -> Any:
    fields.require(columns.size == 1, "columns", "is not one column")
    fields.require("labels" not in fields, "labels")
    return inference.SequenceEncoder(columns, _Alphabet(fields.get("alphabet", str))), 1


def write_hidden_markov(source: Any) -> dict[str, Any]:
    pooled = source.family.pooled
    return {
        "alphabet": source.encoder.alphabet.name,
        **write_markov(len(pooled.start), pooled.lengths, pooled.length_weights),
        "base": pooled.theta,
        "theta": source.theta.reshape(-1, source.family.n_components),
    }


def read_hidden_markov(fields: Fields, encoder: Any, _: Any, n_components: int) -> Any:
    (n_states, *lengths), n_letters = read_markov(fields), len(encoder.alphabet)
    logits = fields.floats("base", (n_states * (1 + n_states + n_letters),))
    theta = fields.floats("theta", (len(logits), n_components))
    fields.require(max(abs(logits).max(), abs(theta).max()) < 1e300, "theta", "gives no density")
    # Each HMM pads its tables to whole vectors.
    fields.reserve((n_components + 1) * 64 * (n_states + 8) * (n_states + n_letters + 8))
    pooled = families.Markov(logits, n_states, n_letters, *lengths)
    return families.HiddenMarkovFamily(pooled, n_components), theta.ravel()
