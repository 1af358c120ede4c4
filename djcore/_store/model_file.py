"""Saves and loads models. docs/reference/model-file.md has the format."""

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._fields import UnstorableError
from .._inference import FittedModel
from . import archive
from .kinds import WITH_FITTED_MODEL, kind_name
from .values import ArraySource, FittedModelReader, ValueReader, ValueWriter


def save(
    model: Any,
    path: str | os.PathLike[str],
    *,
    compact: bool = False,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write an estimator to a file that every later release can load.

    The file is a zip of JSON and arrays, with no pickle. It replaces `path` only once it is whole.

    Parameters
    ----------
    model : one of djcore's estimators, or a `Pipeline` of them, fitted or not
    path : str or path
    compact : bool, default=False
        Round a `JointDensityClassifier`'s word weights, for a much smaller file. The loaded model
        predicts and explains almost as before, but has no density to score or sample from.
    metadata : dict, optional
        Anything that JSON can hold. `read_metadata` gives it back.

    Raises
    ------
    TypeError
        If the model holds something that only a pickle could, such as a class of your own.
    """
    from .. import __version__
    from .._atomic import atomic_write
    from .compact import compacted

    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first, and then the path.")
    header = {"format": archive.FORMAT, "version": archive.VERSION, "djcore": __version__}
    header_text = _to_json({**header, "metadata": _checked_metadata(metadata)})
    writer = ValueWriter()
    try:
        if not kind_name(model):
            raise UnstorableError(f"a {type(model).__name__}")
        text = _to_json(writer.write(compacted(model) if compact else model))
    except UnstorableError as error:
        raise TypeError(
            f"Cannot save {error}. A model file holds only djcore's own estimators and plain "
            "data, since loading it must run no code. For anything else, use pickle."
        ) from None
    # Read it back, so that a file that would not load is never written.
    try:
        with np.errstate(all="ignore"):
            ValueReader(writer).read(json.loads(text))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot save this {type(model).__name__}: {error}.") from error
    for message in dict.fromkeys(writer.warnings):
        warnings.warn(message, stacklevel=2)
    with atomic_write(path) as file:
        archive.write(file, header_text, text, writer.arrays, compress_all=compact)


def load(path: str | os.PathLike[str], *, max_memory: int | str | None = None) -> Any:
    """Read what `save` wrote. Nothing in the file is run, and all of it is checked.

    Parameters
    ----------
    path : str or path
    max_memory : int or str, optional
        The bytes that loading may take, such as "2G". The default is the machine's memory.

    Raises
    ------
    DataError
        A ValueError, if the file is cut off, damaged, too large or from a newer release.
    """
    with archive.open_archive(path, max_memory) as file, np.errstate(all="ignore"):
        model = ValueReader(file).read(file.model())
        if not kind_name(model):
            raise ValueError("it holds no estimator")
        return model


def read_for_prediction(root: Any, arrays: ArraySource) -> Any:
    """The `FittedModel`, which needs no estimator, from a file's description of the model.

    For an estimator that has none, such as a pipeline, it gives what `load` does.
    """
    kind = root.get("kind") if isinstance(root, dict) and root.get("fitted") else None
    reader = FittedModelReader if kind in [*WITH_FITTED_MODEL] else ValueReader
    if reader is FittedModelReader and isinstance(root["fitted"], dict):
        # These are for `partial_fit`, and as large as the weights.
        unused = "stream", "first_rows"
        root = root | {"fitted": {k: v for k, v in root["fitted"].items() if k not in unused}}
    with np.errstate(all="ignore"):
        model = reader(arrays).read(root)
    if not (isinstance(model, FittedModel) or kind_name(model)):
        raise ValueError("it holds no estimator")
    return model


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `metadata` that a model was saved with, or an empty dict. The model is not read."""
    with archive.open_archive(path, None) as file:
        return file.metadata


def _to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def _checked_metadata(metadata: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if not isinstance(value, np.generic | np.ndarray):
            raise TypeError(f"it has a {type(value).__name__}")
        return value.tolist()

    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"metadata must be a dict; got {type(metadata).__name__}.")
    try:
        text = json.dumps(dict(metadata or {}), allow_nan=False, default=plain)
        return dict(json.loads(text, object_pairs_hook=archive.unique_keys))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"metadata must be what JSON can hold, but {error}.") from None
