from .arrays import Array

def split_cells(
    text: bytes, delimiter: int, quotes: bool | None, width: int
) -> tuple[list[Array], Array, int, int]:
    """The columns, the line on which each record starts, and the lines and bytes that were read.

    A column of short cells is UTF-8 of a fixed width, in whole words of which the last byte is
    zero. Any other holds strings. It skips empty lines. It stops before a record of another width,
    of blank cells, or with a stray quote; and before any quoted cell if `quotes` is None.
    """

def parse_bytes(cells: Array, decimal: int, out: Array) -> None:
    """Fixed-width cells as (n, n_words) uint64. Each gives NaN unless it is like -0.5 or 2e+10."""

def parse_objects(cells: Array, decimal: int, out: Array) -> None:
    """The same for (n,) objects, of which numbers stay as they are."""

def decode_bytes(cells: Array) -> list[str]:
    """Fixed-width cells as strings."""

def factorize_bytes(cells: Array, codes: Array) -> list[str]:
    """The distinct cells in order, with each cell's position among them in `codes` (n,)."""

def factorize_objects(cells: Array, codes: Array) -> list[str] | None:
    """The same, with None as a value. None if a cell is neither that nor a string."""
