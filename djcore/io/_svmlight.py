"""svmlight and LIBSVM files.

scikit-learn's reader gives no line numbers, needs every row to have a number for a label, and
cannot stream.
"""

import re
from collections.abc import Iterator

import numpy as np

from .._errors import plural, quoted, warn
from .._kernels import Array
from .._lazy import sparse
from ._chunks import Chunk, FileState, objects
from ._lines import LineReader

_PAIR = r"[0-9]++:[^\s:_]++"
_PAIRS = re.compile(rf"(?:{_PAIR}\s*+)*")
_START = re.compile(r"\s*+([^\s:]++(?!:)(?:(?<=,) ++[^\s:]++(?!:))*+)?\s*+(?:qid:\S++\s*+)?")
_SIZE_LINE = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s+[0-9]{1,18}\s*")
_LARGEST_INDEX = 2**53


def looks_like_svmlight(sample: list[str]) -> bool:
    """Whether at least half of the first lines hold `index:value` pairs."""
    rows = [_split_label(line)[1] for line in sample[:100] if line.partition("#")[0].strip()]
    valid = [bool(_PAIRS.fullmatch(row)) and not re.search("[,;|]", row) for row in rows if row]
    return bool(valid) and 2 * sum(valid) >= len(valid) and "," not in rows[0]


def _split_label(line: str) -> tuple[str | None, str]:
    line = line.partition("#")[0]
    start = _START.match(line)
    assert start is not None
    return start[1], line[start.end() :]


def read_svmlight(lines: LineReader) -> Iterator[Chunk]:
    """The matrices have the file's own indices: whether they count from 0 is decided later."""
    file, n_rows = lines.file, 0
    n_declared, width = _read_size_line(lines)
    for start, block in lines:
        rows, labels, bodies = list[int](), [], []
        for lineno, line in enumerate(block, start):
            label, body = _split_label(line)
            # A row with no label and no feature is a lone space.
            counted = line == " " and n_rows + len(rows) < n_declared
            if label is None and not (body or counted) and "qid:" not in line.partition("#")[0]:
                # scikit-learn's writer says so in a comment.
                if comment := re.search(r"indices are (zero|one)-based", line):
                    file.index_base = int(comment[1] == "one")
                continue
            if not _PAIRS.fullmatch(body):
                raise _bad_pair(body, file, lineno)
            rows.append(lineno)
            labels.append(label.split(",") if label and "," in label else label)
            bodies.append(body)
        if not rows:
            continue
        indptr = np.cumsum([0] + [body.count(":") for body in bodies])
        indices, values = _entries(bodies, rows, indptr, file)
        shape = len(rows), max(width, int(indices.max(initial=0)) + 1)
        n_rows += len(rows)
        matrix = sparse.csr_matrix((values, indices, indptr.copy()), shape)
        if not matrix.has_canonical_format:
            matrix.sum_duplicates()
            if (differs := matrix.indptr != indptr).any():
                raise file.error("an index comes twice.", rows[np.argmax(differs) - 1])
        yield Chunk(file, np.array(rows), {"label": objects(labels)}, matrix, 12 * len(values))
    if n_declared and n_rows and n_rows != n_declared:
        warn(f"{file.name} has {plural(n_rows, 'row')}, but its first line says {n_declared:,}.")


def _read_size_line(lines: LineReader) -> tuple[int, int]:
    """The rows and the width from a first line `rows features labels`, or zeros without one."""
    file = lines.file
    for start, block in lines:
        k = next((k for k, line in enumerate(block) if line.partition("#")[0].strip()), 0)
        if not (size := _SIZE_LINE.fullmatch(block[k])):
            lines.put_back(start, block)
            break
        lines.put_back(start + k + 1, block[k + 1 :])
        if file.options.like is None:
            file.check_shape(0, int(size[2]), start + k)
        # The Extreme Classification repository counts from 0, but a model's own base comes first.
        if file.options.like is None or file.options.like["index_base"] is None:
            file.index_base = 0
        return int(size[1]), int(size[2]) + (file.options.index_base or 0)
    return 0, 0


def _entries(
    bodies: list[str], rows: list[int], indptr: Array, file: FileState
) -> tuple[Array, Array]:
    words = " ".join(bodies).replace(":", " ").split()
    try:
        numbers = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        numbers = None
    if numbers is None or np.isinf(numbers[1::2]).any():
        k = next(k for k, body in enumerate(bodies) if not all(map(_is_pair, body.split())))
        raise _bad_pair(bodies[k], file, rows[k])
    indices = numbers[::2].clip(0, _LARGEST_INDEX).astype(np.int64)
    if len(indices) and file.options.like is None:
        largest = int(np.argmax(indices))
        row = rows[np.searchsorted(indptr, largest, "right") - 1]
        file.check_memory(
            16 * int(indices[largest]), f"a model up to index {words[2 * largest]:.20}", row
        )
    return indices, numbers[1::2].copy()


def _is_pair(word: str) -> bool:
    try:
        return bool(re.fullmatch(_PAIR, word)) and not np.isinf(float(word.partition(":")[2]))
    except ValueError:
        return False


def _bad_pair(body: str, file: FileState, lineno: int) -> Exception:
    word = next((word for word in body.split() if not _is_pair(word)), body)
    cause = f"expected a whole index and a finite value, like 3:0.5, not {quoted(word)}."
    return file.error(cause + (" The file may be cut off." if body.endswith(word) else ""), lineno)
