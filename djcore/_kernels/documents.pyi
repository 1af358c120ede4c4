from collections.abc import Callable, Iterator

from .arrays import Array

KINDS: dict[str, int]

def take(
    iterator: Iterator[object], size: int, position: int, convert: Callable[[object, int], str]
) -> tuple[list[str], bool]: ...
def pack(
    texts: list[str],
    lowercase: bool,
    kinds: Array,
    classify: Callable[[int], int],
    normalize: Callable[[str, bool, bool], str],
) -> tuple[bytes, Array]: ...
def unpack(blob: Array, offsets: Array) -> list[str]: ...
