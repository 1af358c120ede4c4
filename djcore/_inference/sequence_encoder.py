"""From a column of strings to encoded sequences."""

from dataclasses import dataclass

from .._data import Dataset
from .._errors import RowError
from ..sequences import _Alphabet, _Sequences
from .encoders import Encoder


@dataclass(eq=False)
class SequenceEncoder(Encoder):
    """One column. A missing cell is an empty sequence."""

    alphabet: _Alphabet

    def encode(self, dataset: Dataset) -> _Sequences:
        position = int(self.columns.positions[0])
        strings = dataset.strings(position)
        try:
            return self.alphabet.read(strings)
        except RowError as error:
            # These rows may be a part of the caller's.
            row = dataset.row_number(error.row)
            message = f"In row {row} of {dataset.label(position)}, {error.cause}"
            raise RowError(message, row, error.cause) from None
