from .arrays import Array

def split_cells(
    text: bytes, delimiter: int, quotes: bool | None, cells: Array, lines: Array
) -> tuple[int, int]:
    """Fills `cells` (width, capacity) with the records of UTF-8 text, and `lines` (capacity,) with
    the line on which each starts. Returns the numbers of records and of lines that were read.

    It skips empty lines. It stops before a record of another width, of blank cells, or with a stray
    quote; and before any quoted cell if `quotes` is None.
    """

def parse_floats(cells: Array, decimal: int, out: Array) -> None:
    """Objects (n,) as float64 (n,). A string gives NaN unless it is like 7, -0.5 or 1.5e+10."""

def factorize(cells: Array, codes: Array) -> list[str | None] | None:
    """The distinct cells in order, with each cell's position among them in `codes` (n,).

    None if a cell is neither a string nor None.
    """
