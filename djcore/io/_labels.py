"""Rows with several labels."""

from .._kernels import Array
from ._chunks import Chunk, objects
from ._data import as_tuple
from ._values import canonical, categories, strings


def row_labels(chunk: Chunk, cells: Array) -> Array:
    """(n_rows,) None, a label, or a tuple of two or more different labels."""
    if list not in set(map(type, cells.tolist())):
        return categories(chunk, cells)
    rows = [tuple(cell) if type(cell) is list else as_tuple(cell) for cell in cells.tolist()]
    found = {}
    for row in set(rows):
        labels = tuple(dict.fromkeys(filter(None, map(canonical, strings(objects(row))))))
        found[row] = labels if len(labels) > 1 else labels[0] if labels else None
    return objects([found[row] for row in rows])
