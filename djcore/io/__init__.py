"""Reads data files as people save them (docs/files.md), and keeps models (docs/model-file.md)."""

from ._data import Data, Schema
from ._errors import DataError, DataWarning
from ._model_file import load, read_metadata, save
from ._read import read, read_batches

__all__ = [
    "Data",
    "DataError",
    "DataWarning",
    "Schema",
    "load",
    "read",
    "read_batches",
    "read_metadata",
    "save",
]
