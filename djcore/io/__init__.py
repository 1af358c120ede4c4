"""Reads data files as people save them. docs/files.md has the rules."""

from ._data import Data, Schema
from ._errors import DataError, DataWarning
from ._options import FORMATS
from ._read import read, read_batches

__all__ = ["FORMATS", "Data", "DataError", "DataWarning", "Schema", "read", "read_batches"]
