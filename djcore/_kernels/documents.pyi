from collections.abc import Callable, Iterator

from .arrays import Array

KINDS: dict[str, int]

def take(
    iterator: Iterator[object], size: int, position: int, convert: Callable[[object, int], str]
) -> tuple[list[str], bool]:
    """The next strings, of about `size` characters, and whether there may be more. `convert(item,
    position)` makes a string of anything else, or raises."""

def pack(
    texts: list[str],
    lowercase: bool,
    kinds: Array,
    classify: Callable[[int], int],
    normalize: Callable[[str, bool, bool], str],
) -> tuple[bytes, Array]:
    """The normalised texts end to end, and where each ends. `classify(code)` fills kinds
    (n_code_points,) on first sight. `normalize(text, lowercase, has_variants)` is called only for
    texts that may need it."""

def unpack(blob: Array, offsets: Array) -> list[str]:
    """The strings between the offsets (n + 1,)."""
