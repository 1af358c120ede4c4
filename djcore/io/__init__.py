"""Reads data files as people save them (docs/guide/files.md), and keeps models
(docs/reference/model-file.md)."""

from .._errors import DataError, DataWarning
from .._store import load, read_metadata, save
from ._chunks import drained, objects
from ._data import Data, Schema, blank_schema, is_schema
from ._joining import concat_batches, data_bytes, text_bytes
from ._names import fold
from ._partitions import InputFile, ReadPlan
from ._read import read, read_batches, sized_batches
from ._values import canonical, loose_spelling, strings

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
